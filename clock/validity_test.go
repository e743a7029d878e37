package clock_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/clock"
)

// forSeeds runs a property under fixed seeds, and names the one that fails.
func forSeeds(t *testing.T, property func(*rand.Rand)) {
	t.Helper()
	var seed uint64
	defer func() {
		if t.Failed() {
			t.Logf("seed %d", seed)
		}
	}()
	for seed = range 2000 {
		property(rand.New(rand.NewPCG(seed, 0)))
	}
}

// span returns a duration up to most, as likely to be tiny as to be large.
func span(rng *rand.Rand, most time.Duration) time.Duration {
	return time.Duration(rng.Int64N(int64(most)) >> rng.IntN(20))
}

func anyDrift(rng *rand.Rand) clock.Drift {
	return []clock.Drift{0.001, clock.DefaultDrift, 0.1, 0.25}[rng.IntN(4)]
}

// rateWithin returns how much faster a master's clock runs, often by all that is allowed.
func rateWithin(rng *rand.Rand, drift clock.Drift) float64 {
	return float64(drift) * []float64{-1, 1, 2*rng.Float64() - 1}[rng.IntN(3)]
}

// onMaster returns what a master's clock makes of a local interval.
func onMaster(local time.Duration, rate float64) time.Duration {
	return local + time.Duration(float64(local)*rate)
}

func TestDefaultAllowanceIsOnePercentAndTwoMilliseconds(t *testing.T) {
	start := time.Now()
	require.Equal(t, 9898*time.Millisecond, clock.DefaultDrift.ValidUntil(start, 10*time.Second).Sub(start))
	require.Equal(t, 10102*time.Millisecond, clock.DefaultDrift.Quarantine(10*time.Second))
}

func TestValidityEndsBeforeAnyMasterExpiresTheVote(t *testing.T) {
	start := time.Now()
	forSeeds(t, func(rng *rand.Rand) {
		drift, ttl := anyDrift(rng), 10*time.Millisecond+span(rng, time.Hour)
		valid := drift.ValidUntil(start, ttl).Sub(start)
		// At worst the vote was stored at once, and rounding expires it a millisecond early.
		require.Less(t, onMaster(valid, rateWithin(rng, drift)), ttl-time.Millisecond)
		require.Positive(t, valid)
	})
}

func TestQuarantineOutlastsEveryLease(t *testing.T) {
	start := time.Now()
	forSeeds(t, func(rng *rand.Rand) {
		drift, ttl := anyDrift(rng), 10*time.Millisecond+span(rng, time.Hour)
		maxTTL := ttl + span(rng, time.Minute)
		valid := drift.ValidUntil(start, ttl).Sub(start)
		require.Less(t, onMaster(valid, rateWithin(rng, drift)), drift.Quarantine(maxTTL))
		require.Less(t, onMaster(maxTTL, rateWithin(rng, drift)), drift.Quarantine(maxTTL))
	})
}

func TestPassedFromTheVeryInstant(t *testing.T) {
	until := time.Now()
	for _, offset := range []time.Duration{-time.Hour, -1, 0, 1, time.Hour} {
		now := until.Add(offset)
		require.Equal(t, offset >= 0, clock.Passed(now, until), offset)
		require.Equal(t, offset >= 0, clock.Passed(now.Round(0), until), "%v on the wall clock alone", offset)
	}
}
