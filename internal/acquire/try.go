package acquire

import (
	"context"

	"github.com/quorate/quorate/internal/server"
)

// maxTieBreakers bounds the tries that have a ticket. One is enough to end a split, and
// a thousand would make every request on the name slow.
const maxTieBreakers = 32

// try takes the names if they are free, and leaves the outcome in the call. It waits for no holder.
// It asks again if it has just started or ended a quarantine, if a semaphore has another free seat, or
// while expired readers are being removed. It also does if simultaneous tries have split the votes: each
// then takes a ticket, and since all masters order tickets alike, the earliest wins.
//
// Final is false for the first try of a reader or permit that will go on to wait.
func (b *bidder) try(ctx context.Context, final bool) {
	defer b.closeInbox()
	f, breaksTie, advanced := b.call.Fleet, false, false
	defer func() {
		if breaksTie {
			<-b.tieBreakers
		}
	}()
	for use := withoutTicket; !b.interrupted(ctx); {
		tried, failure := b.attempt(ctx, use)
		if failure == nil {
			b.call.outcome.Grant = b.grant(tried)
			return
		}
		b.note(ctx, failure, b.last != nil && failure.Verdict != Misconfigured)
		use = withoutTicket
		if failure.Verdict != Held {
			b.withdraw(tried.claim)
			if failure.Verdict == Misconfigured || advanced || !failure.quarantineDue() || b.interrupted(ctx) {
				break
			}
			f.AdvanceQuarantines(ctx, b.call.Shard)
			advanced = true
			continue
		}

		next := b.split.judge(tried.round, f.Majority(), b.terms.Limit, b.seat)
		if final {
			failure.undecided = !next.settled
		}
		if b.interrupted(ctx) || !b.split.worthTrying(next, b.RoundTimeout) {
			b.withdraw(tried.claim)
			break
		}
		// A try that has a free seat to go to needs no place in the order.
		if next.seat < 0 && !breaksTie {
			breaksTie = server.Signal(b.tieBreakers)
		}
		if next.seat < 0 && breaksTie {
			use = storingTicket
			b.keepPlace(tried.claim)
		} else {
			b.withdraw(tried.claim)
		}
		b.planNextAsk(tried.round, next, true)
		b.awaitVacancy(ctx, tried.round, nil)
		advanced = false
	}
	b.withdraw(nil)
	b.call.outcome.Failure = b.last.final()
}
