package redlock

import (
	"context"
	"time"

	"github.com/quorate/quorate/internal/fleet"
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/waitq"
)

// contender is one call on its way to a lease. Only its own goroutine changes it, but
// for the ticket that it is given in a line.
type contender struct {
	request
	client *Client
	fleet  *fleet.Fleet    // for its mode
	values context.Context // the caller's context, for the lease
	began  time.Time

	place  place
	line   *line // while it is in one, or has its turn
	waited bool  // behind others in the line
	won    bool  // in the line

	seat   int            // of a semaphore, for its next attempt
	seated bool           // that seat was given to it, as one that is free
	ticket *ledger.Ticket // made at first need, and the same for the whole wait
	stored ticketState
	// offered is the claim of the last attempt, while its ticket offers it.
	offered    *ledger.Claim
	withdrawal *fleet.Round // the last release of its votes or ticket
	split      splitWatch
	metHolder  bool     // a majority has refused it for one rival
	last       *failure // of the last attempt that ran to its end

	inbox      *waitq.Inbox // opened at the first refusal
	inboxSince uint64       // from before the first attempt
	grace      time.Duration
}

type (
	line  = waitq.Line[*contender, turn]
	place = waitq.Place[*contender, turn]
)

// turn is what the one ahead in a line passes on: the turn itself, or a call.
type turn struct {
	call   call
	seats  []int          // that are free; the first is for this waiter
	lease  *Lease         // by a hand-over
	ticket *ledger.Ticket // that it has stored for the next, as stored says
	stored ticketState
}

// heldHere is what a line reports while one of its own has the lock.
type heldHere struct{ hold *liveHold }

func (heldHere) Error() string { return ErrHeld.Error() }

// obtain gets the lock from the caller's context, from the goroutine ahead in the
// local line, or from the masters.
func (w *contender) obtain(ctx context.Context) (*Lease, *failure) {
	lease, err := w.reenter()
	if lease != nil || err != nil {
		return lease, err
	}
	if w.isTry {
		return w.try(ctx)
	}
	c, key := w.client, w.lineKey()
	// Readers and permits go side by side, and line up only once they must wait.
	if w.kind != ledger.Exclusive && !c.lines.MustJoin(key) {
		lease, err = w.try(ctx)
		if err == nil || err.is(ErrConfig) || w.interrupted(ctx) {
			return lease, err
		}
	}

	w.place.Waiter, w.place.Shared = w, w.kind == ledger.Shared
	line, first := c.lines.Join(key, &w.place, w.maxWaiters)
	if line == nil {
		return nil, &failure{verdict: ErrHeld, name: w.name, detail: "MaxWaiters goroutines are waiting for it already"}
	}
	w.line, w.waited = line, !first
	if w.waited {
		return w.standInLine(ctx)
	}
	return w.wait(ctx)
}

// standInLine answers calls until the contender has a lease or the turn, or gives up.
func (w *contender) standInLine(ctx context.Context) (*Lease, *failure) {
	for {
		passed, came := w.awaitTurn(ctx)
		switch {
		case !came:
			w.withdraw(nil)
			return nil, w.obstacle()
		case passed.lease != nil:
			return passed.lease, nil
		}
		w.accept(passed)
		if passed.call == noCall {
			return w.wait(ctx)
		}
		if passed.call == callGuest && !w.interrupted(ctx) {
			b, won := w.askAsGuest(ctx)
			if won {
				return w.beginAsGuest(b)
			}
		}
		w.place.Stay()
	}
}

// accept takes the ticket and the seat that come with a turn or a call.
func (w *contender) accept(passed turn) {
	if w.ticket == nil {
		w.ticket = passed.ticket
	}
	if passed.ticket != nil {
		w.stored = passed.stored
	}
	w.seated = len(passed.seats) > 0
	if w.seated {
		w.seat = passed.seats[0]
	}
}

// awaitTurn reports whether the contender has been called, or come to the front of its line.
func (w *contender) awaitTurn(ctx context.Context) (passed turn, came bool) {
	select {
	case passed = <-w.place.Turn:
		return passed, true
	case <-ctx.Done():
	case <-w.client.life.Done():
	}
	left := w.place.Leave()
	if left {
		return turn{}, false
	}
	return <-w.place.Turn, true
}

// interrupted reports whether the caller or Close has ended the wait.
func (w *contender) interrupted(ctx context.Context) bool {
	return ctx.Err() != nil || w.client.closed.Load()
}

// note keeps what an attempt ran into, for the contender and those behind it.
func (w *contender) note(ctx context.Context, obstacle *failure) {
	// A round that was cut short says less than the one before it. After a split, the masters
	// that it did not hear would make any rival look like a possible holder.
	stillSplit := w.last != nil && w.last.undecided && !w.metHolder
	if (!obstacle.is(ErrHeld) || stillSplit) && ctx.Err() != nil && (w.last != nil || w.waited) {
		return
	}
	w.last = obstacle
	if w.line != nil {
		w.line.Report(false, obstacle)
	}
}

// obstacle returns the latest verdict, the contender's own or that of one ahead of it.
func (w *contender) obstacle() *failure {
	verdict := failure{verdict: ErrNoQuorum}
	if w.last != nil {
		verdict = *w.last
	}
	if w.line != nil {
		switch ahead := w.line.Obstacle().(type) { //nolint:errorlint // as it was reported
		case *failure:
			verdict = *ahead
		case heldHere:
			verdict = failure{verdict: ErrHeld, heldHere: ahead.hold.holder()}
		}
	}
	if verdict.undecided {
		verdict.verdict, verdict.detail = ErrNoQuorum, "the votes were split between callers, and none had won"
	}
	verdict.name = w.name
	return &verdict
}
