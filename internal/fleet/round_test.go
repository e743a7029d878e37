package fleet

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/master"
	"github.com/quorate/quorate/internal/safety"
	"github.com/quorate/quorate/internal/server"
	"github.com/quorate/quorate/quorum"
)

// unasked returns a fleet whose masters get no request, so that a test answers for them.
func unasked(t *testing.T, n int) *Fleet {
	sources := make([]master.Source, n)
	for i := range sources {
		source, err := master.Access{}.Parse(fmt.Sprint("127.0.0.1:", 1+i))
		require.NoError(t, err)
		sources[i] = source
	}
	f := Start(sources, Config{Config: server.Config{Timeout: time.Hour}})
	t.Cleanup(f.Stop)
	return f
}

func replyOf(runID string, answer quorum.Answer) server.Reply {
	status := map[quorum.Answer]ledger.Status{quorum.Yes: ledger.Done, quorum.No: ledger.Blocked}[answer]
	return server.Reply{Result: ledger.Result{Status: status}, View: &server.View{View: safety.View{Server: &safety.Identity{RunID: runID}}}}
}

// randomAnswers also returns their outcome.
func randomAnswers(rng *rand.Rand, most int) ([]quorum.Answer, quorum.Outcome) {
	answers, yesShare := make([]quorum.Answer, 1+rng.IntN(most)), rng.Float64()
	tally := quorum.Tally{N: len(answers)}
	for i := range answers {
		answers[i] = []quorum.Answer{quorum.No, quorum.Failed}[rng.IntN(2)]
		if rng.Float64() < yesShare {
			answers[i] = quorum.Yes
		}
		tally = tally.With(i, answers[i])
	}
	return answers, tally.Outcome()
}

func TestAwaitReturnsTheMomentThatTheVoteIsWonOrRefused(t *testing.T) {
	for seed := range uint64(300) {
		synctest.Test(t, func(t *testing.T) {
			rng := rand.New(rand.NewPCG(seed, 0))
			answers, outcome := randomAnswers(rng, 7)
			round, start := unasked(t, len(answers)).newRound(server.Op{}, voting, nil), time.Now()
			heard, decidedAt := quorum.Tally{N: len(answers)}, time.Duration(0)
			var masters sync.WaitGroup
			for turn, i := range rng.Perm(len(answers)) {
				delay := time.Duration(turn+1) * 7 * time.Millisecond
				heard = heard.With(i, answers[i])
				if decidedAt == 0 && (heard.Open() == 0 || outcome != quorum.NoQuorum && heard.Outcome() == outcome) {
					decidedAt = delay
				}
				masters.Go(func() {
					time.Sleep(delay)
					round.Deliver(i, replyOf(fmt.Sprint(i), answers[i]))
				})
			}
			round.Await(t.Context(), time.Hour)
			took, tally := time.Since(start), round.Tally()
			masters.Wait()
			require.Equal(t, outcome, round.Outcome(), "seed %d", seed)
			require.Equal(t, decidedAt, took, "seed %d", seed)
			require.Equal(t, tally, round.Tally(), "seed %d: late answers count for nothing", seed)
		})
	}
}

func TestConcurrentAndRepeatedAnswersSealOnce(t *testing.T) {
	for seed := range uint64(100) {
		answers, outcome := randomAnswers(rand.New(rand.NewPCG(seed, 0)), server.MaxMasters)
		var seals atomic.Int32
		round := unasked(t, len(answers)).newRound(server.Op{}, voting, func(*Round) { seals.Add(1) })
		var masters sync.WaitGroup
		for i := range 2 * len(answers) {
			masters.Go(func() { round.Deliver(i/2, replyOf(fmt.Sprint(i/2), answers[i/2])) })
		}
		masters.Wait()
		require.EqualValues(t, 1, seals.Load(), "seed %d", seed)
		require.Equal(t, outcome, round.Outcome(), "seed %d", seed)
		for i, ballot := range round.Ballots() {
			require.True(t, round.Tally().Open().Has(i) || ballot.Answer == answers[i], "seed %d", seed)
		}
	}
}

func TestSilentMastersFailWhenTheWaitEnds(t *testing.T) {
	const soon, never = 100 * time.Millisecond, time.Hour
	for name, c := range map[string]struct{ timeout, deadline, closing, earliest, latest time.Duration }{
		"timeout, of masters that are still being reached": {soon, never, never, mostTimeouts * soon, mostTimeouts * soon},
		"context": {never, soon, never, soon, soon},
		"policy":  {never, never, soon, soon, soon * 3 / 2},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), c.deadline)
			defer cancel()
			f, start := unasked(t, 3), time.Now()
			defer time.AfterFunc(c.closing, f.Interrupt).Stop()
			round := f.newRound(server.Op{}, voting, nil)
			round.Deliver(0, replyOf("a", quorum.Yes))
			require.Equal(t, quorum.NoQuorum, round.Await(ctx, c.timeout).Outcome(), name)
			require.WithinRange(t, time.Now(), start.Add(c.earliest), start.Add(c.latest), name)

			round.Deliver(1, replyOf("b", quorum.Yes))
			require.Equal(t, quorum.NoQuorum, round.Outcome(), name)
			require.ErrorIs(t, round.Cause(1), ErrNoAnswer, name)
		})
	}
}

func TestOneServerSaysYesOnce(t *testing.T) {
	round := unasked(t, 3).newRound(server.Op{}, voting, nil)
	round.Deliver(0, replyOf("a", quorum.Yes))
	round.Deliver(1, replyOf("a", quorum.Yes))
	round.Deliver(2, replyOf("b", quorum.No))
	require.Equal(t, quorum.Refused, round.Await(t.Context(), time.Hour).Outcome())
	require.ErrorIs(t, round.Cause(1), errSameServer)
}
