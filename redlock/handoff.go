package redlock

import (
	"context"
	"time"

	"github.com/quorate/quorate/clock"
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/safety"
)

// A waiter's ticket may offer its vote, and the release before its turn then grants that
// at once. It saves a round trip. With any doubt the waiter just asks again for the same
// vote, and finds it there.

// mayOffer leaves out the holds that are not renewed by themselves, or need a second round.
func (w *contender) mayOffer() bool {
	return w.kind == ledger.Exclusive && len(w.keys) == 1 && !w.isTry && !w.Manual && w.AtLeast == 0
}

// awaitRelease keeps the place of a refused bid, and waits. It reports whether a hand-off
// has won that bid.
func (w *contender) awaitRelease(ctx context.Context, b bid) (won bid, handed bool) {
	f := w.fleet
	w.stored, w.offered = max(w.stored, storedPlain), b.claim
	w.giveBackStray()
	w.awaitVacancy(ctx, b.round, w.split.judge(b.round, f.Majority(), w.limit, w.seat), false)

	// The win is prompt, and leaves most of its validity for the first renewal. The clock is
	// read last, so that a pause lets no later hand-off in.
	handOffs := w.inbox.HandOffs(len(f.Masters()))
	if w.offered != nil && !clock.Passed(time.Now(), b.start.Add(min(w.TTL/3, safety.PromptWin))) {
		proposal := b.claim.Vote.Token
		round, token := f.HandedOff(b.round, handOffs, &b.claim.Vote, b.start)
		// The releaser chose the token, and knows nothing of this client's earlier ones.
		if round != nil && token > b.above {
			b.round, b.handed, b.claim.Vote.Token, b.mark = round, true, token, token+b.mark-proposal
			b.claim.Vote.Date(b.clusterTimeAt(time.Now()))
			won, err := w.confirm(b)
			if err == nil {
				w.offered = nil
				return won, true
			}
		}
	}
	w.giveBackStray() // a slow master may have granted it since
	return bid{}, false
}

// giveBackStray keeps a refused claim only if it is on offer, and blocks nobody.
func (w *contender) giveBackStray() {
	if claim := w.offered; claim != nil && (!claim.Offers || claim.Granted()) {
		w.offered = nil
		w.keepPlace(claim)
	}
}

// ensureWholeTTL renews a lease that has only the short validity of a hand-off.
func (l *Lease) ensureWholeTTL() {
	var short bool
	l.hold.look(func(time.Time) { short = l.hold.life.HandedOff() })
	if short {
		l.extend(context.Background()) // if it fails, the short validity stands
	}
}
