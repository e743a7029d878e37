package redlock

import (
	"context"
	"time"

	"github.com/quorate/quorate/clock"
	"github.com/quorate/quorate/internal/fleet"
	"github.com/quorate/quorate/internal/hold"
	"github.com/quorate/quorate/internal/invariant"
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/safety"
	"github.com/quorate/quorate/quorum"
)

// bid is a vote that has been asked for.
type bid struct {
	claim       *ledger.Claim // nil if it never was; else it is begun, or given back
	round       *fleet.Round
	start       time.Time // no master was asked before this
	clusterTime int64     // at start
	above       int64     // the client's highest token by then
	mark        int64     // to which the round has raised the token marks
	handed      bool      // it was won by a hand-off
	life        hold.Hold // once it has won
}

func (b *bid) clusterTimeAt(t time.Time) int64 { return b.clusterTime + t.Sub(b.start).Microseconds() }

// attempt is one try at a majority, with a vote of its own.
func (w *contender) attempt(ctx context.Context, use ticketUse) (bid, *failure) {
	b, err := w.bid(ctx, func(claim *ledger.Claim, clusterTime int64) (*fleet.Round, int64) {
		// Hand-over has a block of one token per microsecond, so that no token gets
		// ahead of cluster time by more than its window.
		mark := claim.Vote.Token
		if waiting, _ := w.line.Waiting(); w.kind == ledger.Exclusive && w.AtLeast == 0 && waiting > 0 {
			mark = max(mark, clusterTime+hold.HandOverWindow.Microseconds())
		}
		claim.Offers = use == storingTicket && w.mayOffer()
		acquire := claim.Acquire(mark, w.ticketFor(use))
		if w.split.needsAllAnswers() {
			return w.fleet.AskPatiently(ctx, acquire, w.roundTimeout()), mark
		}
		return w.ask(ctx, acquire, w.fleet.All()), mark
	})
	if err != nil {
		return b, err
	}
	// Only a winner takes the name for longer than its TTL.
	if w.AtLeast > w.TTL {
		kept := w.ask(ctx, b.claim.Renew(w.AtLeast), w.fleet.All())
		if kept.Outcome() != quorum.Won {
			return b, roundFailure(w.name, kept)
		}
	}
	return w.confirm(b)
}

// bid asks for a new vote in the round that first runs, and settles its token.
func (w *contender) bid(ctx context.Context, first func(_ *ledger.Claim, clusterTime int64) (_ *fleet.Round, mark int64)) (bid, *failure) {
	c := w.client
	if c.calls.Load() > maxRounds {
		admitted := c.admitRound(ctx)
		if !admitted {
			return bid{}, &failure{verdict: ErrNoQuorum, name: w.name, detail: "the masters are behind with this client's calls"}
		}
		defer func() { <-c.rounds }()
	}

	start, clusterTime, err := w.startRound(ctx)
	if err != nil {
		return bid{}, err
	}
	b := bid{start: start, clusterTime: clusterTime, above: w.fleet.LastToken()}
	proposal := safety.Proposal(clusterTime, b.above)
	b.claim = w.newClaim(proposal)
	b.claim.Vote.Date(clusterTime)
	b.round, b.mark = first(b.claim, clusterTime)
	if b.round.Outcome() != quorum.Won {
		return b, w.refusal(b.round)
	}
	won := time.Now()

	// The proposal is the token if it is above the marks of a majority. If not, the
	// token goes above them, and that must stand on a majority whose marks were seen.
	highest := b.round.HighestMark()
	if highest >= proposal {
		b.claim.Vote.Token = highest + 1 // with no block beyond the one reserved already
		b.claim.Vote.Date(clusterTime)
	}
	// During a slow win, a master may have forgotten its vote, and a holder reclaimed it.
	prompt := !clock.Passed(won, start.Add(safety.PromptWin-b.round.Skipped())) && b.round.NamedLately(won)
	if highest < proposal && prompt {
		return b, nil
	}
	raised := w.ask(ctx, b.claim.Raise(), b.round.Tally().Yes)
	if raised.Outcome() != quorum.Won || !raised.NamedLately(won) {
		return b, roundFailure(w.name, raised)
	}
	return b, nil
}

// confirm makes the last checks of a bid that has its majority and its token.
func (w *contender) confirm(b bid) (bid, *failure) {
	if err := badList(w.fleet, w.name); err != nil {
		return b, err
	}
	if invariant.Checked {
		b.assertWon()
	}
	grant := grantOf(b.round, b.start, w.TTL)
	if b.handed && grant.TTL > ledger.HandOffLife {
		grant.Until, _ = b.round.ValidUntil(b.start, ledger.HandOffLife)
		grant.HandedOff = true
	}
	var inTime bool
	b.life, inTime = hold.New(w.Terms, w.client.drift, grant, b.mark-b.claim.Vote.Token, time.Now())
	if !inTime {
		return b, &failure{verdict: ErrNoQuorum, name: w.name, detail: "the votes came too late for the TTL"}
	}
	return b, nil
}

// newClaim goes on with the one that is on offer, if any, as a release may have granted it.
func (w *contender) newClaim(token int64) *ledger.Claim {
	if claim := w.offered; claim != nil {
		w.offered, claim.Vote.Token, claim.Vote.TTL = nil, token, w.TTL
		return claim
	}
	vote := ledger.Vote{ID: w.client.ids.Next(), Kind: w.kind, Seat: w.seat, Limit: w.limit, TTL: w.TTL, Token: token, Label: w.label}
	if w.bestEffort {
		vote.ID = vote.ID.ForBestEffort()
	}
	return &ledger.Claim{Layout: w.fleet.Layout(), Keys: w.keys, Vote: vote}
}

func (w *contender) ask(ctx context.Context, request ledger.Request, whom quorum.Set) *fleet.Round {
	return w.fleet.Ask(ctx, request, whom, w.roundTimeout())
}

func (w *contender) roundTimeout() time.Duration { return min(*w.client.roundTimeout, w.TTL) }

func (c *Client) admitRound(ctx context.Context) bool {
	select {
	case c.rounds <- struct{}{}:
		return true
	case <-time.After(*c.roundTimeout):
	case <-ctx.Done():
	case <-c.life.Done():
	}
	return false
}

// startRound returns the instant at which a round starts, and cluster time then.
func (w *contender) startRound(ctx context.Context) (start time.Time, clusterTime int64, err *failure) {
	c := w.client
	start = time.Now()
	clusterTime, known := w.fleet.Time(w.shard, start)
	if !known {
		contact := w.fleet.Contact(ctx, w.shard)
		start = time.Now()
		clusterTime, known = w.fleet.Time(w.shard, start)
		if !known {
			return start, 0, roundFailure(w.name, contact)
		}
	}
	if !w.ttlGiven { // the masters may only now have been heard
		w.TTL = c.defaultTTL()
	}
	if w.ticket == nil {
		w.ticket = w.newTicket(clusterTime - start.Sub(w.began).Microseconds())
	}
	return start, clusterTime, badList(w.fleet, w.name)
}

func badList(f *fleet.Fleet, name string) *failure {
	if err := f.BadList(); err != nil {
		return &failure{verdict: ErrConfig, name: name, detail: err.Error(), cause: err}
	}
	return nil
}

// refusal returns the verdict on an acquire that was not won.
func (w *contender) refusal(round *fleet.Round) *failure {
	if err := badList(w.fleet, w.name); err != nil {
		return err
	}
	if round.Outcome() == quorum.Refused {
		// A call that has met a holder has waited for one, even if it ends just as the name changes hands.
		rival := strongestRival(round)
		w.metHolder = w.metHolder || rival.masters >= w.fleet.Majority()
		return &failure{verdict: ErrHeld, name: w.name, round: round, undecided: !w.metHolder && !rival.mayHaveWon(round)}
	}
	return roundFailure(w.name, round)
}
