package acquire

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/quorate/quorate/internal/fleet"
	"github.com/quorate/quorate/internal/ledger"
)

const (
	// A waiter that cannot count on being woken asks again after this long.
	shortestPoll, longestPoll = 100 * time.Millisecond, 250 * time.Millisecond
	// firstGrace is how long a waiter that a minority has woken waits for the rest; see
	// enoughHaveWoken.
	firstGrace = 2 * time.Millisecond
)

// planNextAsk decides when to ask again after a refused round. A waiter expects to be woken, and sets
// a long pause. A try waits for no holder, so it pauses only for rivals to give split votes back.
func (b *bidder) planNextAsk(refused *fleet.Round, next prospect, isTry bool) {
	if b.inbox == nil {
		b.inbox = b.Inboxes.Open(b.ticket.ID, b.inboxSince)
	}
	var pause time.Duration
	switch {
	case next.clearing: // each round removes some expired readers
	case refused.With(ledger.Tombstoned) != 0: // its vote was revoked, and the next round asks for another
	case next.seat >= 0:
		b.seat, pause = next.seat, b.split.backoff()
	case isTry:
		pause = b.split.backoff()
	default:
		b.call.Fleet.Listen(b.call.Shard)
		pause = b.pauseInQueue(refused, next)
	}
	b.askAt, b.graced = time.Now().Add(pause), false
}

// pauseInQueue returns how long a waiter may leave it to the masters to wake it.
func (b *bidder) pauseInQueue(refused *fleet.Round, next prospect) time.Duration {
	offerLife := b.offerLife()
	pause := min(Jitter(), offerLife)
	// A release wakes the next waiter, but an expiry sends no message. So a waiter that is behind a
	// holder, and is subscribed, asks when that holder would expire. It also asks after 70 to 90% of
	// the offer's life, so that its ticket and its offer never lapse. Any other waiter has to poll:
	// it has no subscription, or what is in its way is another waiter or another library's lock.
	if left, held := holderLeft(refused); held && next.settled && b.call.Fleet.Listening() {
		pause = min(offerLife*7/10+rand.N(offerLife/5+1), left+time.Millisecond)
	}
	// A ticket has a short life when its call is about to be late. The waiter then asks as it expires,
	// to store it again for whichever call has the turn by then.
	return min(pause, b.ticket.Life)
}

// holderLeft returns when the first of the votes that refused a round expires. It reports false
// if any master refused for another reason, such as another library's lock.
func holderLeft(refused *fleet.Round) (left time.Duration, held bool) {
	for _, ballot := range refused.Ballots() {
		if ballot.Reply.Status != ledger.Blocked {
			continue
		}
		holder, found := ballot.Reply.Holder()
		if !found {
			return 0, false
		}
		if !held || holder.Left < left {
			left, held = holder.Left, true
		}
	}
	return left, held
}

// awaitVacancy waits until a majority may be ready to grant the lock. It reports false, and may
// be called again, if a signal on the other channel has come first.
func (b *bidder) awaitVacancy(ctx context.Context, refused *fleet.Round, other <-chan struct{}) (over bool) {
	timer := time.NewTimer(time.Until(b.askAt))
	defer timer.Stop()
	for !over {
		select {
		case <-b.inbox.Woken():
			over = b.enoughHaveWoken(refused)
			timer.Reset(time.Until(b.askAt))
		case <-other:
			return false
		case <-timer.C:
			over = true
		case <-ctx.Done():
			over = true
		}
	}
	b.woken = b.inbox.Masters() != 0
	if freed := b.inbox.Reset(); freed >= 0 && freed < b.terms.Limit {
		b.seat = freed
	}
	return true
}

// enoughHaveWoken is called at each wake-up, and reports whether it is time to ask.
//
// A release reaches the masters at different moments. A waiter that asked at the first wake-up would
// be refused by the others, so it waits until a majority has woken it or had granted its vote. But the
// other messages may be lost. So the first one cuts the pause to a short time, the grace.
func (b *bidder) enoughHaveWoken(refused *fleet.Round) bool {
	woken := b.inbox.Masters()
	enough := (woken | refused.Tally().Yes).Len() >= b.call.Fleet.Majority()
	switch {
	case enough && b.graced:
		b.grace /= 2
	case !enough && !b.graced && woken != 0:
		// The grace doubles each time, and halves when a majority follows within it. Otherwise a
		// minority on which the name is free would keep the waiter asking in vain.
		b.grace, b.graced = min(max(firstGrace, 2*b.grace), longestPoll), true
		if end := time.Now().Add(b.grace); end.Before(b.askAt) {
			b.askAt = end
		}
	}
	return enough
}

func (b *bidder) closeInbox() {
	if b.inbox != nil {
		b.Inboxes.Close(b.ticket.ID)
	}
}

// Jitter returns a pause for whoever has to ask again, with no way to be told when.
func Jitter() time.Duration { return shortestPoll + rand.N(longestPoll-shortestPoll) }

// RetryPause returns how long to wait after a round without a quorum.
func RetryPause(round *fleet.Round) time.Duration {
	if round != nil {
		if left, found := round.QuarantineLeft(); found {
			return min(Jitter(), left+5*time.Millisecond)
		}
	}
	return Jitter()
}
