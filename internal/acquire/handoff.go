package acquire

import (
	"time"

	"github.com/quorate/quorate/clock"
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/safety"
)

// A waiter's ticket may offer its vote, and the release before its turn then grants that
// at once. It saves a round trip. With any doubt the waiter just asks again for the same
// vote, and finds it there.

// mayOffer leaves out the holds that are not renewed by themselves, or need a second round.
func (b *bidder) mayOffer() bool {
	return b.terms.Kind == ledger.Exclusive && len(b.call.Keys) == 1 && !b.terms.Manual && b.terms.AtLeast == 0
}

// offerWindow returns for how long after its acquire an offer may be taken up. The win is then
// prompt, and leaves most of its validity for the first renewal.
func (b *bidder) offerWindow() time.Duration { return min(b.terms.TTL/3, safety.PromptWin) }

// keepOffer keeps the place of a refused bid. It keeps the claim too, if that is on offer and
// blocks nobody.
func (b *bidder) keepOffer(refused bid) {
	b.stored, b.offered = true, refused.claim
	// A vote that was revoked after a hand-off can never be granted again.
	if !refused.claim.Offers || refused.claim.Granted() || refused.round.With(ledger.Tombstoned) != 0 {
		b.keepPlace(nil)
	}
}

// takeHandOff reports whether the messages that have come since a bid was refused have won it.
func (b *bidder) takeHandOff(refused bid) (won bid, handed bool) {
	if b.offered == nil {
		return bid{}, false
	}
	// The clock is read last, so that a pause lets no later hand-off in.
	f, vote := b.call.Fleet, &refused.claim.Vote
	handOffs := b.inbox.HandOffs(len(f.Masters()))
	if !clock.Passed(time.Now(), refused.start.Add(b.offerWindow())) {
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
