package master

import (
	"errors"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// maxSends bounds how often one batch goes out at once. A restart can take three:
// one on the dead connection, one that finds no script, one that works.
const maxSends = 4

var (
	errNoScript        = errors.New("the server keeps losing the script")
	errIdentityChanged = errors.New("the server's identity changed")
)

// serve answers every operation of a batch. It returns an error if the server
// could not be used at all.
func (l *lane) serve(batch []*Op) error {
	var err error
	var withSource bool
	var lostReplies, identities int
	reread := slices.ContainsFunc(batch, func(op *Op) bool { return op.reread })
	for sends := 0; sends < maxSends && lostReplies < 2; sends++ {
		if l.identity.Load() == nil || reread {
			if err = l.reconnect(err); err != nil {
				break
			}
		}
		l.seekEndorsement(l.identity.Load(), batch)
		if batch, reread = l.sift(batch), false; len(batch) > 0 {
			batch, err = l.exchange(batch, withSource)
		}
		if len(batch) == 0 {
			l.failure.Store(nil)
			return nil
		}
		switch {
		case errors.Is(err, errNoScript):
			withSource = true
			l.connectedAt.Store(int64(Monotonic(time.Now())))
			continue
		case errors.Is(err, errIdentityChanged):
			identities++
		default:
			lostReplies++
		}
		l.identity.Store(nil)
	}
	if identities == maxSends {
		err = Misconfigured("a different server answers each time: connect to one server, not to a proxy for several")
	}
	l.identity.Store(nil)
	l.offset.Store(0)
	l.connectedAt.Store(0)
	l.failure.Store(&err)
	l.master.cfg.OnIdentity()
	l.master.topology.troubled(0, "")
	l.fail(batch, err)
	return err
}

// neverHeld answers the release of a vote that a master is known not to have.
var neverHeld = Reply{Status: Done, Absent: true}

// sift answers the operations that need not be sent any more, and returns the rest.
func (l *lane) sift(batch []*Op) []*Op {
	now, m := time.Now(), l.master
	return slices.DeleteFunc(batch, func(op *Op) bool {
		var reply Reply
		switch {
		case op.verb == verbRelease && op.needless(m.bit):
			reply = neverHeld
		case now.After(op.Expires) && !l.connectedSince(now.Add(-m.cfg.Timeout)):
			reply.Err = errExpired
		case op.verb != verbRelease && op.trail != nil && !op.trail.depart(m.bit):
			reply.Err = errOvertaken
		default:
			return false
		}
		m.deliver(op, reply)
		return true
	})
}

// call sends one pipeline, which go-redis keeps on one connection.
func (l *lane) call(pipe redis.Pipeliner) (sent, received time.Time, err error) {
	sent = time.Now()
	l.overdueAt.Store(int64(Monotonic(sent) + max(overdueAfter, 4*time.Duration(l.latency.Load()))))
	err = l.exec(pipe)
	received = time.Now()
	l.overdueAt.Store(0)
	if err == nil {
		l.latency.Store(int64(received.Sub(sent)))
	}
	return sent, received, err
}

// exchange runs a batch as one script per shard, followed by INFO. Only if INFO
// shows the identity that the scripts were given, do their replies count: then
// that server ran them, since a connection outlives no server, and it has been a
// master throughout. It returns the operations that must be sent again, and why.
func (l *lane) exchange(batch []*Op, withSource bool) (again []*Op, err error) {
	m, id := l.master, l.identity.Load()
	if m.cfg.Layout.Cluster {
		slices.SortStableFunc(batch, func(a, b *Op) int { return a.shard - b.shard })
	}
	pipe := l.client.Pipeline()
	var scripts []scriptCall
	for ops := range byShard(batch) {
		scripts = append(scripts, newScriptCall(l.ctx, m.cfg, id, m.bit, ops, withSource && len(scripts) == 0))
		_ = pipe.Process(l.ctx, scripts[len(scripts)-1])
	}
	info := newInfoCall(l.ctx, "replication")
	_ = pipe.Process(l.ctx, info)
	sent, received, err := l.call(pipe)
	if !errors.Is(err, errNoConnection) {
		err = info.Err() // each command has its own error
	}
	if isReply(err) {
		err = explainInfo(err)
	} else if err == nil && !id.unchanged(info.Val()) {
		err = errIdentityChanged
	}
	if err != nil {
		for _, op := range batch {
			if op.verb == verbRelease {
				op.trail.released.Or(m.bit)
			} else if op.trail != nil {
				op.trail.unanswered(m.bit)
			}
		}
		return batch, err
	}

	for ops := range byShard(batch) {
		values, scriptErr := scripts[0].Result()
		scripts = scripts[1:]
		switch {
		case scriptErr == nil:
			l.answer(ops, values, id, sent, received)
		case redis.HasErrorPrefix(scriptErr, "NOSCRIPT"):
			again, err = append(again, ops...), errNoScript
		case redis.HasErrorPrefix(scriptErr, "NOPERM") && len(ops) > 1:
			for i := range ops { // the ACL may deny just one name, which then fails alone
				_ = l.serve(ops[i : i+1 : i+1])
			}
		default:
			l.refuse(ops, scriptErr)
		}
	}
	return again, err
}

// byShard yields the runs of operations that share a shard.
func byShard(batch []*Op) iter.Seq[[]*Op] {
	return func(yield func([]*Op) bool) {
		for rest := batch; len(rest) > 0; {
			n := 1
			for n < len(rest) && rest[n].shard == rest[0].shard {
				n++
			}
			if !yield(rest[:n]) {
				return
			}
			rest = rest[n:]
		}
	}
}

// refuse answers operations whose script failed, perhaps halfway.
func (l *lane) refuse(ops []*Op, err error) {
	for _, op := range ops {
		if op.trail != nil && op.verb != verbRelease {
			op.trail.answered(l.master.bit, false)
		}
	}
	if addr, moved := redis.IsMovedError(err); moved && l.master.cfg.Layout.Cluster {
		l.master.topology.troubled(ops[0].shard, addr)
		// Two nodes may point at each other for a while; then wait for the next map.
		bounced := l.movedShard == ops[0].shard && time.Since(l.movedAt) < censusPause
		l.movedShard, l.movedAt = ops[0].shard, time.Now()
		for _, op := range ops {
			if !bounced || !l.master.topology.park(op) {
				l.master.Submit(op)
			}
		}
		return
	}
	l.master.topology.troubled(ops[0].shard, "")
	l.fail(ops, explain(err))
}

// answer delivers the replies of one script; 1-ledger.lua gives their form.
func (l *lane) answer(ops []*Op, values []string, id *Identity, sent, received time.Time) {
	m := l.master
	results, ok := resultsByPosition(values, len(ops))
	if !ok {
		l.refuse(ops, errMalformed)
		return
	}
	micros, _ := strconv.ParseInt(values[0], 10, 64)
	distrust := l.checkClock(time.Duration(micros)*time.Microsecond, sent, received)
	for i, result := range results {
		if ops[i].verb == verbProbe {
			l.refusal = unwritable(strings.TrimPrefix(result, "="))
		}
	}
	view, err := l.look(id, values[1], distrust, received)
	if err != nil {
		l.refuse(ops, err)
		return
	}
	for i, op := range ops {
		reply := Reply{Status: Done, View: view}
		if results != nil {
			parseResult(results[i], &reply)
		}
		if reply.Err == nil {
			reply.Err = view.objection(m.cfg, op)
		}
		if op.verb == verbRelease {
			reply.Absent = reply.Absent && view.Standing == Admitted && op.trail.released.Load()&m.bit == 0
		} else if op.trail != nil {
			op.trail.answered(m.bit, op.verb == verbAcquire && reply.Status != Done)
		}
		m.deliver(op, reply)
	}
}
