package acquire

import (
	"context"
	"time"

	"github.com/quorate/quorate/internal/fleet"
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/quorum"
)

// Resume exchanges a detached vote for a new one. remainAt returns what is left of its HoldAtLeast at
// a cluster time.
//
// Two processes may resume the same lease, and a mere renewal would succeed for both. So a master
// swaps in a new vote, with a new token, only where the detached one stands, and leaves a tombstone
// for the old. Of several swaps, at most one can then have a majority. A master in quarantine does not
// count, as it would for a holder's renewal, because the caller has no valid lease to show.
func (e *Engine) Resume(ctx context.Context, call *Call, old ledger.Vote, remainAt func(clusterTime int64) time.Duration) *Outcome {
	e.calls.Add(1)
	defer e.calls.Add(-1)
	b := e.newBidder(call)
	b.seat = old.Seat
	var remain time.Duration // at the bid's start
	exchange := func(claim *ledger.Claim, clusterTime int64) (*fleet.Round, int64) {
		remain = remainAt(clusterTime)
		return b.swap(ctx, claim, old.ID), claim.Vote.Token
	}
	swapped, failure := b.bid(ctx, exchange)
	// With no majority in reach there is no cluster time, and the swap has not been asked for yet.
	for swapped.claim == nil && failure.Verdict == NoQuorum {
		again := b.pauseResume(ctx)
		if !again {
			break
		}
		swapped, failure = b.bid(ctx, exchange)
	}
	b.terms.AtLeast = max(remain-time.Since(swapped.start), 0)
	if failure == nil {
		swapped, failure = b.confirm(swapped)
	}
	if failure == nil {
		swapped.life.Deliver() // what remains of HoldAtLeast is for work that the first holder has begun
		return &Outcome{Grant: b.grant(swapped)}
	}
	if swapped.claim != nil {
		b.giveBack(swapped.claim, ledger.ReleaseOptions{Remain: b.terms.AtLeast}).Linger()
	}
	if failure.Verdict == Held {
		failure.Verdict = NoQuorum
		if b.isLost(failure.Round) {
			failure.Verdict, failure.Detail = Lost, "it has expired, been revoked or been resumed already"
		}
	}
	return &Outcome{Failure: failure}
}

// swap repeats the same exchange until it is won or lost. A master whose answer never came may have
// swapped the votes already. Giving up then releases the new vote, and with it the lock.
func (b *bidder) swap(ctx context.Context, claim *ledger.Claim, old ledger.ID) *fleet.Round {
	for {
		round := b.put(ctx, claim.Swap(old), b.call.Fleet.All())
		decided := round.Outcome() == quorum.Won || b.isLost(round)
		if decided || round.Misconfigured() {
			return round
		}
		again := b.pauseResume(ctx)
		if !again {
			return round
		}
	}
}

// pauseResume waits before a Resume asks again, and reports whether it may.
func (b *bidder) pauseResume(ctx context.Context) (again bool) {
	if time.Since(b.call.Began) > b.terms.TTL {
		return false
	}
	select {
	case <-time.After(min(Jitter(), b.terms.TTL/10)):
	case <-ctx.Done():
	case <-b.call.Life.Done():
	}
	return !b.interrupted(ctx)
}

// isLost reports whether a swap is refused for good. Only a master that says no counts
// against it: one that is slow or out of reach may be the one that completes the majority.
func (b *bidder) isLost(swap *fleet.Round) bool {
	f := b.call.Fleet
	mayHaveIt := f.All() &^ swap.Tally().No
	return swap.Outcome() == quorum.Refused && mayHaveIt.Len() < f.Majority()
}
