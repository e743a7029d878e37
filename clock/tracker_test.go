package clock_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/clock"
)

// world is a client and a master whose clock wanders within the drift.
type world struct {
	rng                 *rand.Rand
	drift               clock.Drift
	tracker             clock.Tracker
	local, master, wall time.Duration
}

func newWorld(rng *rand.Rand) *world {
	const epoch = 50 * 365 * 24 * time.Hour
	return &world{rng: rng, drift: anyDrift(rng), master: epoch + span(rng, time.Hour), wall: epoch}
}

func (w *world) pass(most time.Duration) {
	d := span(w.rng, most)
	w.local, w.wall, w.master = w.local+d, w.wall+d, w.master+onMaster(d, rateWithin(w.rng, w.drift))
}

// sample reads the master's clock over a link that takes up to delay each way.
func (w *world) sample(delay time.Duration) (clock.Step, bool) {
	s := clock.Sample{Sent: w.local}
	w.pass(delay)
	s.Master = w.master.Truncate(time.Microsecond)
	w.pass(delay)
	s.Received, s.Wall = w.local, w.wall
	return w.tracker.Observe(s, w.drift)
}

// settle takes samples with any delays, none of which may look like a step.
func (w *world) settle(t *testing.T, samples int) {
	t.Helper()
	for range samples {
		w.pass(time.Minute)
		if step, stepped := w.sample(10 * time.Second); stepped {
			t.Fatalf("a false step of %v", step.Size)
		}
	}
}

const quick = 200 * time.Microsecond

// jump returns a step, either way, that is just too large to be drift over so long.
func (w *world) jump(over time.Duration) time.Duration {
	size := 2*w.drift.Over(over) + 8*quick + span(w.rng, time.Second)
	return size * time.Duration(1-2*w.rng.IntN(2))
}

func TestDriftAndDelayAreNeverAStep(t *testing.T) {
	forSeeds(t, func(rng *rand.Rand) { newWorld(rng).settle(t, 200) })
}

func TestOffsetIsWithinTheLastRoundTrip(t *testing.T) {
	forSeeds(t, func(rng *rand.Rand) {
		w := newWorld(rng)
		w.settle(t, rng.IntN(10))
		sent := w.local
		w.sample(time.Second)
		trip := w.local - sent
		require.InDelta(t, 0, float64(w.master-w.local-w.tracker.Offset()), float64(trip+w.drift.Over(trip)))
	})
}

func TestEveryStepBeyondTheBoundsIsSeenOnce(t *testing.T) {
	forSeeds(t, func(rng *rand.Rand) {
		w := newWorld(rng)
		w.settle(t, rng.IntN(10))
		began := w.local
		w.sample(quick)
		w.pass(time.Minute)
		gap := w.local - began + 2*quick
		size := w.jump(gap)
		w.master += size
		step, stepped := w.sample(quick)
		require.True(t, stepped, "%v after %v", size, gap)
		require.InDelta(t, float64(size), float64(step.Size), float64(w.drift.Over(gap)))
		require.GreaterOrEqual(t, step.AtMost, size.Abs())
		require.False(t, step.Shared)
		w.settle(t, 10)
	})
}

func TestASlowSampleHidesNoStep(t *testing.T) {
	forSeeds(t, func(rng *rand.Rand) {
		w := newWorld(rng)
		w.sample(quick)
		// The slow reply leaves room for the step, which comes before or after its reading.
		const slow = 4 * time.Second
		w.drift = clock.DefaultDrift
		size, readAt := w.jump(slow+4*quick), time.Duration(rng.Int64N(int64(slow)))
		s := clock.Sample{Sent: w.local, Received: w.local + slow, Master: w.master + readAt, Wall: w.wall + slow}
		if rng.IntN(2) == 0 {
			s.Master += size
		}
		w.local, w.wall, w.master = s.Received, s.Wall, w.master+slow+size
		_, during := w.tracker.Observe(s, w.drift)
		_, after := w.sample(quick)
		require.True(t, during || after, "%v, read at %v", size, readAt)
	})
}

func TestAStepIsSharedOnlyIfTheWallClockJumpedAsFar(t *testing.T) {
	forSeeds(t, func(rng *rand.Rand) {
		w := newWorld(rng)
		w.sample(quick)
		w.pass(time.Second)
		size, times := time.Second+w.jump(time.Second).Abs(), rng.IntN(4)-1
		w.master, w.wall = w.master+size, w.wall+time.Duration(times)*size
		step, stepped := w.sample(quick)
		require.True(t, stepped)
		require.Equal(t, times == 1, step.Shared)
	})
}

func TestAJumpOfTheWallClockAloneIsNoStep(t *testing.T) {
	forSeeds(t, func(rng *rand.Rand) {
		w := newWorld(rng)
		w.settle(t, 3)
		w.wall += w.jump(time.Hour)
		w.settle(t, 3)
	})
}

func TestAMinorityCannotMoveTheMedianOutsideTheRest(t *testing.T) {
	forSeeds(t, func(rng *rand.Rand) {
		n := 1 + rng.IntN(15)
		var offsets []time.Duration
		for range n/2 + 1 {
			offsets = append(offsets, span(rng, time.Second))
		}
		least, most := slices.Min(offsets), slices.Max(offsets)
		for len(offsets) < n {
			offsets = append(offsets, time.Duration(rng.Uint64()))
		}
		rng.Shuffle(n, func(i, j int) { offsets[i], offsets[j] = offsets[j], offsets[i] })
		median := clock.Median(offsets)
		require.GreaterOrEqual(t, median, least)
		require.LessOrEqual(t, median, most)
	})
}

func TestMedianOfAnEvenNumberIsTheLower(t *testing.T) {
	require.Equal(t, time.Duration(2), clock.Median([]time.Duration{4, 1, 3, 2}))
	require.Equal(t, time.Duration(3), clock.Median([]time.Duration{5, 3, 1}))
}
