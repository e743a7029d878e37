package redlock

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/quorate/quorate/internal/fleet"
	"github.com/quorate/quorate/internal/master"
	"github.com/quorate/quorate/internal/waitq"
)

const (
	ticketLife = time.Second
	// A waiter tries again after this long even if nothing woke it: expiry, a lost
	// message, a denied channel and other libraries' releases publish nothing.
	shortestPoll, longestPoll = 100 * time.Millisecond, 250 * time.Millisecond
	// firstGrace is how long a waiter whom a minority woke waits for the rest.
	firstGrace     = 2 * time.Millisecond
	maxTieBreakers = 32
)

// contender is one call on its way to a lease.
type contender struct {
	request
	client *Client
	values context.Context // the caller's context, for the lease
	began  time.Time

	place     waitq.Place[*contender]
	line      *waitq.Line[*contender] // nil unless it has joined one
	waited    bool                    // behind others in the line
	hasTurn   bool                    // and must pass it on
	won       bool                    // its hold drops the ticket from the masters that refused
	inherited *Lease                  // set before its turn is called, by a hand-over

	brief     bool // it waits for no holder
	queueing  bool // its next attempt stores the ticket where it is refused
	breaksTie bool // it is counted in the client's tieBreakers
	served    bool // a majority has answered it
	tended    bool // it has just had the quarantines seen to
	slot      int  // of a semaphore, for its next attempt

	ticket   *master.Ticket // made at first need, and the same for the whole wait
	placed   bool           // the ticket may be stored on some master
	leads    bool           // it may be stored with Leads, which a grant does not drop
	bell     waitq.Bell
	bellMark uint64 // from before the first attempt
	grace    time.Duration
	last     *failure // of the last attempt that ran to its end
	split    splitWatch
}

// makeTicket ranks the contender by the cluster time at which it began.
func (w *contender) makeTicket(began int64) {
	w.ticket = &master.Ticket{Time: began, ID: w.client.ids.Next(), Kind: w.kind, Limit: w.limit, Life: min(w.ttl, ticketLife)}
}

// interrupted reports whether the caller or Close has ended the wait.
func (w *contender) interrupted(ctx context.Context) bool {
	return ctx.Err() != nil || w.client.closed.Load()
}

// contend asks the masters until it wins or must stop. A brief contention waits
// for no holder; it goes on only while simultaneous tries have split the votes.
func (w *contender) contend(ctx context.Context, brief bool) (*Lease, *failure) {
	w.brief, w.queueing, w.slot, w.bellMark = brief, !brief, w.firstSlot(), w.client.bells.Mark()
	w.report(nil)
	defer w.cleanUp()
	for again := true; again && !w.interrupted(ctx); {
		h, err := w.attempt(ctx)
		switch {
		case err == nil:
			w.won = true
			return h.begin(w)
		case err.is(ErrConfig) && w.outwaits(err):
			again = w.afterNoQuorum(ctx, h, &failure{verdict: ErrNoQuorum, name: w.name, round: err.round})
		case err.is(ErrConfig): // the caller's own fault, and no news for those behind it
			w.passTurn(h)
			return nil, err
		case err.is(ErrHeld):
			again = w.afterRefusal(ctx, h, err)
		default:
			again = w.afterNoQuorum(ctx, h, err)
		}
	}
	w.passTurn(nil)
	return nil, w.obstacle()
}

// outwaits reports whether a refusal is of credentials that have worked during this
// wait. Those are being rotated, and the waiter should not be lost to that.
func (w *contender) outwaits(refusal *failure) bool {
	worked := w.served || w.waited && w.client.fleet.TTLCap() > 0 // which only an answer tells
	return worked && !w.brief && CauseOf(refusal) == CauseAccess
}

// afterRefusal gives back the votes, and waits for the lock to come free. It
// reports whether to try again.
func (w *contender) afterRefusal(ctx context.Context, h *hold, err *failure) bool {
	c := w.client
	w.served = true
	w.report(err)
	next := w.split.judge(err.round, c.fleet.Majority(), w.limit, w.slot)
	if w.interrupted(ctx) || w.brief && !next.worthTrying(time.Since(w.began), *c.roundTimeout) {
		w.passTurn(h)
		return false
	}
	// A try that has a free slot to go to needs no place in the order.
	if w.queueing = !w.brief || next.slot < 0 && w.mayBreakTie(); w.queueing {
		w.placed = true
		h.giveBack(master.Parting{Store: w.shownTicket()})
	} else {
		w.withdraw(h)
	}
	w.awaitRelease(ctx, err.round, next)
	return true
}

// afterNoQuorum gives back the votes and the ticket, since a waiter that cannot win
// must not keep others behind it. It reports whether to try again.
func (w *contender) afterNoQuorum(ctx context.Context, h *hold, err *failure) bool {
	// A round that was cut short says less than the one before it.
	if ctx.Err() == nil || w.last == nil && !w.waited {
		w.report(err)
	}
	if w.interrupted(ctx) {
		w.passTurn(h)
		return false
	}
	w.withdraw(h)
	w.queueing = false
	w.tended = !w.tended && err.round != nil && err.round.NeedsTending()
	switch {
	case w.tended:
		w.client.fleet.Tend(ctx, w.shard)
	case w.brief:
		return false
	default:
		w.client.logWait(err)
		w.sleep(ctx, retryPause(err.round))
	}
	return true
}

// firstSlot spreads a client's simultaneous calls over a semaphore's slots.
func (w *contender) firstSlot() int {
	if w.kind != master.Permit {
		return 0
	}
	return int(w.client.slots.Add(1) % uint32(w.limit))
}

// report notes what the contender has run into, for itself and those behind it.
func (w *contender) report(obstacle *failure) {
	var err error
	if obstacle != nil {
		w.last, err = obstacle, obstacle
	}
	if w.line != nil {
		w.line.Report(false, err)
	}
}

// withdraw gives back a failed attempt's votes, if any, and the ticket.
func (w *contender) withdraw(h *hold) {
	if h == nil && w.placed {
		h = w.newHold()
	}
	if h != nil {
		h.giveBack(master.Parting{Drop: w.ticket, Stale: w.placed})
	}
	w.placed, w.leads = false, false
}

func (w *contender) hangBell() {
	if w.bell.Rung() == nil {
		w.client.bells.Hang(w.ticket.ID, &w.bell, w.bellMark)
	}
}

// mayBreakTie reports whether a try is among the few that get a ticket. One is enough
// to end a split, and a thousand would make every operation on the name slow.
func (w *contender) mayBreakTie() bool {
	if !w.breaksTie {
		if w.breaksTie = w.client.tieBreakers.Add(1) <= maxTieBreakers; !w.breaksTie {
			w.client.tieBreakers.Add(-1)
		}
	}
	return w.breaksTie
}

func (w *contender) cleanUp() {
	if w.breaksTie {
		w.client.tieBreakers.Add(-1)
		w.breaksTie = false
	}
	if w.bell.Rung() != nil {
		w.client.bells.Remove(w.ticket.ID)
		w.bell = waitq.Bell{}
	}
}

// awaitRelease waits until a majority may be ready to grant the lock.
func (w *contender) awaitRelease(ctx context.Context, lost *fleet.Round, next prospect) {
	c := w.client
	w.hangBell()
	pause := min(jitter(), w.ticket.Life/3)
	if next.slot >= 0 {
		w.slot = next.slot
	}
	if next.slot >= 0 || w.brief {
		if pause = min(pause, w.split.backoff()); pause == 0 {
			return
		}
	} else {
		c.fleet.Listen(w.shard)
	}

	// The masters must learn at once that the ticket has to lead.
	var joined <-chan struct{}
	if w.line != nil && w.kind != master.Exclusive && !w.leads {
		joined = w.line.Joined()
		if w.mustLead(w.line) {
			return
		}
	}

	timer := time.NewTimer(pause)
	defer timer.Stop()
	for end, graced := time.Now().Add(pause), false; ; {
		select {
		case <-w.bell.Rung():
			// Asking before the release has reached a majority would split the votes.
			rung := w.bell.Masters()
			if (rung | lost.Tally().Yes).Len() < c.fleet.Majority() {
				if rung != 0 && !graced {
					// It doubles, or a minority with room would keep waking the waiter in vain.
					w.grace, graced = min(max(firstGrace, 2*w.grace), longestPoll), true
					timer.Reset(min(w.grace, time.Until(end)))
				}
				continue
			}
			if graced {
				w.grace /= 2
			}
		case <-joined:
			if !w.mustLead(w.line) {
				continue
			}
		case <-timer.C:
		case <-ctx.Done():
		case <-c.life.Done():
		}
		if freed := w.bell.Reset(); freed >= 0 && freed < w.limit {
			w.slot = freed
		}
		return
	}
}

func (w *contender) sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	case <-w.client.life.Done():
	}
}

func jitter() time.Duration { return shortestPoll + rand.N(longestPoll-shortestPoll) }

// retryPause returns how long to wait after a round without a quorum.
func retryPause(round *fleet.Round) time.Duration {
	if round != nil {
		if left, found := round.QuarantineLeft(); found {
			return min(jitter(), left+5*time.Millisecond)
		}
	}
	return jitter()
}
