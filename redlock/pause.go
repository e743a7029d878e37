package redlock

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/quorate/quorate/internal/fleet"
	"github.com/quorate/quorate/internal/ledger"
)

const (
	// A waiter tries again after this long even if nothing woke it: expiry, a lost
	// message, a denied channel and other libraries' releases publish nothing.
	shortestPoll, longestPoll = 100 * time.Millisecond, 250 * time.Millisecond
	// firstGrace is how long a waiter whom a minority woke waits for the rest.
	firstGrace = 2 * time.Millisecond
)

// awaitVacancy waits until a majority may be ready to grant the lock. A try waits only
// for split votes to be given back.
func (w *contender) awaitVacancy(ctx context.Context, lost *fleet.Round, next prospect, isTry bool) {
	c := w.client
	if w.inbox == nil {
		w.inbox = c.inboxes.Open(w.ticket.ID, w.inboxSince)
	}
	pause := min(jitter(), w.ticket.Life/3)
	if next.seat >= 0 {
		w.seat = next.seat
	}
	if next.seat >= 0 || isTry {
		pause = min(pause, w.split.backoff())
	} else {
		w.fleet.Listen(w.shard)
	}
	// The masters must learn at once that the ticket has to lead.
	var joined <-chan struct{}
	if w.line != nil && w.kind != ledger.Exclusive && w.stored != storedLeading {
		joined = w.line.Joined()
	}
	if pause == 0 || next.clearing || joined != nil && w.mustLead(w.line) {
		return
	}

	timer := time.NewTimer(pause)
	defer timer.Stop()
	for end, graced, over := time.Now().Add(pause), false, false; !over; {
		select {
		case <-w.inbox.Woken():
			// Asking before the release has reached a majority would split the votes.
			woken := w.inbox.Masters()
			over = (woken | lost.Tally().Yes).Len() >= w.fleet.Majority()
			if over && graced {
				w.grace /= 2
			} else if !over && !graced && woken != 0 {
				// It doubles, or a minority with room would keep waking the waiter in vain.
				w.grace, graced = min(max(firstGrace, 2*w.grace), longestPoll), true
				timer.Reset(min(w.grace, time.Until(end)))
			}
		case <-joined:
			over = w.mustLead(w.line)
		case <-timer.C:
			over = true
		case <-ctx.Done():
			over = true
		case <-c.life.Done():
			over = true
		}
	}
	freed := w.inbox.Reset()
	if freed >= 0 && freed < w.limit {
		w.seat = freed
	}
}

func (w *contender) closeInbox() {
	if w.inbox != nil {
		w.client.inboxes.Close(w.ticket.ID)
		w.inbox = nil
	}
}

// sleep waits for d, or until ctx ends or the client closes.
func (c *Client) sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	case <-c.life.Done():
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
