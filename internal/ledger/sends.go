package ledger

import "sync/atomic"

// sends records what became of one claim's requests on each master. Each field but ended has a bit for
// each master. The claim's release reads it to decide two things.
//
// The first is where to go. A master that was never asked, or that plainly refused, has no vote to
// release.
//
// The second is whether to leave a tombstone. Suppose that Alice's acquire is delayed in the network,
// and she gives up and releases. The release finds nothing, the acquire then arrives, and the name is
// blocked for a TTL with nobody holding it. Such a late request is called a straggler. A tombstone
// refuses it, but costs a write, so it is left only where a request is in flight or went unanswered.
//
// Each master's requests are sent by its own goroutine, and there is no mutex. The order of the reads
// and writes therefore matters in two places, which Depart and Wire explain.
type sends struct {
	ended      atomic.Bool   // a release was made: nothing else is sent any more
	sent       atomic.Uint32 // something that can create the vote was sent
	refused    atomic.Uint32 // ... and the answer was that it did not
	stood      atomic.Uint32 // ... or that it may have; no later refusal takes this back
	inFlight   atomic.Uint32 // such a request is waiting for its answer
	unanswered atomic.Uint32 // such a request was never answered, and may run at any time
	released   atomic.Uint32 // the release was never answered, and may have run
}

func (r *Request) mayCreateVote() bool { return r.sends != nil && r.Verb != VerbRelease }

// Depart is called just before a request is sent to a master. It records that, and reports false if
// the claim has been released and the request must be dropped.
//
// A release may be made at the same moment. If each missed the other, the release would skip this
// master, and the request would leave a vote there. So a release sets ended and then reads sent, while
// Depart sets sent and then reads ended. At least one of them sees the other's write.
func (r *Request) Depart(master int) bool {
	s, bit := r.sends, uint32(1)<<master
	if !r.mayCreateVote() {
		return true
	}
	if s.ended.Load() {
		return false
	}
	s.sent.Or(bit)
	s.inFlight.Or(bit)
	s.refused.And(^bit)
	if s.ended.Load() {
		s.inFlight.And(^bit)
		return false
	}
	return true
}

// Answered records a master's answer. A refusal shows that the master has no vote only if no earlier
// request may have left one, and no ticket offers the vote for a later hand-off.
func (r *Request) Answered(master int, refused bool) {
	s, bit := r.sends, uint32(1)<<master
	if !r.mayCreateVote() {
		return
	}
	if !refused {
		s.stood.Or(bit)
	} else if !r.offers && (s.unanswered.Load()|s.stood.Load())&bit == 0 {
		s.refused.Or(bit)
	}
	s.inFlight.And(^bit)
}

// Unanswered notes that a master's reply never came.
func (r *Request) Unanswered(master int) {
	bit := uint32(1) << master
	if r.Verb == VerbRelease {
		r.sends.released.Or(bit)
	} else if r.sends != nil {
		r.sends.unanswered.Or(bit)
		r.sends.inFlight.And(^bit)
	}
}

// Repeated reports whether this is a release that may have run on a master before.
func (r *Request) Repeated(master int) bool {
	return r.Verb == VerbRelease && r.sends.released.Load()&(1<<master) != 0
}

// Owed reports whether this is a release of a vote that a master may have.
func (r *Request) Owed(master int) bool {
	return r.Verb == VerbRelease && r.sends.sent.Load()&^r.sends.refused.Load()&(1<<master) != 0
}

// Stood returns the masters whose answers have shown that they may have the vote, a bit for each.
func (r *Request) Stood() uint32 { return r.sends.stood.Load() }

// Needless reports whether this is a release that would change nothing on a master.
func (r *Request) Needless(master int) bool {
	switch {
	case r.Verb != VerbRelease || r.Owed(master) || r.drops:
		return false
	case r.sends.sent.Load()&(1<<master) == 0:
		return !r.stores
	}
	return !r.corrects
}

// Wire returns the text to send to a master. Only a release differs between masters: it asks for a
// tombstone where a straggler may follow, and then takes no shortcut.
//
// Unanswered sets its bit in unanswered before it clears the one in inFlight. So inFlight must be read
// first here. In the other order both reads could miss the bit.
func (r *Request) Wire(master int) *string {
	if r.Verb != VerbRelease || (r.sends.inFlight.Load()|r.sends.unanswered.Load())&(1<<master) == 0 {
		return &r.wire
	}
	b := []byte(r.wire)
	b[0] = byte(VerbRelease)
	releaseTombstone.putNumber(b, 1)
	return new(string(b))
}
