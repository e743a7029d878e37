package redlock

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quorate/quorate/internal/acquire"
	"github.com/quorate/quorate/internal/fleet"
	"github.com/quorate/quorate/internal/hold"
	"github.com/quorate/quorate/internal/invariant"
)

// liveHold is a vote that has won, while this client has it. Package hold decides what happens to it,
// and liveHold carries that out, with a timer and no goroutine. It usually has one Lease. It has
// several at once after re-entry, and several in turn after hand-overs.
type liveHold struct {
	client *Client
	number uint64 // among the client's holds, under its mu; 0 unless it is tracked
	// The vote and the life stay in the call that won them, which saves a copy for each lock.
	*acquire.Vote
	grantedAt int64 // in cluster time

	renewing atomic.Pointer[fleet.Round] // the timer's renewal, while it is under way

	// mu guards the rest, the claim's token and kind, and the state of the leases. It is never held
	// while a request is submitted, because the reply may come at once and need it. Under it, only the
	// client's mutex and that of the engine's lines may be locked.
	mu          sync.Mutex
	turn        *acquire.Line // whose turn it has, or nil
	life        *hold.Hold
	timer       *time.Timer
	lastRenewal *fleet.Round // the last one that failed, as the cause of a loss
	leases      []*Lease     // not yet unlocked
	ended       []*Lease     // to report once mu is free
}

// begin turns a vote that has won into its first lease.
func (c *Client) begin(call *acquire.Call, grant *acquire.Grant) (*Lease, *failure) {
	h := &liveHold{client: c, Vote: &grant.Vote, grantedAt: grant.GrantedAt, turn: grant.Turn, life: &grant.Life}
	h.mu.Lock()
	open := c.track(call.Life, h)
	if !open {
		h.mu.Unlock()
		c.engine.Release(h.Vote, h.life.Remain(time.Now()), h.turn)
		return nil, &failure{verdict: ErrClosed, name: call.Name}
	}
	defer h.announce()
	defer h.mu.Unlock()
	h.timer = time.AfterFunc(h.life.UntilTick(h.life.Granted()), h.tick)
	lease := h.newLease(call, h.life.Granted())
	h.turn.HeldBy(lease)
	return lease, nil
}

// release is a release that has been sent, for Unlock to wait on. Either field may be nil.
type release struct {
	round  *fleet.Round
	spread <-chan struct{} // closed once HoldAtLeast has reached the masters that answer
}

// step is the only way to change a hold. Under mu it first ends the leases if their time has passed,
// so that no event takes them to be valid just because the timer is late. It then runs the event.
// Requests and reports follow once mu is free, since they may call back into the hold.
func (h *liveHold) step(event func(now time.Time) hold.Effects) release {
	h.mu.Lock()
	now := time.Now()
	var before *hold.Hold
	if invariant.Checked {
		before = new(*h.life)
	}
	h.endLeases(h.life.Look(now).End)
	effects := event(now)
	h.endLeases(effects.End)
	if effects.Unused {
		effects = h.passOn(now)
	}
	if effects.Gone {
		h.timer.Stop()
	} else if effects.Reschedule {
		h.timer.Reset(h.life.UntilTick(now))
	}
	var due renewal
	if effects.Renew {
		due = h.newRenewal(now)
	}
	if invariant.Checked {
		h.assertStep(before, now)
	}
	ended := h.ended
	h.ended = nil
	h.mu.Unlock()

	for _, lease := range ended {
		h.client.reportEnd(lease, lease.cause, now)
	}
	switch {
	case effects.Renew:
		h.renew(due)
	case effects.Gone:
		return h.finish(effects, now)
	}
	return release{}
}

// passOn hands an unused hold over to the next local waiter if it may, and else releases it.
func (h *liveHold) passOn(now time.Time) (effects hold.Effects) {
	newLease := func(next *acquire.Call) acquire.Lease {
		var inTime bool
		effects, inTime = h.life.HandOver(now)
		if !inTime {
			return nil
		}
		// The new lease excludes the one before it, and so needs a higher token.
		h.Claim.Vote.Token++
		return h.newLease(next, now)
	}
	if !h.Announced && h.turn.HandOver(&h.Terms, now, newLease) {
		return effects
	}
	return h.life.Release(now)
}

// finish sends the release of a hold that has ended, if there is to be one, and passes its turn on. It
// needs no mu, because such a hold no longer changes.
func (h *liveHold) finish(effects hold.Effects, now time.Time) (sent release) {
	c, remain := h.client, h.life.Remain(now)
	if effects.Spread {
		sent.spread = h.Fleet.Spread(h.Claim.Keep(remain))
	}
	if effects.Release {
		sent.round = c.engine.Release(h.Vote, remain, h.turn)
		h.announce()
	} else {
		h.turn.Vacate()
	}
	c.forget(h)
	return sent
}

var lossDetails = map[hold.End]string{
	hold.Expired:   "its validity ended without a renewal",
	hold.CutOff:    "HoldAtMost has passed",
	hold.Refused:   "a majority refused to renew it",
	hold.Revoked:   "it was revoked",
	hold.Suspended: "the masters' clocks jumped ahead, so this process may have been suspended",
}

func (h *liveHold) endLeases(why hold.End) {
	if why == hold.NoEnd {
		return
	}
	for _, lease := range h.leases {
		cause := &failure{verdict: ErrLost, name: lease.name, detail: lossDetails[why], round: h.lastRenewal}
		if why == hold.Closed {
			cause = &failure{verdict: ErrClosed, name: lease.name}
		}
		h.endLease(lease, cause, h.life.Until())
	}
}

// endLease ends a lease, and has that reported once mu is free.
func (h *liveHold) endLease(l *Lease, cause error, until time.Time) {
	if l.cause != nil {
		return
	}
	l.end(cause, until)
	if h.client.observer != nil || errors.Is(cause, ErrLost) {
		h.ended = append(h.ended, l)
	}
}

// look is a step that only reads, or changes only leases.
func (h *liveHold) look(read func(now time.Time)) {
	h.step(func(now time.Time) hold.Effects {
		read(now)
		return hold.Effects{}
	})
}

func (h *liveHold) tick() {
	renewing := h.renewing.Load()
	onlySlow := renewing != nil && renewing.OnlySlow()
	h.step(func(now time.Time) hold.Effects { return h.life.Tick(now, onlySlow) })
}

func (h *liveHold) shorten(by time.Duration) {
	h.step(func(now time.Time) hold.Effects { return h.life.Shorten(now, by) })
}

func (h *liveHold) suspend() {
	h.step(func(time.Time) hold.Effects { return h.life.Lose(hold.Suspended) })
}
func (h *liveHold) close()  { h.step(func(time.Time) hold.Effects { return h.life.Close() }) }
func (h *liveHold) giveUp() { h.step(func(now time.Time) hold.Effects { return h.life.GiveUp(now) }) }
