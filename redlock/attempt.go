package redlock

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/quorate/quorate/clock"
	"github.com/quorate/quorate/internal/fleet"
	"github.com/quorate/quorate/internal/master"
	"github.com/quorate/quorate/quorum"
)

// handOverWindow is how long after its grant a hold may pass between local
// waiters. It has a block of one token per microsecond, so that no token gets
// ahead of cluster time by more than this.
const handOverWindow = 2 * time.Millisecond

// attempt is one try at a majority, with a vote of its own. If it fails and still
// returns a hold, that hold must be given back.
func (w *contender) attempt(ctx context.Context) (*hold, *failure) {
	return w.bid(ctx, func(h *hold) *fleet.Round {
		var ticket *master.Ticket
		if w.queueing {
			ticket = w.ticketToStore(w.line)
		} else if w.line != nil {
			ranked := *w.ticket
			ranked.Life, ticket = 0, &ranked
		}
		mark := h.claim.Vote.Token
		if w.kind == master.Exclusive && w.atLeast == 0 && w.line != nil && w.line.Crowded() {
			mark += handOverWindow.Microseconds()
		}
		h.lastToken = mark
		return w.vote(ctx, h.claim.Acquire(mark, ticket), w.client.fleet.All())
	})
}

// bid asks for a new vote in the round that ask runs, and settles its token.
func (w *contender) bid(ctx context.Context, ask func(*hold) *fleet.Round) (*hold, *failure) {
	c := w.client
	if c.calls.Load() > maxRounds {
		if !c.admitRound(ctx) {
			return nil, &failure{verdict: ErrNoQuorum, name: w.name, detail: "the masters are behind with this client's calls"}
		}
		defer func() { <-c.rounds }()
	}

	start, proposal, err := w.propose(ctx)
	if err != nil {
		return nil, err
	}
	h := w.newHold()
	h.claim.Vote.Token = proposal
	round := ask(h)
	if round.Outcome() != quorum.Won {
		return h, w.refusal(round)
	}

	// The proposal is the token if it is above the marks of a majority. If not, the
	// token goes above them, and that must stand on a majority whose marks were seen.
	if highest := highestMark(round); highest >= proposal {
		h.claim.Vote.Token = highest + 1 // with no block beyond the one reserved already
		if raised := w.vote(ctx, h.claim.Raise(), round.Tally().Yes); raised.Outcome() != quorum.Won {
			return h, roundFailure(w.name, raised)
		}
	}
	// Only a winner takes the name for longer than its TTL.
	if w.atLeast > w.ttl {
		if kept := w.vote(ctx, h.claim.Renew(w.atLeast), c.fleet.All()); kept.Outcome() != quorum.Won {
			return h, roundFailure(w.name, kept)
		}
	}
	if err := c.badList(w.name); err != nil {
		return h, err
	}

	h.asked, h.granted = c.drift.ValidUntil(start, w.ttl), time.Now()
	h.extend(round, start)
	if clock.Passed(h.granted, h.valid) {
		return h, &failure{verdict: ErrNoQuorum, name: w.name, detail: "the votes came too late for the TTL"}
	}
	return h, nil
}

func (w *contender) vote(ctx context.Context, op master.Op, whom quorum.Set) *fleet.Round {
	return w.client.fleet.Vote(ctx, op, whom, min(*w.client.roundTimeout, w.ttl))
}

func (c *Client) admitRound(ctx context.Context) bool {
	select {
	case c.rounds <- struct{}{}:
		return true
	default:
	}
	select {
	case c.rounds <- struct{}{}:
		return true
	case <-time.After(*c.roundTimeout):
	case <-ctx.Done():
	case <-c.life.Done():
	}
	return false
}

// propose returns the instant at which a round starts, and cluster time then.
func (w *contender) propose(ctx context.Context) (start time.Time, token int64, err *failure) {
	c := w.client
	start = time.Now()
	token, known := c.fleet.Time(w.shard, start)
	if !known {
		contact := c.fleet.Contact(ctx, w.shard)
		start = time.Now()
		if token, known = c.fleet.Time(w.shard, start); !known {
			return start, 0, roundFailure(w.name, contact)
		}
	}
	if !w.ttlGiven { // the masters may only now have been heard
		w.ttl = c.defaultTTL()
	}
	if w.ticket == nil {
		w.makeTicket(token - start.Sub(w.began).Microseconds())
	}
	return start, token, c.badList(w.name)
}

func (c *Client) badList(name string) *failure {
	if err := c.fleet.BadList(); err != nil {
		return &failure{verdict: ErrConfig, name: name, detail: err.Error(), cause: err}
	}
	return nil
}

func highestMark(round *fleet.Round) (highest int64) {
	for _, ballot := range round.Ballots() {
		if ballot.Vote == quorum.Yes {
			highest = max(highest, ballot.Value.Mark)
		}
	}
	return highest
}

// refusal returns the verdict on an acquire that was not won.
func (w *contender) refusal(round *fleet.Round) *failure {
	if err := w.client.badList(w.name); err != nil {
		return err
	}
	if round.Outcome() == quorum.Refused {
		return &failure{verdict: ErrHeld, name: w.name, round: round}
	}
	err := roundFailure(w.name, round)
	if limit, ok := errors.AsType[*master.LimitError](round.Causes()); ok {
		err.detail = fmt.Sprintf("asked for with %d permits, while it is in use with %d", w.limit, limit.InUse)
	}
	return err
}
