package redlock

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/quorum"
)

// Holder is one hold on a name.
type Holder struct {
	Kind       Kind
	Permits    int // the size of the semaphore, for KindPermit
	Label      string
	Token      int64
	Since      time.Time     // when it was granted or resumed, by the masters' clocks; never in their future
	Left       time.Duration // until it expires, if it is not renewed
	Revoked    bool
	BestEffort bool
	// Finished says that this is no holder at work, but the record of a success; see [Lease.Finish].
	Finished bool
	// Kept says that the holder has unlocked, and only [HoldAtLeast] keeps the name taken. It is
	// not set for a permit, nor if less than one TTL of that was left.
	Kept    bool
	Masters []string // those that have its vote
}

// HolderOf returns who had the lock when a call was last refused with [ErrHeld]; of several
// readers or permits, one. It does no I/O, and does not know of a revocation. There is none
// if only waiters, other tries or another library's lock were in the way.
func HolderOf(err error) (holder Holder, known bool) {
	if f, ok := errors.AsType[*failure](err); ok {
		return f.holder()
	}
	return Holder{}, false
}

func (f *failure) holder() (holder Holder, known bool) {
	if f.heldHere != nil {
		return *f.heldHere, true
	}
	if !f.is(ErrHeld) || f.round == nil {
		return Holder{}, false
	}
	var seen seenVotes
	for i, ballot := range f.round.Ballots() {
		if vote, found := ballot.Reply.Holder(); found && ballot.Answer == quorum.No {
			seen.add(f.round.Name(i), vote)
		}
	}
	tally := f.round.Tally()
	unknown := tally.N - (tally.Yes | tally.No).Len()
	list := holders(seen.votes, max(quorum.Majority(tally.N)-unknown, 1), f.round.Now())
	if len(list) == 0 {
		return Holder{}, false
	}
	return list[0], true
}

// holder describes one of this client's own holds.
func (h *liveHold) holder() *Holder {
	h.mu.Lock()
	defer h.mu.Unlock()
	own := seenVote{StoredVote: ledger.StoredVote{Vote: h.Claim.Vote}}
	return new(own.holder(max(time.Until(h.life.Valid()), 0), h.Fleet.Now(h.Fleet.Layout().Shard(h.Claim.Keys[0]))))
}

// seenVote is one vote, on all the masters that have it.
type seenVote struct {
	ledger.StoredVote
	masters []string
	lefts   []time.Duration
}

// seenVotes gathers what the masters show. The zero value is ready.
type seenVotes struct {
	votes []*seenVote
	byID  map[ledger.ID]*seenVote
}

func (all *seenVotes) add(addr string, vote ledger.StoredVote) {
	if all.byID == nil {
		all.byID = map[ledger.ID]*seenVote{}
	}
	s := all.byID[vote.ID]
	if s == nil {
		s = &seenVote{StoredVote: vote}
		all.votes, all.byID[vote.ID] = append(all.votes, s), s
	}
	s.masters, s.lefts = append(s.masters, addr), append(s.lefts, vote.Left)
	downgraded := s.Kind == ledger.Shared || vote.Kind == ledger.Shared
	stage := max(s.Stage, vote.Stage)
	if vote.Token > s.Token { // the others have missed its raise, or a hand-over
		s.Vote = vote.Vote
	}
	s.Stage = stage
	s.Revoked = s.Revoked || vote.Revoked
	if downgraded { // a master that still shows a writer has missed the downgrade
		s.Kind = ledger.Shared
	}
}

// holder describes the vote. Its grant may seem to lie in the future, if a clock has been set back
// since, or an older client has stored no date and the token is ahead. It is then shown as now.
func (s *seenVote) holder(left time.Duration, now time.Time) Holder {
	since := time.UnixMicro(min(s.Granted(), now.UnixMicro()))
	return Holder{
		Kind: kinds[s.Kind], Permits: s.Limit, Label: s.Label, Token: s.Token, Since: since,
		Left: left, Revoked: s.Revoked, BestEffort: s.ID.BestEffort(), Masters: s.masters,
		Finished: s.Stage == ledger.Finished, Kept: s.Stage == ledger.Kept,
	}
}

// holders picks the votes that stand on at least need masters. Of two that exclude each other, it
// keeps the one on more masters, because the other is a try that is about to fail.
//
// The record that Finish leaves is shown even if only one master has it. It is never a mere try, so
// one master proves that the work was done. Besides, two records that have each lost their majority
// may together keep every caller out, and the name must not look free then.
func holders(votes []*seenVote, need int, now time.Time) (list []Holder) {
	slices.SortStableFunc(votes, func(a, b *seenVote) int { return len(b.masters) - len(a.masters) })
	seats := map[int]bool{}
	for i, s := range votes {
		if s.Stage == ledger.Finished {
			list = append(list, s.holder(slices.Max(s.lefts), now))
			continue
		}
		first := votes[0]
		if len(s.masters) < need || i > 0 && (s.Kind == ledger.Exclusive || s.Kind != first.Kind || s.Kind == ledger.Permit && seats[s.Seat]) {
			continue
		}
		seats[s.Seat] = true
		slices.Sort(s.lefts)
		list = append(list, s.holder(s.lefts[len(s.lefts)-need], now))
	}
	slices.SortFunc(list, func(a, b Holder) int { return cmp.Compare(a.Token, b.Token) })
	return list
}
