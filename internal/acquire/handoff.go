package acquire

import (
	"time"

	"github.com/quorate/quorate/clock"
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/safety"
)

// If a release only woke the next waiter, the name would stay free while that one asked for it. So
// a ticket may carry the vote that its waiter wants, which is called an offer. The release then
// grants that vote at once, and tells the waiter by a message. This is a hand-off.
//
// The waiter counts those messages as late answers to its refused acquire. If anything is in doubt,
// it asks again for the same vote, and finds it there.

// mayOffer reports whether the ticket may offer its vote. A vote that is handed off stands only
// briefly, so the hold must be renewed automatically. HoldAtLeast is left out because it may need a
// second round.
func (b *bidder) mayOffer() bool {
	return b.terms.Kind == ledger.Exclusive && len(b.call.Keys) == 1 && !b.terms.Manual && b.terms.AtLeast == 0
}

// offerLife returns for how long after its acquire a hand-off counts. A hand-off is a late answer to
// that acquire, and no second round confirms it. So it must be a prompt win, for the reason that
// bidder.bid gives. It must also leave most of the validity for the first renewal.
func (b *bidder) offerLife() time.Duration { return min(b.terms.TTL/3, safety.PromptWin) }

// keepOffer is called after a refusal, and keeps the bid's claim for a hand-off if it can. If a
// minority has granted the vote, it is given back instead: it would keep an earlier waiter from those
// masters. The ticket stays in either case.
func (b *bidder) keepOffer(refused bid) {
	b.stored, b.offered = true, refused.claim
	// A vote that was revoked after a hand-off can never be granted again.
	if !refused.claim.Offers || refused.claim.Granted() || refused.round.With(ledger.Tombstoned) != 0 {
		b.keepPlace(nil)
	}
}

// takeHandOff reports whether a majority has handed the name off to a bid since it was refused.
func (b *bidder) takeHandOff(refused bid) (won bid, handed bool) {
	if b.offered == nil {
		return bid{}, false
	}
	// The messages are read before the clock. In the other order, the process could be paused after
	// the check, and then count a hand-off that was made after the offer had lapsed.
	f, vote := b.call.Fleet, &refused.claim.Vote
	handOffs := b.inbox.HandOffs(len(f.Masters()))
	if !clock.Passed(time.Now(), refused.start.Add(b.offerLife())) {
		round, token := f.HandedOff(refused.round, handOffs, vote, refused.start)
		// The releaser chose the token, and knows nothing of this client's earlier ones.
		if round != nil && token > refused.above {
			won = refused
			won.round, won.handed, won.mark = round, true, token+refused.mark-vote.Token
			vote.Token = token
			vote.Date(won.clusterTimeAt(time.Now()))
			if won, failure := b.confirm(won); failure == nil {
				b.offered = nil
				return won, true
			}
		}
	}
	if refused.claim.Granted() { // by a slow master, since the round ended
		b.keepPlace(nil)
	}
	return bid{}, false
}
