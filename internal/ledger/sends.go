package ledger

import "sync/atomic"

// sends records what became of one claim's requests on each master, so that its
// release goes only where it is needed, with a tombstone only where a request may
// still be on its way. Each field but ended has a bit per master.
type sends struct {
	ended      atomic.Bool   // a release was made: nothing else is sent any more
	sent       atomic.Uint32 // something that can create the vote was sent
	refused    atomic.Uint32 // ... and the answer was that it did not
	stood      atomic.Uint32 // ... or that it may have; a renewal can overtake its acquire
	inFlight   atomic.Uint32
	unanswered atomic.Uint32 // such a request was never answered, and may run at any time
	released   atomic.Uint32 // the release was never answered, and may have run
}

func (r *Request) mayCreateVote() bool { return r.sends != nil && r.Verb != VerbRelease }

// Depart reports whether the request may still be sent to a master, and notes that it
// is. A release sets ended and then reads sent; so either this sees the release, or the
// release sees this.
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

// Answered notes that a master has answered, and whether that shows that it has no vote.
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

// Wire returns what is sent to a master. Only a release differs between them: it leaves
// a tombstone where a straggler may follow. It reads inFlight first, since Unanswered
// moves a bit from there.
func (r *Request) Wire(master int) *string {
	if r.Verb != VerbRelease || (r.sends.inFlight.Load()|r.sends.unanswered.Load())&(1<<master) == 0 {
		return &r.wire
	}
	b := []byte(r.wire)
	b[0] = byte(VerbRelease)
	releaseTombstone.putNumber(b, 1)
	return new(string(b))
}
