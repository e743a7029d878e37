package master

import "sync/atomic"

// Trail records what became of one vote's operations on each master, so that
// its release goes only where it is needed, with a tombstone only where an
// operation may still be on its way. Each field but ended has a bit per master.
type Trail struct {
	ended    atomic.Bool   // a release was submitted: nothing else is sent any more
	sent     atomic.Uint32 // something that can create the vote was sent
	refused  atomic.Uint32 // ... and the answer was that it did not
	stood    atomic.Uint32 // ... or that it may have; a renewal can overtake its acquire
	inFlight atomic.Uint32
	doubt    atomic.Uint32 // an operation was never answered, and may run at any time
	released atomic.Uint32 // a release was never answered, so the next may find the vote gone
}

// depart reports whether an operation may still be sent, and notes that it is.
// A release sets ended and then reads sent; so either this sees the release, or
// the release sees this.
func (t *Trail) depart(bit uint32) bool {
	if t.ended.Load() {
		return false
	}
	t.sent.Or(bit)
	t.inFlight.Or(bit)
	t.refused.And(^bit)
	if t.ended.Load() {
		t.inFlight.And(^bit)
		return false
	}
	return true
}

func (t *Trail) answered(bit uint32, refused bool) {
	if !refused {
		t.stood.Or(bit)
	} else if (t.doubt.Load()|t.stood.Load())&bit == 0 {
		t.refused.Or(bit)
	}
	t.inFlight.And(^bit)
}

func (t *Trail) unanswered(bit uint32) {
	t.doubt.Or(bit)
	t.inFlight.And(^bit)
}

func (t *Trail) mayHold(bit uint32) bool { return t.sent.Load()&^t.refused.Load()&bit != 0 }

// mayStraggle reads inFlight first, since unanswered moves a bit from there to doubt.
func (t *Trail) mayStraggle(bit uint32) bool { return (t.inFlight.Load()|t.doubt.Load())&bit != 0 }
