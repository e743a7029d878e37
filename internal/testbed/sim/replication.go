package sim

import (
	"fmt"
	"slices"
	"time"
)

// This file has what Redis does between a master and its replicas. What an operator
// or the network does to them is in group.go.

// history is where a process stands in the stream of writes that made its data.
// An offset counts writes, where Redis counts bytes.
type history struct {
	replID       string
	formerReplID string // the id before a promotion, if any
	formerEnd    int64  // one more than the last offset under that id
	offset       int64
}

// replication is a process's part in its group.
type replication struct {
	history
	// hasBacklog is set from the first replica on, and in every replica.
	hasBacklog bool
	backlog    []write // the last of them has the process's offset

	follows  *Server // nil for a master
	upstream *feed   // nil while a replica is not attached
	feeds    []*feed // of its own replicas, also those whose leaving it has not heard of

	fullSyncs, partialSyncs int
	received                int64 // how much it has been sent as a replica
}

// write is a command with the time at which the master ran it, since a replica is
// given absolute deadlines. One without a command only moves the offset.
type write struct {
	cmd command
	at  time.Time
}

// feed is one attachment of a replica. Each end keeps it until it hears of its end.
type feed struct {
	master, replica *process
	acknowledged    int64
	silentSince     time.Time // zero while packets get through
}

const (
	backlogSize = 1 << 14
	// replTimeout is how long each end keeps a silent attachment, as in Redis.
	replTimeout = time.Minute
	readOnly    = failure("READONLY You can't write against a read only replica.")
)

var writes = []string{"SET", "DEL", "PEXPIRE", "HSET", "HDEL"}

func (p *process) isReplica() bool { return p.follows != nil }

func (w *World) newReplID() string {
	w.replIDs++
	return fmt.Sprintf("b%039d", w.replIDs)
}

// shiftHistory goes on under a new id. Replicas of the old one may still catch up.
func (p *process) shiftHistory(replID string) {
	p.formerReplID, p.formerEnd, p.replID = p.replID, p.offset+1, replID
}

func (p *process) appendWrite(w write) {
	if !p.hasBacklog {
		return
	}
	if len(p.backlog) == 2*backlogSize {
		p.backlog = slices.Clone(p.backlog[backlogSize:])
	}
	p.backlog = append(p.backlog, w)
	p.offset++
}

func (p *process) backlogReaches(offset int64) bool {
	return p.hasBacklog && offset <= p.offset && p.offset-offset <= int64(len(p.backlog))
}

// propagate sends the replicas what they lack. It comes between commands, so that a
// replica never has half of a script's writes.
func (p *process) propagate() {
	for _, f := range p.feeds {
		offset, lag := p.offset, f.replica.server.replicationLag
		switch {
		case f.acknowledged == offset:
		case lag == 0:
			f.deliver(offset)
		default:
			p.server.world.after(lag, func() { f.deliver(offset) })
		}
	}
}

// open reports whether both ends still have the attachment.
func (f *feed) open() bool { return f.replica.upstream == f && slices.Contains(f.master.feeds, f) }

func (f *feed) cut() bool { return !f.master.server.reaches(f.replica.server) }

func (f *feed) deliver(upTo int64) {
	master, replica := f.master, f.replica
	if !f.open() || f.cut() || upTo <= replica.offset {
		return
	}
	if !master.backlogReaches(replica.offset) {
		replica.upstream = nil
		master.server.world.after(0, master.server.world.settle)
		return
	}
	first := len(master.backlog) - int(master.offset-replica.offset)
	for _, w := range master.backlog[first : first+int(upTo-replica.offset)] {
		replica.data.execute(w.cmd, w.at)
		replica.appendWrite(w)
		replica.received++
	}
	f.acknowledged = upTo
	replica.propagate()
	master.answerWaits()
}

// settle lets every server act on a change in its group. Redis takes up to a second
// to attach again; a test that wants such a pause cuts the servers apart for it.
func (w *World) settle() {
	for changed := true; changed; {
		changed = false
		for _, s := range w.servers {
			if p := s.process; p != nil {
				p.dropEndedFeeds()
				changed = p.attach() || changed
				p.propagate()
			}
		}
	}
}

func (p *process) dropEndedFeeds() {
	p.feeds = slices.DeleteFunc(p.feeds, (*feed).knownToHaveEnded)
	if p.upstream != nil && p.upstream.knownToHaveEnded() {
		p.upstream = nil
	}
}

// knownToHaveEnded is false for a cut attachment until it times out, whatever has
// become of its other end. That is why INFO lists replicas that have long left.
func (f *feed) knownToHaveEnded() bool {
	if !f.cut() {
		f.silentSince = time.Time{}
		return !f.open()
	}
	if f.silentSince.IsZero() {
		f.silentSince = time.Now()
		world := f.master.server.world
		world.after(replTimeout, world.settle)
	}
	return time.Since(f.silentSince) >= replTimeout
}

// attach is PSYNC. It reports whether a replica has become attached.
func (p *process) attach() bool {
	if p.follows == nil || p.upstream != nil || !p.server.reaches(p.follows) {
		return false
	}
	master := p.follows.process
	if master == nil || master.isReplica() && master.upstream == nil {
		return false
	}
	if master.canContinue(p.history) {
		p.continueFrom(master)
	} else {
		p.copyFrom(master)
	}
	p.hasBacklog = true
	p.upstream = &feed{master: master, replica: p, acknowledged: p.offset}
	master.feeds = append(master.feeds, p.upstream)
	master.answerWaits()
	return true
}

// canContinue reports whether a replica's data is an earlier state of this process's.
func (p *process) canContinue(replica history) bool {
	shared := replica.replID == p.replID || replica.replID == p.formerReplID && replica.offset < p.formerEnd
	return shared && p.backlogReaches(replica.offset)
}

func (p *process) continueFrom(master *process) {
	p.server.world.Logf("%v attaches to %v by partial resync", p.server, master.server)
	master.partialSyncs++
	if p.replID != master.replID {
		p.shiftHistory(master.replID)
		p.feeds = nil // its own replicas must learn the new id
	}
}

func (p *process) copyFrom(master *process) {
	p.server.world.Logf("%v attaches to %v by full resync", p.server, master.server)
	master.fullSyncs++
	if !master.hasBacklog {
		// Its offset has not counted its writes so far, so nobody may continue from it.
		master.hasBacklog, master.history = true, history{replID: p.server.world.newReplID(), offset: master.offset}
	}
	p.data, p.history = master.data.clone(), history{replID: master.replID, offset: master.offset}
	p.backlog, p.feeds = nil, nil
	p.received++
}

func (p *process) promote() {
	if p.isReplica() {
		p.follows, p.upstream, p.feeds = nil, nil, nil
		p.shiftHistory(p.server.world.newReplID())
	}
}

func (p *process) follow(master *Server) {
	if p.follows != master {
		p.follows, p.upstream = master, nil
		p.unblockWaits()
	}
}
