package fleet

import (
	"errors"
	"slices"
	"time"

	"github.com/quorate/quorate/internal/faults"
	"github.com/quorate/quorate/internal/invariant"
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/safety"
	"github.com/quorate/quorate/quorum"
)

// Tally returns the tally so far.
func (r *Round) Tally() quorum.Tally {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.tally
}

// Sealed reports whether the round has ended.
func (r *Round) Sealed() bool { return r.sealed.Load() }

// OnlySlow reports whether a round is open, and every master that is answering has
// said yes or is still to be heard. Asking again would then only add to their load.
func (r *Round) OnlySlow() bool {
	t := r.Tally()
	return !r.Sealed() && (t.No|t.Failed)&^r.silent() == 0
}

// Absent returns the masters that did not have the vote, as ledger.Result has it.
func (r *Round) Absent() quorum.Set { return quorum.Set(r.absent.Load()) }

// The rest of this file is for a sealed round.

// Outcome counts the masters that are still open as failed, and so is never Pending.
func (r *Round) Outcome() quorum.Outcome { return r.tally.Without(r.tally.Open()).Outcome() }

// Ballots returns the ballots by master; that of one that did not answer is zero.
func (r *Round) Ballots() []Ballot { return r.ballots }

// Cause returns why a master did not say yes, or nil.
func (r *Round) Cause(index int) error {
	if r.tally.Open().Has(index) {
		return r.blame(index, r.fleet.masters[index].ExplainSilence(ErrNoAnswer))
	}
	return r.blame(index, r.ballots[index].Err)
}

// Name returns the address of one of the round's masters.
func (r *Round) Name(index int) string { return r.fleet.masters[index].Name }

// Now is [Fleet.Now] for the round's shard.
func (r *Round) Now() time.Time { return r.fleet.Now(r.op.Shard) }

// ValidUntil returns the end of a lease that rests on this round, which was won and began at start; and its
// TTL, which the deployment's limits may have cut. The lease needs every vote that was counted, so the one that
// ends first decides.
func (r *Round) ValidUntil(start time.Time, asked time.Duration) (until time.Time, ttl time.Duration) {
	if invariant.Checked {
		r.assertWon()
	}
	ttl = asked
	for i := range r.ballots {
		if r.ballots[i].Answer != quorum.Yes {
			continue
		}
		if r.ballots[i].reclaim != safety.NoReclaim {
			// A ledger that forgot may have limits from before MaxTTL was lowered. So a reclaim lasts no longer
			// than the lease's last grant did.
			asked = min(asked, r.lease.TTL)
		}
		end, allowed := r.ballots[i].Reply.View.ValidUntil(&r.fleet.cfg.Settings, start, asked)
		if until.IsZero() || end.Before(until) {
			until = end
		}
		ttl = min(ttl, allowed)
	}
	return until.Add(-r.Skipped()), ttl
}

// NamedLately reports whether each server that said yes had a look-up that was recent at t.
func (r *Round) NamedLately(t time.Time) bool {
	for i := range r.ballots {
		if r.ballots[i].Answer == quorum.Yes && !r.ballots[i].Reply.View.NamedLately(t) {
			return false
		}
	}
	return true
}

// HighestMark returns the highest token mark that a master which said yes has reported.
func (r *Round) HighestMark() (highest int64) {
	for i := range r.ballots {
		if r.ballots[i].Answer == quorum.Yes {
			highest = max(highest, r.ballots[i].Reply.Mark)
		}
	}
	return highest
}

// Misconfigured reports whether faults that no retry mends leave no majority.
func (r *Round) Misconfigured() bool {
	lasting := r.mastersWith(func(b Ballot) bool { return faults.IsConfig(b.Err) })
	return len(r.ballots)-lasting.Len() < r.fleet.Majority()
}

// QuarantineDue reports whether a master's quarantine has to be started or ended.
func (r *Round) QuarantineDue() bool {
	return slices.ContainsFunc(r.ballots, func(b Ballot) bool { return faults.QuarantineDue(b.Err) })
}

// With returns the masters whose result had a status.
func (r *Round) With(status ledger.Status) quorum.Set {
	return r.mastersWith(func(b Ballot) bool { return b.Reply.Status == status })
}

// Lacking returns the masters at which a renewal did not find its vote, though no quarantine
// explains that.
func (r *Round) Lacking() quorum.Set {
	return r.mastersWith(func(b Ballot) bool {
		missed := b.Reply.Status == ledger.Refilled || b.Reply.Status == ledger.Blocked
		return missed && b.Reply.View.Standing == ledger.Admitted
	})
}

func (r *Round) mastersWith(has func(Ballot) bool) (set quorum.Set) {
	for i, ballot := range r.ballots {
		if has(ballot) {
			set |= quorum.Of(i)
		}
	}
	return set
}

// Late returns the masters that the round ended without, though they are answering.
func (r *Round) Late() quorum.Set { return r.Tally().Open() &^ r.silent() }

// CutShort reports whether a master had no time to answer, as the asker's context ended.
func (r *Round) CutShort(index int) bool { return (r.cutShort & r.tally.Open()).Has(index) }

// QuarantineLeft returns the time until the first quarantine ends, if there is any.
func (r *Round) QuarantineLeft() (left time.Duration, found bool) {
	for _, ballot := range r.ballots {
		if quarantine, ok := errors.AsType[*faults.QuarantineError](ballot.Err); ok && (!found || quarantine.Left < left) {
			left, found = quarantine.Left, true
		}
	}
	return left, found
}
