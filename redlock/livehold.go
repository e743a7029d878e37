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

// liveHold carries out a hold's life. It has one Lease, several at once after re-entry, or
// several in turn after hand-over. It has a timer, and no goroutine.
type liveHold struct {
	client *Client
	acquire.Vote
	grantedAt int64 // in cluster time

	renewing atomic.Pointer[fleet.Round] // the watchdog's, while it is open

	// mu guards the rest, the claim's token and kind, and the state of the leases. It is never
	// held while a request is submitted: the reply may come at once.
	mu          sync.Mutex
	turn        *acquire.Line // whose turn it has, or nil
	life        hold.Hold
	timer       *time.Timer
	lastRenewal *fleet.Round // the last one that failed, as the cause of a loss
	leases      []*Lease     // not yet unlocked
	ended       []*Lease     // to report once mu is free
}

// begin turns a vote that has won into its first lease.
func (c *Client) begin(call *acquire.Call, grant *acquire.Grant) (*Lease, *failure) {
	h := &liveHold{client: c, Vote: grant.Vote, grantedAt: grant.GrantedAt, turn: grant.Turn, life: grant.Life}
	h.mu.Lock()
	open := c.track(call.Life, h)
	if !open {
		h.mu.Unlock()
		c.engine.Release(&h.Vote, h.life.Remain(time.Now()), h.turn)
		return nil, &failure{verdict: ErrClosed, name: call.Name}
	}
	defer h.announce()
	defer h.mu.Unlock()
	h.timer = time.AfterFunc(h.life.UntilTick(h.life.Granted()), h.tick)
	lease := h.newLease(call, h.life.Granted())
	h.turn.HeldBy(lease)
	return lease, nil
}

// release is one that is on its way. Either field may be nil.
type release struct {
	round  *fleet.Round
	spread <-chan struct{} // closed once HoldAtLeast has reached the masters that answer
}

// step is the one way to move a hold on. It locks, ends the leases if their time has
// passed, lets event step the hold's life, unlocks, and acts on the effects.
func (h *liveHold) step(event func(now time.Time) hold.Effects) release {
	h.mu.Lock()
	now := time.Now()
	var before *hold.Hold
	if invariant.Checked {
		before = new(h.life)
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
		h.Claim.Vote.Token++
		return h.newLease(next, now)
	}
	if !h.Announced && h.turn.HandOver(&h.Terms, now, newLease) {
		return effects
	}
	return h.life.Release(now)
}

// finish acts for a hold that is gone, and so no longer changes.
func (h *liveHold) finish(effects hold.Effects, now time.Time) (sent release) {
	c, remain := h.client, h.life.Remain(now)
	if effects.Spread {
		sent.spread = h.Fleet.Spread(h.Claim.Keep(remain))
	}
	if effects.Release {
		sent.round = c.engine.Release(&h.Vote, remain, h.turn)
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
