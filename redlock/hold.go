package redlock

import (
	"slices"
	"sync"
	"time"

	"github.com/quorate/quorate/clock"
	"github.com/quorate/quorate/internal/fleet"
	"github.com/quorate/quorate/internal/master"
	"github.com/quorate/quorate/internal/waitq"
)

// hold is one vote on the masters, from its acquire to its release. It carries one
// Lease, several at once after re-entry, or several in turn after hand-over.
type hold struct {
	client *Client
	terms
	// Fixed once the hold has begun:
	line      *waitq.Line[*contender] // whose turn it has, or nil
	ticket    *master.Ticket          // of the contender that won it
	placed    bool                    // the ticket may be stored on some master
	granted   time.Time
	lastToken int64     // the highest token reserved for hand-over
	keepUntil time.Time // of HoldAtLeast

	// mu guards the rest, the claim's token, and the state of the hold's leases.
	// It is never held while an operation is submitted: the reply may come at once.
	mu     sync.Mutex
	claim  master.Claim
	valid  time.Time // the end of validity, which only a counted renewal moves
	cutoff time.Time // of HoldAtMost, or zero
	asked  time.Time // where the TTL of the grant or the last Extend ends
	// span is the TTL as far as the masters last allowed it. It sets the pace of renewal.
	span     time.Duration
	renewAt  time.Time
	renewing *fleet.Round // the watchdog's, while it is open
	// lastRenewal is the last one that failed, as the cause of a loss.
	lastRenewal *fleet.Round
	timer       *time.Timer
	leases      []*Lease // not yet unlocked
	over        bool     // its leases have ended, and it is not renewed
	closed      bool     // by the client's Close
	gone        bool     // released, detached or abandoned
	ended       []*Lease // to report once mu is free
	// spread is closed once HoldAtLeast has reached the masters that answer; it may be nil.
	spread <-chan struct{}
}

func (w *contender) newHold() *hold {
	h := &hold{client: w.client, terms: w.terms}
	h.claim.Layout, h.claim.Keys = w.client.fleet.Layout(), w.keys
	h.claim.Vote = master.Vote{ID: w.client.ids.Next(), Kind: w.kind, Slot: w.slot, Limit: w.limit, TTL: w.ttl, Label: w.label}
	return h
}

// giveBack releases the vote on every master that may have it.
func (h *hold) giveBack(parting master.Parting) *fleet.Round {
	expires := time.Now().Add(max(h.ttl, h.atLeast) + *h.client.roundTimeout)
	return h.client.fleet.Release(h.claim.Release(parting), expires)
}

// begin turns a won vote into its first lease.
func (h *hold) begin(w *contender) (*Lease, *failure) {
	h.ticket, h.placed = w.ticket, w.placed
	if h.kind == master.Exclusive && w.line != nil {
		h.line = w.line
		h.line.Report(true, heldHere)
	}
	h.mu.Lock()
	if !h.client.track(h) {
		h.mu.Unlock()
		h.giveBack(master.Parting{Remain: time.Until(h.keepUntil), Drop: h.ticket, Stale: h.placed})
		return nil, &failure{verdict: ErrClosed, name: w.name}
	}
	defer h.mu.Unlock()
	if h.keepUntil.IsZero() { // else it is a resumed lease's
		h.keepUntil = h.granted.Add(h.atLeast)
	}
	h.startCutoff(h.granted)
	h.timer = time.AfterFunc(h.untilTick(h.granted), h.tick)
	return h.newLease(w, h.granted), nil
}

func (h *hold) startCutoff(now time.Time) {
	if h.atMost > 0 {
		h.cutoff = now.Add(h.atMost)
	}
}

// until returns when the hold's leases end unless it is renewed.
func (h *hold) until() time.Time {
	if !h.cutoff.IsZero() && h.cutoff.Before(h.valid) {
		return h.cutoff
	}
	return h.valid
}

// freeMu unlocks mu, and then tells the logger and the observer what has ended.
func (h *hold) freeMu() {
	ended := h.ended
	h.ended = nil
	h.mu.Unlock()
	for _, lease := range ended {
		h.client.reportEnd(lease)
	}
}

// expire ends the leases if their time has passed, and reports whether it has.
func (h *hold) expire(now time.Time) bool {
	passed := clock.Passed(now, h.until())
	if passed && !h.over {
		detail := "its validity ended without a renewal"
		if h.until().Equal(h.cutoff) {
			detail = "HoldAtMost has passed"
		}
		h.end(&failure{verdict: ErrLost, detail: detail, round: h.lastRenewal})
	}
	return passed
}

// end ends every lease for good. The vote stays until they are unlocked or their
// validity has passed, since their holders may still be at work.
func (h *hold) end(cause *failure) {
	h.over = true
	for _, lease := range h.leases {
		named := *cause
		named.name = lease.name
		lease.end(&named, h.until())
	}
}

func (h *hold) loseToClock() {
	h.mu.Lock()
	defer h.freeMu()
	h.end(&failure{verdict: ErrLost, detail: "the masters' clocks jumped ahead, so this process may have been suspended"})
}

// leave takes a lease off the hold, which goes on or goes back once it has none.
// It frees mu, and returns the round of the release if there is one.
func (h *hold) leave(lease *Lease, now time.Time) *fleet.Round {
	lease.unlocked = true
	h.leases = slices.DeleteFunc(h.leases, func(other *Lease) bool { return other == lease })
	// After Close, only a function under Do is waited for.
	if len(h.leases) > 0 && (h.guarded() || !h.closed) {
		h.freeMu()
		return nil
	}
	return h.release(now)
}

// release passes the hold to the next local waiter if it may, and else gives it
// back to the masters. It frees mu.
func (h *hold) release(now time.Time) *fleet.Round {
	if h.gone {
		h.freeMu()
		return nil
	}
	var next *waitq.Place[*contender]
	if h.line != nil {
		next = h.line.Next()
	}
	if next != nil && h.handOver(next.Value, now) {
		h.freeMu()
		next.Call()
		return nil
	}
	h.retire()
	// A quarantine covers only the span. The rest must outlast the loss of a master.
	if remain := h.keepUntil.Sub(now); remain > h.span && !clock.Passed(now, h.valid) {
		h.spread = h.client.fleet.Spread(h.claim.Keep(remain))
	}
	h.freeMu()

	parting := master.Parting{Remain: h.keepUntil.Sub(now), Drop: h.ticket, Stale: h.placed}
	if next != nil {
		// The next local waiter takes its place in the same step, so that the masters
		// wake no one who began to wait after it.
		defer next.Call()
		parting.Store = next.Value.succeed(h.line)
	}
	defer h.client.forget(h)
	return h.giveBack(parting)
}

// handOver gives w a lease on this hold, with the next token and no round trip.
func (h *hold) handOver(w *contender, now time.Time) bool {
	if h.over || h.claim.Vote.Token >= h.lastToken || now.Sub(h.granted) >= handOverWindow || w.terms != h.terms {
		return false
	}
	h.claim.Vote.Token++
	h.startCutoff(now)
	// The last heir may keep it for long, and the masters should show its token.
	if soon := h.granted.Add(10 * handOverWindow); soon.Before(h.renewAt) {
		h.renewAt = soon
		h.timer.Reset(h.untilTick(now))
	}
	w.inherited = h.newLease(w, now)
	return true
}

func (h *hold) retire() {
	h.over, h.gone = true, true
	h.timer.Stop()
}

// closeDown ends the leases because the client is closing. A function that Do runs
// keeps the vote until it has returned.
func (h *hold) closeDown() {
	h.mu.Lock()
	now := time.Now()
	h.expire(now)
	h.end(&failure{verdict: ErrClosed})
	h.closed = true
	if h.guarded() {
		h.freeMu()
		return
	}
	h.release(now)
}

func (h *hold) guarded() bool {
	return slices.ContainsFunc(h.leases, func(lease *Lease) bool { return lease.guarded })
}

// abandon lets go of the hold, and leaves its vote on the masters.
func (h *hold) abandon() {
	h.mu.Lock()
	h.letGo()
}

// letGo is abandon under mu, which it frees.
func (h *hold) letGo() {
	pass := h.line != nil && !h.gone
	h.retire()
	h.freeMu()
	h.client.forget(h)
	if pass {
		h.line.Pass()
	}
}
