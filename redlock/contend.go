package redlock

import (
	"context"

	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/server"
)

// maxTieBreakers bounds the tries that have a ticket. One is enough to end a split, and
// a thousand would make every request on the name slow.
const maxTieBreakers = 32

// try waits for no holder. It goes on only while simultaneous tries have split the
// votes, and once after starting or ending a quarantine.
func (w *contender) try(ctx context.Context) (*Lease, *failure) {
	c := w.client
	w.prepare()
	defer w.closeInbox()
	breaksTie, advanced := false, false
	defer func() {
		if breaksTie {
			<-c.tieBreakers
		}
	}()
	for use := withoutTicket; !w.interrupted(ctx); {
		b, err := w.attempt(ctx, use)
		if err == nil {
			return w.begin(b)
		}
		w.note(ctx, err)
		use = withoutTicket
		if !err.is(ErrHeld) {
			w.withdraw(b.claim)
			if err.is(ErrConfig) {
				return nil, err
			}
			if advanced || !err.quarantineDue() || w.interrupted(ctx) {
				break
			}
			w.fleet.AdvanceQuarantines(ctx, w.shard)
			advanced = true
			continue
		}

		next := w.split.judge(err.round, w.fleet.Majority(), w.limit, w.seat)
		if w.isTry { // any other call goes on to wait, and is judged as a waiter
			err.undecided = !next.settled
		}
		if w.interrupted(ctx) || !w.split.worthTrying(next, *c.roundTimeout) {
			w.withdraw(b.claim)
			break
		}
		// A try that has a free seat to go to needs no place in the order.
		if next.seat < 0 && !breaksTie {
			breaksTie = server.Signal(c.tieBreakers)
		}
		if next.seat < 0 && breaksTie {
			use = storingTicket
			w.keepPlace(b.claim)
		} else {
			w.withdraw(b.claim)
		}
		w.awaitVacancy(ctx, err.round, next, true)
		advanced = false
	}
	w.withdraw(nil)
	return nil, w.obstacle()
}

// wait has the turn in its line, and asks the masters until it wins or must stop.
func (w *contender) wait(ctx context.Context) (*Lease, *failure) {
	c := w.client
	w.prepare()
	defer w.closeInbox()
	w.line.Report(false, nil)
	// Credentials or certificates that have worked during the wait are being rotated, if they are refused.
	served, advanced := w.waited && w.fleet.TTLCap() > 0 || w.last != nil && w.last.is(ErrHeld), false
	var failed *ledger.Claim // to give back as the wait ends
	defer func() { w.passTurn(failed) }()
	for use := storingTicket; !w.interrupted(ctx); {
		b, err := w.attempt(ctx, use)
		switch {
		case err == nil:
			w.reportRoom(b.round)
			return w.begin(b)
		case err.is(ErrConfig) && served && (CauseOf(err) == CauseAccess || CauseOf(err) == CauseTLS):
			err.verdict = ErrNoQuorum
		case err.is(ErrConfig): // the caller's own fault, and no news for those behind it
			failed = b.claim
			return nil, err
		}
		w.note(ctx, err)
		switch {
		case w.interrupted(ctx):
			failed = b.claim
		case err.is(ErrHeld):
			use, served, advanced = storingTicket, true, false
			won, handed := w.awaitRelease(ctx, b)
			if handed {
				return w.begin(won)
			}
		default:
			// A waiter that cannot win must not keep others behind it.
			use, advanced = rankingTicket, !advanced && err.quarantineDue()
			w.withdraw(b.claim)
			if advanced {
				w.fleet.AdvanceQuarantines(ctx, w.shard)
			} else {
				c.logWait(err)
				c.sleep(ctx, retryPause(err.round))
			}
		}
	}
	return nil, w.obstacle()
}

// prepare comes before a loop of attempts. It spreads a client's simultaneous calls over
// a semaphore's seats.
func (w *contender) prepare() {
	w.inboxSince = w.client.inboxes.Position()
	if w.kind == ledger.Permit && !w.seated {
		w.seat = int(w.client.seats.Add(1) % uint32(w.limit))
	}
}
