package redlock

import (
	"context"

	"github.com/quorate/quorate/internal/master"
	"github.com/quorate/quorate/internal/waitq"
)

// heldHere is what a line reports while one of its own has the lock.
var heldHere = &failure{verdict: ErrHeld}

// obtain gets the lock from the caller's context, from the goroutine ahead in the
// local line, or from the masters.
func (w *contender) obtain(ctx context.Context) (*Lease, *failure) {
	if lease, err := w.reenter(); lease != nil || err != nil {
		return lease, err
	}
	if w.try {
		return w.contend(ctx, true)
	}
	c, key := w.client, w.lineKey()
	if w.kind != master.Exclusive {
		// Readers and permits go side by side, and line up only once they must wait.
		if _, waiting := c.lines.Behind(key); !waiting {
			if lease, err := w.contend(ctx, true); err == nil || err.is(ErrConfig) || w.interrupted(ctx) {
				return lease, err
			}
		}
	}

	w.place.Value, w.place.Shared = w, w.kind == master.Shared
	line, first := c.lines.Join(key, &w.place, w.maxWaiters)
	if line == nil {
		return nil, &failure{verdict: ErrHeld, name: w.name, detail: "MaxWaiters goroutines are waiting for it already"}
	}
	w.line, w.waited = line, !first
	if w.waited && !w.awaitTurn(ctx) {
		return nil, w.obstacle()
	}
	if w.inherited != nil {
		return w.inherited, nil
	}
	w.hasTurn = true
	lease, err := w.contend(ctx, false)
	// An exclusive hold keeps the turn until it is released.
	if err != nil || w.kind != master.Exclusive {
		w.passTurn(nil)
	}
	return lease, err
}

// passTurn ends the contender's wait. It gives back a failed attempt's votes, if any.
// The next in its line takes its place on the masters in the same step, so that no
// waiter of another client finds a gap between the two.
func (w *contender) passTurn(h *hold) {
	parting := master.Parting{Drop: w.ticket, Stale: w.placed || w.leads}
	if w.hasTurn {
		if next := w.line.Next(); next != nil {
			defer next.Call()
			parting.Store = next.Value.succeed(w.line)
		}
	}
	if h == nil && (w.leads || parting.Store != nil || w.placed && !w.won) {
		h = w.newHold()
	}
	if h != nil {
		h.giveBack(parting)
	}
	w.hasTurn, w.placed, w.leads = false, false, false
}

// succeed returns the ticket that the one ahead stores for w, before it calls w's
// turn. It returns nil if cluster time is not known.
func (w *contender) succeed(line *waitq.Line[*contender]) *master.Ticket {
	if w.ticket == nil {
		began, known := w.client.fleet.Time(w.shard, w.began)
		if !known {
			return nil
		}
		w.makeTicket(began)
	}
	w.placed = true
	return w.ticketToStore(line)
}

// ticketToStore returns the ticket as the masters should have it now. The line is nil
// if the contender is in none.
func (w *contender) ticketToStore(line *waitq.Line[*contender]) *master.Ticket {
	w.leads = w.leads || w.mustLead(line)
	return w.shownTicket()
}

// shownTicket returns the ticket as it was last sent to be stored.
func (w *contender) shownTicket() *master.Ticket {
	if !w.leads {
		return w.ticket
	}
	leading := *w.ticket
	leading.Leads = true
	return &leading
}

// mustLead reports whether a later waiter of another client could be granted the name
// beside w, and so keep out one who is behind w in the line.
func (w *contender) mustLead(line *waitq.Line[*contender]) bool {
	switch {
	case line == nil || w.kind == master.Exclusive:
		return false
	case w.kind == master.Shared:
		return !line.OnlyShared()
	default:
		return line.Crowded()
	}
}

// awaitTurn reports whether the contender has come to the front of its line.
func (w *contender) awaitTurn(ctx context.Context) bool {
	select {
	case <-w.place.Turn():
		return true
	case <-ctx.Done():
	case <-w.client.life.Done():
	}
	if w.place.Leave() {
		return false
	}
	<-w.place.Turn()
	return true
}

// obstacle returns the latest verdict, the contender's own or that of one ahead of it.
func (w *contender) obstacle() *failure {
	verdict := failure{verdict: ErrNoQuorum}
	if w.last != nil {
		verdict = *w.last
	}
	if w.line != nil {
		if ahead, ok := w.line.Obstacle().(*failure); ok { //nolint:errorlint // as it was reported
			verdict = *ahead
		}
	}
	verdict.name = w.name
	return &verdict
}
