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

// maxRounds is how many bids may be in flight at once, when the client has more calls than that. More
// would only lengthen the masters' queues, until every round timed out.
const maxRounds = 1024

// bid is a vote that has been asked for, with what is needed to judge the answers.
type bid struct {
	// claim is nil if no master was asked. Otherwise it must become a Grant, or be given back.
	claim       *ledger.Claim
	round       *fleet.Round
	start       time.Time // no master was asked before this
	clusterTime int64     // at start
	above       int64     // the client's highest token by then
	mark        int64     // the highest token that the round has reserved on the masters
	handed      bool      // it was won by a hand-off
	life        hold.Hold // once it has won
}

func (v *bid) clusterTimeAt(t time.Time) int64 { return v.clusterTime + t.Sub(v.start).Microseconds() }

// attempt asks the masters once for the call's names. If it fails and the bid has a claim, some
// masters may have granted that, and the caller must give it back.
func (b *bidder) attempt(ctx context.Context, use ticketUse) (bid, *Failure) {
	f := b.call.Fleet
	v, failure := b.bid(ctx, func(claim *ledger.Claim, clusterTime int64) (*fleet.Round, int64) {
		// A hand-over gives a new token without asking the masters, so they must know of it
		// beforehand, or the next client's token could be lower. If calls wait behind this one, it
		// therefore reserves a block of tokens, by raising the masters' marks to the end of the block.
		// The block has one token for each microsecond of the window, so that tokens stay close to
		// cluster time.
		mark := claim.Vote.Token
		if b.terms.Kind == ledger.Exclusive && b.terms.AtLeast == 0 && b.priority.followed {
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
	// HoldAtLeast may be far longer than the TTL. If the acquire asked for all of it, a loser that
	// died before giving its votes back would block those masters for that long. So only a winner asks
	// for it, in a second round. That round counts no master that is in quarantine.
	if b.terms.AtLeast > b.terms.TTL {
		kept := b.put(ctx, v.claim.Renew(b.terms.AtLeast), f.All())
		if kept.Outcome() != quorum.Won {
			return v, RoundFailure(kept)
		}
	}
	return b.confirm(v)
}

// bid asks for a vote, and settles its token. The function first runs the opening round, which is an
// acquire or a swap. A second round follows if the token has to be raised, or the win was slow.
func (b *bidder) bid(ctx context.Context, first func(_ *ledger.Claim, clusterTime int64) (_ *fleet.Round, mark int64)) (bid, *Failure) {
	if b.calls.Load() > maxRounds {
		mayStart := b.awaitRoundSlot(ctx)
		if !mayStart {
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

	// The proposed token comes from the masters' clocks. Suppose that Alice took hers from fast
	// clocks, and Bob follows with slow ones: his proposal is then below her token. So each master
	// that grants reports its mark, which no earlier token there is above. The proposal is the token
	// only if it is above the marks of the whole majority. Otherwise the token is the highest mark
	// plus one, and a second round must store it on a majority, where the next holder will meet it.
	highest := v.round.HighestMark()
	if highest >= proposal {
		v.claim.Vote.Token = highest + 1 // with no block beyond the one reserved already
		v.claim.Vote.Date(clusterTime)
	}
	// A slow win may rest on a vote that no longer exists. Alice holds on A and B. Bob gets the vote
	// of C, which then restarts, and Alice puts her vote there (a reclaim). Her vote on B expires,
	// Bob's delayed request arrives there, and he counts B and C. A reclaim counts only if Alice's old
	// votes outlast a prompt win, so a prompt win is safe. Any other needs the second round, which C
	// would fail. Time that a master's clock has skipped counts as time that the round took. The same
	// goes for a win on a server whose look-up is old, since another may have taken its place.
	prompt := !clock.Passed(won, start.Add(safety.PromptWin-v.round.Skipped())) && v.round.NamedLately(won)
	if highest < proposal && prompt {
		return v, nil
	}
	// Only the masters that said yes are asked, because only their marks are known to be below the
	// token.
	raised := b.put(ctx, v.claim.Raise(), v.round.Tally().Yes)
	if raised.Outcome() != quorum.Won || !raised.NamedLately(won) {
		return v, RoundFailure(raised)
	}
	return v, nil
}

// confirm makes the last checks of a bid that has its majority and its token, and begins its hold.
//
// Suppose that Alice's grants take longer than a TTL to arrive. If her lease ran from their arrival,
// she would begin her work when her votes have expired and Bob has the name. No master began to count
// before she asked, so validity runs from the start of the round. It is checked after everything else,
// since any earlier step may have been slow.
func (b *bidder) confirm(v bid) (bid, *Failure) {
	if failure := BadList(b.call.Fleet); failure != nil {
		return v, failure
	}
	if invariant.Checked {
		v.assertWon()
	}
	grant := GrantOf(v.round, v.start, b.terms.TTL)
	// A vote that was handed off stands for less than the TTL, and the lease must not outlast it.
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

// nextClaim returns the claim for the next request. If the ticket offers a vote, a release may have
// granted that one unseen. A vote with a new id would then be refused because of our own, so the
// offered claim is used again. Otherwise the vote gets a new id, which no late release can match.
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

// awaitRoundSlot waits until fewer than maxRounds bids are in flight. It reports false if it gave up.
func (b *bidder) awaitRoundSlot(ctx context.Context) bool {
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
		// Held tells the caller that somebody else has the name, so split votes must not pass for
		// that. But a call that has once met a real holder did wait for one. It may still end with
		// Held, even if its last round fell just when the name was changing hands.
		rival := strongestRival(round)
		b.metHolder = b.metHolder || rival.masters >= f.Majority()
		return &Failure{Verdict: Held, Round: round, undecided: !b.metHolder && !rival.mayHaveWon(round)}
	}
	return RoundFailure(round)
}
