package redlock_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

// stepInSight steps a lone master's clock, and has a client read it before and after.
func stepInSight(t *testing.T, r *rig.Rig, c *redlock.Client, step time.Duration) {
	t.Helper()
	_, err := c.Status(t.Context())
	require.NoError(t, err)
	require.NoError(t, r.Masters[0].StepClock(step))
	_, err = c.Status(t.Context())
	require.NoError(t, err)
}

func TestSmallStepEndsNoLeaseAndStopsNoLocking(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, longTTL, testbed.WithSteppableClock())
	c := r.Client(patient)
	lease := mustLock(t, c, job)
	// A live migration leaves the clock behind, and NTP then corrects it.
	for _, step := range []time.Duration{-200 * time.Millisecond, 200 * time.Millisecond} {
		stepInSight(t, r, c, step)
		require.NoError(t, lease.Extend(t.Context()), step)
		require.NoError(t, tryErr(t, c, step.String()))
	}
	mustUnlock(t, lease)
}

func TestSmallStepAheadShortensALease(t *testing.T) {
	t.Parallel()
	const step = 300 * time.Millisecond
	r := rig.New(t, 1, longTTL, testbed.WithSteppableClock())
	c := r.Client(patient)
	lease := mustLock(t, c, job)
	promised := lease.Until()

	stepInSight(t, r, c, -step)
	require.Equal(t, promised, lease.Until(), "a step back only makes the vote stand longer")
	stepInSight(t, r, c, step)
	stepInSight(t, r, c, step)
	require.NoError(t, lease.Err())
	require.GreaterOrEqual(t, promised.Sub(lease.Until()), 2*step)
}

func TestRivalOutwaitsSmallStepsAhead(t *testing.T) {
	t.Parallel()
	const ms = time.Millisecond
	for name, steps := range map[string][]time.Duration{"one": {700 * ms}, "two": {400 * ms, 400 * ms}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t, 1, longTTL, testbed.WithSteppableClock())
			holder, links := linked(t, r)
			rival := connected(t, r.Client(patient))
			old := mustLock(t, holder, job, redlock.TTL(3*shortTTL))
			links[0].Cut() // so the holder sees nothing
			for _, step := range steps {
				stepInSight(t, r, rival, step)
			}

			next := mustLock(t, rival, job)
			requireVerdict(t, old.Err(), redlock.ErrLost)
			require.Greater(t, next.Token(), old.Token())
		})
	}
}

func TestSmallStepsAddUpToALargeOne(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, longTTL, testbed.WithSteppableClock())
	c := connected(t, r.Client(patient))
	stepInSight(t, r, c, 600*time.Millisecond)
	require.NoError(t, tryErr(t, c, "first"))
	stepInSight(t, r, c, 600*time.Millisecond)
	require.ErrorContains(t, tryErr(t, c, "second"), "clock stepped")
}

func TestShortLeaseDoesWithoutAMasterThatItCannotOutwait(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3, longTTL, testbed.WithSteppableClock())
	c, links := linked(t, r, patient)
	untilAllVote(t, c)
	stepInSight(t, r, c, 800*time.Millisecond)
	links[2].Delay(20 * time.Millisecond) // the stepped master is among the first two to answer
	require.NoError(t, tryErr(t, c, job, redlock.TTL(700*time.Millisecond)))
}
