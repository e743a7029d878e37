package sim

import (
	"slices"
	"time"
)

// wait is a WAIT that holds up its connection.
type wait struct{ replicas int64 }

// startWait answers WAIT, or else blocks the connection and returns nothing. As from
// Redis 7.2, only the connection's own writes are waited for. So on one that has not
// written, every listed replica counts at once, even if it has left.
func (c *conn) startWait(replicas, millis int) reply {
	p := c.process
	if p.isReplica() {
		return failure("ERR WAIT cannot be used with replica instances.")
	}
	if have := c.acknowledgements(); have >= int64(replicas) {
		return have
	}
	p.appendWrite(write{}) // the request for acknowledgements is a part of the stream
	blocked := &wait{replicas: int64(replicas)}
	c.blocked = blocked
	if millis > 0 {
		c.world.after(time.Duration(millis)*time.Millisecond, func() {
			if c.blocked == blocked && c.process != nil {
				c.endWait()
			}
		})
	}
	return nil
}

func (c *conn) acknowledgements() (count int64) {
	for _, f := range c.process.feeds {
		if f.acknowledged >= c.written {
			count++
		}
	}
	return count
}

// endWait sends the answer. The commands behind it run a moment later, since the caller
// may be in the midst of a change to the group.
func (c *conn) endWait() {
	c.blocked = nil
	c.sendToClient(appendReply(nil, c.acknowledgements()), 0)
	c.world.after(0, func() { c.serve(nil) })
}

func (p *process) answerWaits() {
	for _, c := range p.conns {
		if c.blocked != nil && c.acknowledgements() >= c.blocked.replicas {
			c.endWait()
		}
	}
}

// unblockWaits is what a master does to blocked connections when it becomes a replica.
func (p *process) unblockWaits() {
	const unblocked = failure("UNBLOCKED force unblock from blocking operation, instance state changed (master -> replica?)")
	for _, c := range slices.Clone(p.conns) {
		if c.blocked != nil {
			c.sendToClient(appendReply(nil, unblocked), 0)
			c.closeAtServer()
		}
	}
}
