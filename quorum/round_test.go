package quorum_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-multierror"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/quorum"
)

type ballot = quorum.Ballot[int]

func randomVotes(seed uint64, most int) (*rand.Rand, []quorum.Vote) {
	rng := rand.New(rand.NewPCG(seed, 0))
	votes, yesShare := make([]quorum.Vote, 1+rng.IntN(most)), rng.Float64()
	for i := range votes {
		if votes[i] = answers[1+rng.IntN(2)]; rng.Float64() < yesShare {
			votes[i] = quorum.Yes
		}
	}
	return rng, votes
}

func open(n int, rule quorum.Rule, then func()) *quorum.Round[int] {
	var round quorum.Round[int]
	round.Open(n, rule, then)
	return &round
}

func TestWaitReturnsTheMomentItIsDecided(t *testing.T) {
	for seed := range uint64(300) {
		synctest.Test(t, func(t *testing.T) {
			rng, votes := randomVotes(seed, 7)
			round, start := open(len(votes), quorum.UntilDecided{}, nil), time.Now()
			var heard []quorum.Vote
			var decidedAt time.Duration
			var voters sync.WaitGroup
			for turn, voter := range rng.Perm(len(votes)) {
				delay := time.Duration(turn+1) * 7 * time.Millisecond
				if heard = append(heard, votes[voter]); decidedAt == 0 && naive(len(votes), heard) != quorum.Pending {
					decidedAt = delay
				}
				voters.Go(func() {
					time.Sleep(delay)
					round.Cast(voter, ballot{Vote: votes[voter]})
				})
			}
			outcome := round.Wait(t.Context(), time.Hour)
			took, tally := time.Since(start), round.Tally()
			voters.Wait()
			require.Equal(t, naive(len(votes), votes), outcome, "seed %d", seed)
			require.Equal(t, decidedAt, took, "seed %d", seed)
			require.Equal(t, tally, round.Tally(), "seed %d: late answers count for nothing", seed)
		})
	}
}

func TestConcurrentAndRepeatedAnswersSealOnce(t *testing.T) {
	for seed := range uint64(300) {
		_, votes := randomVotes(seed, 15)
		var seals, firsts atomic.Int32
		round := open(len(votes), quorum.UntilDecided{}, func() { seals.Add(1) })
		var voters sync.WaitGroup
		for i := range 2 * len(votes) {
			voters.Go(func() {
				if round.Cast(i/2, ballot{Vote: votes[i/2], Value: i / 2}) {
					firsts.Add(1)
				}
			})
		}
		voters.Wait()
		require.EqualValues(t, 1, seals.Load(), "seed %d", seed)
		require.EqualValues(t, len(votes), firsts.Load(), "seed %d", seed)
		require.Equal(t, naive(len(votes), votes), round.Outcome(), "seed %d", seed)
		for voter, got := range round.Ballots() {
			if !round.Tally().Open().Has(voter) {
				require.Equal(t, ballot{Vote: votes[voter], Value: voter}, got)
			}
		}
	}
}

// impatient gives up once a time has come.
type impatient struct {
	quorum.UntilDecided
	from time.Time
}

func (i impatient) GiveUp(quorum.Tally) bool { return !time.Now().Before(i.from) }

func TestSilentVotersFailWhenTheWaitEnds(t *testing.T) {
	const soon, never = 100 * time.Millisecond, time.Hour
	for name, c := range map[string]struct{ timeout, deadline, patience, latest time.Duration }{
		"timeout": {soon, never, never, soon},
		"context": {never, soon, never, soon},
		"rule":    {never, never, soon, soon * 3 / 2},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), c.deadline)
			defer cancel()
			start := time.Now()
			round := open(3, impatient{from: start.Add(c.patience)}, nil)
			round.Cast(0, ballot{Vote: quorum.Yes})
			require.Equal(t, quorum.NoQuorum, round.Wait(ctx, c.timeout), name)
			require.WithinRange(t, time.Now(), start.Add(soon), start.Add(c.latest), name)

			round.Cast(1, ballot{Vote: quorum.Yes})
			require.Equal(t, quorum.NoQuorum, round.Outcome(), name)
			require.ErrorIs(t, round.Cause(1), quorum.ErrNoAnswer, name)
		})
	}
}

func TestOneIdentitySaysYesOnce(t *testing.T) {
	round := open(3, quorum.UntilDecided{}, nil)
	round.Cast(0, ballot{Vote: quorum.Yes, Identity: "a"})
	round.Cast(1, ballot{Vote: quorum.Yes, Identity: "a"})
	round.Cast(2, ballot{Vote: quorum.No, Identity: "b"})
	require.Equal(t, quorum.Refused, round.Wait(t.Context(), time.Hour))
	require.ErrorIs(t, round.Cause(1), quorum.ErrSameVoter)
}

func TestCausesNameEachVoterThatDidNotSayYes(t *testing.T) {
	down := errors.New("down")
	round := open(5, quorum.UntilDecided{}, func() {})
	round.Cast(1, ballot{Vote: quorum.Yes})
	for _, voter := range []int{0, 2, 4} {
		round.Cast(voter, ballot{Err: down})
	}
	causes := round.Causes([]string{"a", "b", "c", "d", "e"})
	require.EqualError(t, causes, "a, c, e: down; d: no answer in time")
	require.ErrorIs(t, causes, down)
	var all *multierror.Error
	require.ErrorAs(t, causes, &all)
	require.Len(t, all.Errors, 4)

	won := open(1, quorum.UntilDecided{}, nil)
	won.Cast(0, ballot{Vote: quorum.Yes})
	require.NoError(t, won.Causes([]string{"a"}))
}
