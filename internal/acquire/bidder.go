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
	call  *Call
	terms Terms // the call's, as far as the masters allow its default TTL
	seat  int   // of a semaphore, for the next attempt

	standing standing
	ticket   *ledger.Ticket // made at first need
	stored   bool           // a master may have the ticket, so a change of rank must move it there
	// offered is the claim of the last attempt, while its ticket offers it, or it is yet to be given back.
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
	b := bidder{Engine: e, standing: standing{rankedAt: call.Began}, inboxSince: e.Inboxes.Position()}
	b.bidFor(call)
	return b
}

// bidFor takes up a call with terms of its own.
func (b *bidder) bidFor(call *Call) {
	b.call, b.terms, b.seat, b.split = call, call.Terms, 0, splitWatch{}
	if call.Kind == ledger.Permit {
		b.seat = int(b.seats.Add(1) % uint32(call.Limit))
	}
}

// note makes what an attempt ran into the bidder's last failure, and reports whether it has done so.
// Known says that an earlier obstacle is on record, which a round that was cut short may not replace.
func (b *bidder) note(ctx context.Context, obstacle *Failure, known bool) bool {
	// A round that was cut short says less than the one before it. After a split, the masters
	// that it did not hear would make any rival look like a possible holder.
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
