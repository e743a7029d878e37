package redlock

import (
	"context"
	"time"

	"github.com/quorate/quorate/internal/acquire"
	"github.com/quorate/quorate/internal/fleet"
	"github.com/quorate/quorate/internal/hold"
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/quorum"
)

// renewal is a request to renew a hold, built under mu and sent once that is free.
type renewal struct {
	request ledger.Request
	lease   *fleet.Lease
	start   time.Time
}

// newRenewal is called under mu.
func (h *liveHold) newRenewal(now time.Time) renewal {
	lease := &fleet.Lease{Valid: h.life.Valid(), TTL: h.life.TTL(), Revoked: h.revoke}
	return renewal{h.Claim.Renew(h.life.Remain(now)), lease, now}
}

func (h *liveHold) revoke() {
	h.step(func(time.Time) hold.Effects { return h.life.Lose(hold.Revoked) })
}

// renew sends the renewal that the hold's timer has asked for, and does not wait.
func (h *liveHold) renew(r renewal) {
	round := h.Fleet.Renew(r.request, r.lease, time.Until(r.lease.Valid), func(round *fleet.Round) {
		h.renewing.CompareAndSwap(round, nil)
		h.renewed(round, r.start, false)
	})
	h.renewing.Store(round)
	// The round may have ended before it was stored, and its callback then had nothing to clear.
	if round.Sealed() {
		h.renewing.CompareAndSwap(round, nil)
	}
}

// extend renews a lease for its holder. It returns the last round, or nil if the lease has ended.
func (l *Lease) extend(ctx context.Context) *fleet.Round {
	round := l.hold.renewAndWait(ctx, l)
	switch {
	case round == nil || round.Outcome() == quorum.Won:
		return round
	case round.QuarantineDue():
		f := l.hold.Fleet
		f.AdvanceQuarantines(ctx, f.Layout().Shard(l.hold.Claim.Keys[0]))
	case round.With(ledger.Refilled) == 0:
		return round
	}
	return l.hold.renewAndWait(ctx, l) // the votes that were put back may count now
}

// renewAndWait runs one renewal, for a lease that is being extended or else nil. It returns
// nil if that lease has ended.
func (h *liveHold) renewAndWait(ctx context.Context, extended *Lease) *fleet.Round {
	c := h.client
	var r renewal
	var ended bool
	h.look(func(now time.Time) { r, ended = h.newRenewal(now), extended != nil && extended.cause != nil })
	if ended {
		return nil
	}
	timeout := min(*c.roundTimeout, r.lease.Valid.Sub(r.start))
	round := h.Fleet.Renew(r.request, r.lease, timeout, nil).Await(ctx, timeout)
	h.renewed(round, r.start, extended != nil)
	return round
}

// renewed passes the outcome of a renewal to the hold. The new validity runs from start, when the
// round began, because a master may have begun to count the TTL at any time after that.
func (h *liveHold) renewed(round *fleet.Round, start time.Time, byHolder bool) {
	f := h.Fleet
	outcome := hold.Renewal{
		Won: round.Outcome() == quorum.Won && f.BadList() == nil, Refused: round.Tally().No.Len() >= f.Majority(), ByHolder: byHolder,
	}
	if !outcome.Won {
		outcome.RetryAt = round.ReclaimAt()
	}
	h.step(func(now time.Time) hold.Effects {
		h.lastRenewal = round
		if outcome.Won {
			// Under mu, so that a step of a clock either shortens this grant or comes after it.
			outcome.Grant, h.lastRenewal = acquire.GrantOf(round, start, h.TTL), nil
		}
		return h.life.Renewed(now, outcome)
	})
}
