package redlock

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quorate/quorate/internal/fleet"
	"github.com/quorate/quorate/internal/hold"
	"github.com/quorate/quorate/internal/invariant"
	"github.com/quorate/quorate/internal/ledger"
)

// liveHold carries out a hold's life. It has one Lease, several at once after re-entry, or
// several in turn after hand-over. It has a timer, and no goroutine.
type liveHold struct {
	client *Client
	fleet  *fleet.Fleet
	terms
	line         *line          // whose turn it has, or nil
	ticket       *ledger.Ticket // of the contender that won it
	ticketStored bool           // on some master, perhaps
	grantedAt    int64          // in cluster time

	renewing atomic.Pointer[fleet.Round] // the watchdog's, while it is open

	// mu guards the rest, the claim's token and kind, and the state of the leases. It is never
	// held while a request is submitted: the reply may come at once.
	mu          sync.Mutex
	claim       *ledger.Claim
	life        hold.Hold
	timer       *time.Timer
	lastRenewal *fleet.Round // the last one that failed, as the cause of a loss
	leases      []*Lease     // not yet unlocked
	ended       []*Lease     // to report once mu is free
}

// begin turns a vote that has won into its first lease.
func (w *contender) begin(b bid) (*Lease, *failure) {
	c, claim, life := w.client, b.claim, b.life
	h := &liveHold{client: c, fleet: w.fleet, terms: w.terms, ticket: w.ticket, ticketStored: w.stored != notStored, claim: claim, life: life}
	h.grantedAt = b.clusterTimeAt(life.Granted())
	if w.stored == storedPlain {
		w.stored = notStored // the grant has dropped it, and the release does so elsewhere
	}
	h.mu.Lock()
	open := c.track(h)
	if !open {
		h.mu.Unlock()
		w.giveBack(claim, ledger.ReleaseOptions{Remain: life.Remain(time.Now()), Drop: h.ticket, Stale: h.ticketStored})
		return nil, &failure{verdict: ErrClosed, name: w.name}
	}
	defer h.announce()
	defer h.mu.Unlock()
	// An exclusive hold keeps the turn until it is released.
	if h.kind == ledger.Exclusive && w.line != nil {
		h.line, w.line = w.line, nil
		h.line.Report(true, heldHere{h})
	}
	h.timer = time.AfterFunc(life.UntilTick(life.Granted()), h.tick)
	return h.newLease(w, life.Granted()), nil
}

// newRelease returns the release of a vote, and for how long a master may have that vote.
func (c *Client) newRelease(f *fleet.Fleet, claim *ledger.Claim, terms hold.Terms, options ledger.ReleaseOptions) (ledger.Request, time.Duration) {
	options.Token, _ = f.Time(claim.Layout.Shard(claim.Keys[0]), time.Now())
	return claim.Release(options), max(terms.TTL, terms.AtLeast) + *c.roundTimeout
}

// giveBack releases a vote that gave no lease, on every master that may have it.
func (w *contender) giveBack(claim *ledger.Claim, options ledger.ReleaseOptions) *fleet.Round {
	return w.fleet.Withdraw(w.client.newRelease(w.fleet, claim, w.Terms, options))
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
	var next *place
	var handedOver *Lease
	if h.line != nil && (effects.Unused || effects.Gone) {
		next = h.line.Next()
	}
	if effects.Unused {
		effects, handedOver = h.passOn(next, now)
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
		return h.finish(effects, next, now)
	case handedOver != nil:
		next.Turn <- turn{lease: handedOver}
	}
	return release{}
}

// passOn hands an unused hold over to the next local waiter if it may, and else releases it.
func (h *liveHold) passOn(next *place, now time.Time) (hold.Effects, *Lease) {
	if next != nil && next.Waiter.terms == h.terms && !h.announced {
		effects, handed := h.life.HandOver(now)
		if handed {
			h.claim.Vote.Token++
			return effects, h.newLease(next.Waiter, now)
		}
	}
	return h.life.Release(now), nil
}

// finish acts for a hold that is gone, and so no longer changes.
func (h *liveHold) finish(effects hold.Effects, next *place, now time.Time) (sent release) {
	c, remain := h.client, h.life.Remain(now)
	var nextTurn turn
	if effects.Spread {
		sent.spread = h.fleet.Spread(h.claim.Keep(remain))
	}
	if effects.Release {
		// The next local waiter takes its place in the same step, so that the masters
		// wake no one who began to wait after it.
		nextTurn = turnFor(next, h.line)
		options := ledger.ReleaseOptions{Remain: remain, Drop: h.ticket, Stale: h.ticketStored, Store: nextTurn.toStore()}
		request, expires := c.newRelease(h.fleet, h.claim, h.Terms, options)
		sent.round = h.fleet.Release(request, expires, false)
		h.announce()
	}
	c.forget(h)
	if next != nil {
		next.Turn <- nextTurn
	}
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
func (h *liveHold) close()   { h.step(func(time.Time) hold.Effects { return h.life.Close() }) }
func (h *liveHold) abandon() { h.step(func(time.Time) hold.Effects { return h.life.Abandon() }) }
