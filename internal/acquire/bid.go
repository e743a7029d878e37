package acquire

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

// maxRounds bounds the acquires that start while there are more calls than this.
// More would only lengthen the masters' queues, until every round timed out.
const maxRounds = 1024

// bid is a vote that has been asked for.
type bid struct {
	claim       *ledger.Claim // nil if it never was; else it is granted, or given back
	round       *fleet.Round
	start       time.Time // no master was asked before this
	clusterTime int64     // at start
	above       int64     // the client's highest token by then
	mark        int64     // to which the round has raised the token marks
	handed      bool      // it was won by a hand-off
	life        hold.Hold // once it has won
}

func (v *bid) clusterTimeAt(t time.Time) int64 { return v.clusterTime + t.Sub(v.start).Microseconds() }

// attempt is one try at a majority.
func (b *bidder) attempt(ctx context.Context, use ticketUse) (bid, *Failure) {
	f := b.call.Fleet
	v, failure := b.bid(ctx, func(claim *ledger.Claim, clusterTime int64) (*fleet.Round, int64) {
		// Hand-over has a block of one token per microsecond, so that no token gets
		// ahead of cluster time by more than its window.
		mark := claim.Vote.Token
		if b.terms.Kind == ledger.Exclusive && b.terms.AtLeast == 0 && b.standing.followed {
			mark = max(mark, clusterTime+hold.HandOverWindow.Microseconds())
		}
		claim.Offers = use == offeringTicket && b.mayOffer()
		acquire := claim.Acquire(mark, b.ticketFor(use))
		if b.split.needsAllAnswers() {
			return f.AskPatiently(ctx, acquire, b.roundTimeout()), mark
		}
		return b.put(ctx, acquire, f.All()), mark
	})
	if failure != nil {
		return v, failure
	}
	// Only a winner takes the name for longer than its TTL.
	if b.terms.AtLeast > b.terms.TTL {
		kept := b.put(ctx, v.claim.Renew(b.terms.AtLeast), f.All())
		if kept.Outcome() != quorum.Won {
			return v, RoundFailure(kept)
		}
	}
	return b.confirm(v)
}

// bid asks for a vote in the round that first runs, and settles its token.
func (b *bidder) bid(ctx context.Context, first func(_ *ledger.Claim, clusterTime int64) (_ *fleet.Round, mark int64)) (bid, *Failure) {
	if b.calls.Load() > maxRounds {
		admitted := b.admitRound(ctx)
		if !admitted {
			return bid{}, &Failure{Verdict: NoQuorum, Detail: "the masters are behind with this client's calls"}
		}
		defer func() { <-b.rounds }()
	}

	start, clusterTime, failure := b.startRound(ctx)
	if failure != nil {
		return bid{}, failure
	}
	v := bid{start: start, clusterTime: clusterTime, above: b.call.Fleet.LastToken()}
	proposal := safety.Proposal(clusterTime, v.above)
	v.claim = b.nextClaim(proposal)
	v.claim.Vote.Date(clusterTime)
	v.round, v.mark = first(v.claim, clusterTime)
	if v.round.Outcome() != quorum.Won {
		return v, b.refusal(v.round)
	}
	won := time.Now()

	// The proposal is the token if it is above the marks of a majority. If not, the
	// token goes above them, and that must stand on a majority whose marks were seen.
	highest := v.round.HighestMark()
	if highest >= proposal {
		v.claim.Vote.Token = highest + 1 // with no block beyond the one reserved already
		v.claim.Vote.Date(clusterTime)
	}
	// During a slow win, a master may have forgotten its vote, and a holder reclaimed it.
	prompt := !clock.Passed(won, start.Add(safety.PromptWin-v.round.Skipped())) && v.round.NamedLately(won)
	if highest < proposal && prompt {
		return v, nil
	}
	raised := b.put(ctx, v.claim.Raise(), v.round.Tally().Yes)
	if raised.Outcome() != quorum.Won || !raised.NamedLately(won) {
		return v, RoundFailure(raised)
	}
	return v, nil
}

// confirm makes the last checks of a bid that has its majority and its token.
func (b *bidder) confirm(v bid) (bid, *Failure) {
	if failure := BadList(b.call.Fleet); failure != nil {
		return v, failure
	}
	if invariant.Checked {
		v.assertWon()
	}
	grant := GrantOf(v.round, v.start, b.terms.TTL)
	if v.handed && grant.TTL > ledger.HandOffLife {
		grant.Until, _ = v.round.ValidUntil(v.start, ledger.HandOffLife)
		grant.HandedOff = true
	}
	var inTime bool
	v.life, inTime = hold.New(b.terms.Terms, b.Drift, grant, v.mark-v.claim.Vote.Token, time.Now())
	if !inTime {
		return v, &Failure{Verdict: NoQuorum, Detail: "the votes came too late for the TTL"}
	}
	return v, nil
}

// assertWon checks a bid that is about to give a lease.
func (v *bid) assertWon() {
	token := v.claim.Vote.Token
	invariant.Assert(token > v.round.HighestMark(), "a token is above the marks of the masters that voted for it")
	invariant.Assert(token > v.above, "a token is above all that the client had before")
}

// nextClaim goes on with the one that is on offer, if any, as a release may have granted it.
func (b *bidder) nextClaim(token int64) *ledger.Claim {
	t := &b.terms
	if claim := b.offered; claim != nil {
		b.offered, claim.Vote.Token, claim.Vote.TTL = nil, token, t.TTL
		return claim
	}
	vote := ledger.Vote{ID: b.IDs.Next(), Kind: t.Kind, Seat: b.seat, Limit: t.Limit, TTL: t.TTL, Token: token, Label: t.Label}
	if t.BestEffort {
		vote.ID = vote.ID.ForBestEffort()
	}
	return &ledger.Claim{Layout: b.call.Fleet.Layout(), Keys: b.call.Keys, Vote: vote}
}

// put puts a request to some masters, and waits for their verdict.
func (b *bidder) put(ctx context.Context, request ledger.Request, whom quorum.Set) *fleet.Round {
	return b.call.Fleet.Ask(ctx, request, whom, b.roundTimeout())
}

func (b *bidder) roundTimeout() time.Duration { return min(b.RoundTimeout, b.terms.TTL) }

func (b *bidder) admitRound(ctx context.Context) bool {
	select {
	case b.rounds <- struct{}{}:
		return true
	case <-time.After(b.RoundTimeout):
	case <-ctx.Done():
	case <-b.call.Life.Done():
	}
	return false
}

// startRound returns the instant at which a round starts, and cluster time then.
func (b *bidder) startRound(ctx context.Context) (start time.Time, clusterTime int64, _ *Failure) {
	f, shard := b.call.Fleet, b.call.Shard
	start = time.Now()
	clusterTime, known := f.Time(shard, start)
	if !known {
		contact := f.Contact(ctx, shard)
		start = time.Now()
		clusterTime, known = f.Time(shard, start)
		if !known {
			return start, 0, RoundFailure(contact)
		}
	}
	if !b.terms.TTLGiven { // the masters may only now have been heard
		b.terms.TTL = b.DefaultTTL()
	}
	b.refreshTicket(start, clusterTime)
	return start, clusterTime, BadList(f)
}

// refusal returns the verdict on an acquire that was not won.
func (b *bidder) refusal(round *fleet.Round) *Failure {
	f := b.call.Fleet
	if failure := BadList(f); failure != nil {
		return failure
	}
	if round.Outcome() == quorum.Refused {
		// A call that has met a holder has waited for one, even if it ends just as the name changes hands.
		rival := strongestRival(round)
		b.metHolder = b.metHolder || rival.masters >= f.Majority()
		return &Failure{Verdict: Held, Round: round, undecided: !b.metHolder && !rival.mayHaveWon(round)}
	}
	return RoundFailure(round)
}
