package acquire

import (
	"context"
	"time"

	"github.com/quorate/quorate/internal/fleet"
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/waitq"
)

// bidder makes attempts for a call, and keeps its place between them. One goroutine uses it at a time.
type bidder struct {
	*Engine
	call *Call
	// terms are the call's, but a default TTL is lowered to what the masters allow.
	terms Terms
	seat  int // of a semaphore, for the next attempt

	priority priority
	ticket   *ledger.Ticket // made at first need
	stored   bool           // a master may have the ticket, so a change of rank must move it there
	// offered is the claim of the last attempt, if masters may still have or grant its vote: either
	// the ticket offers it for a hand-off, or it has yet to be given back. Otherwise it is nil.
	offered    *ledger.Claim
	withdrawal *fleet.Round // the last release of its votes or ticket

	split     splitWatch
	metHolder bool     // a majority has refused it for one rival
	last      *Failure // of the last attempt that ran to its end

	inbox      *waitq.Inbox // opened at the first refusal
	inboxSince uint64       // from before the first attempt
	askAt      time.Time    // the end of the present pause
	woken      bool         // a master has said that its turn has come, since its last attempt
	// grace is how long it waits for the other masters once a minority has woken it.
	grace  time.Duration
	graced bool // the present pause has been cut to the grace
}

func (e *Engine) newBidder(call *Call) bidder {
	b := bidder{Engine: e, priority: priority{rankedAt: call.Began}, inboxSince: e.Inboxes.Position()}
	b.bidFor(call)
	return b
}

// bidFor turns the bidder to a call with other terms, and forgets what it had learned under the old
// ones.
func (b *bidder) bidFor(call *Call) {
	b.call, b.terms, b.seat, b.split = call, call.Terms, 0, splitWatch{}
	if call.Kind == ledger.Permit {
		b.seat = int(b.seats.Add(1) % uint32(call.Limit))
	}
}

// note keeps an attempt's failure as the one to tell a caller that gives up, and reports whether it
// did. The argument known says that an earlier failure is on record.
func (b *bidder) note(ctx context.Context, obstacle *Failure, known bool) bool {
	// When a caller's deadline cuts a round short, the masters seem not to have answered. Reporting
	// that would blame them for a lock that was simply held, so the earlier failure is kept. It is
	// also kept after split votes, where the unheard masters would make any rival look like a holder.
	stillSplit := b.last != nil && b.last.undecided && !b.metHolder
	if (obstacle.Verdict != Held || stillSplit) && ctx.Err() != nil && known {
		return false
	}
	b.last = obstacle
	return true
}

// linger waits briefly for the last withdrawal of a call that fails. The process may exit next, and
// must leave nothing in others' way.
func (b *bidder) linger() {
	if b.withdrawal != nil {
		b.withdrawal.Linger()
	}
}
