package quorum_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/quorum"
)

var answers = []quorum.Answer{quorum.Yes, quorum.No, quorum.Failed}

// naive tries every way in which the other voters could answer. The outcome is
// pending unless all agree, so one that matches it is final, and as early as can be.
func naive(n int, votes []quorum.Answer) quorum.Outcome {
	if len(votes) < n {
		var ends []quorum.Outcome
		for _, vote := range answers {
			ends = append(ends, naive(n, append(slices.Clone(votes), vote)))
		}
		if len(slices.Compact(ends)) > 1 {
			return quorum.Pending
		}
		return ends[0]
	}
	count := map[quorum.Answer]int{}
	for _, vote := range votes {
		count[vote]++
	}
	switch {
	case 2*count[quorum.Yes] > n:
		return quorum.Won
	case 2*(count[quorum.Yes]+count[quorum.No]) > n:
		return quorum.Refused
	}
	return quorum.NoQuorum
}

func TestEveryTallyAgreesWithTheNaiveCount(t *testing.T) {
	var visit func(quorum.Tally, []quorum.Answer)
	visit = func(tally quorum.Tally, votes []quorum.Answer) {
		require.Equal(t, naive(tally.N, votes), tally.Outcome(), "%v of %d", votes, tally.N)
		require.Equal(t, tally.N-len(votes), tally.Open().Len())
		if len(votes) < tally.N {
			for _, vote := range answers {
				visit(tally.With(len(votes), vote), append(slices.Clone(votes), vote))
			}
		}
	}
	for n := 1; n <= 7; n++ {
		visit(quorum.Tally{N: n}, nil)
	}
}

func TestOutcomesAreFinalInAnyOrder(t *testing.T) {
	for seed := range uint64(2000) {
		rng, votes := randomVotes(seed, 64)
		want, tally, decided := naive(len(votes), votes), quorum.Tally{N: len(votes)}, false
		for _, voter := range rng.Perm(len(votes)) {
			tally = tally.With(voter, votes[voter])
			if decided = decided || tally.Outcome() != quorum.Pending; decided && tally.Outcome() != want {
				t.Fatalf("seed %d: %+v is %v, and ends as %v", seed, tally, tally.Outcome(), want)
			}
		}
		require.True(t, decided, "seed %d", seed)
	}
}

func TestTwoMajoritiesShareAVoter(t *testing.T) {
	for n := 1; n <= 64; n++ {
		require.Equal(t, n, quorum.All(n).Len())
		require.Greater(t, 2*quorum.Majority(n), n)
		require.LessOrEqual(t, 2*(quorum.Majority(n)-1), n, "no smaller number would do")
	}
}

func TestWithoutFailsOnlyOpenVoters(t *testing.T) {
	tally := quorum.Tally{N: 4}.With(0, quorum.Yes).With(1, quorum.No)
	require.Equal(t, tally.With(2, quorum.Failed), tally.Without(quorum.All(3)|quorum.Of(9)))
}

func randomVotes(seed uint64, most int) (*rand.Rand, []quorum.Answer) {
	rng := rand.New(rand.NewPCG(seed, 0))
	votes, yesShare := make([]quorum.Answer, 1+rng.IntN(most)), rng.Float64()
	for i := range votes {
		votes[i] = answers[1+rng.IntN(2)]
		if rng.Float64() < yesShare {
			votes[i] = quorum.Yes
		}
	}
	return rng, votes
}
