package redlock_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

func TestReleaseShowsThatTheVoteHadGone(t *testing.T) {
	t.Parallel()
	// The holder hears nothing of the step before its release.
	overtake := func(t *testing.T, r *rig.Rig, link *testbed.Proxy) {
		link.HoldRequests()
		require.NoError(t, r.Masters[0].StepClock(time.Hour))
		mustLock(t, r.Client(), job)
		time.AfterFunc(100*time.Millisecond, link.Release)
	}
	t.Run("Do", func(t *testing.T) {
		t.Parallel()
		r := rig.New(t, 1, longTTL, testbed.WithSteppableClock())
		c, links := linked(t, r, patient)
		requireVerdict(t, c.Do(t.Context(), job, func(context.Context) error {
			overtake(t, r, links[0])
			return nil
		}), redlock.ErrLost)
	})
	t.Run("Unlock of a bare majority, whose other master answers first", func(t *testing.T) {
		t.Parallel()
		r := rig.New(t, 3, longTTL, testbed.WithSteppableClock())
		require.NoError(t, r.Masters[2].Admin().Set(t.Context(), job, "another library's", longTTL).Err())
		c, links := linked(t, r, patient)
		lease := mustLock(t, c, job)
		untilAllVote(t, c)
		onMasters(t, r.Masters[2:], "del", job)
		links[0].Delay(200 * time.Millisecond)
		untilAllVote(t, c) // so that the delay counts as its latency
		overtake(t, r, links[0])
		requireVerdict(t, lease.Unlock(t.Context()), redlock.ErrLost)
	})
}

func TestUnlockOnARestartedMasterIsNoLoss(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, longTTL)
	c := r.Client(patient)
	lease := mustLock(t, c, job)
	restartMasters(t, testbed.Empty, r.Masters...)
	pollUntil(t, "the quarantine starts", func() bool { return storedQuarantine(t, r.Masters[0]) != "" })
	require.NoError(t, lease.Unlock(t.Context()), "the quarantine kept all rivals out")
}

func TestClockThatIsSetBackKeepsNoDeadHoldersName(t *testing.T) {
	t.Parallel()
	for name, opts := range map[string][]redlock.LockOption{
		"exclusive": nil, "shared": {redlock.Shared()}, "permit": {redlock.Permits(2)}, "together": {redlock.Together("other")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t, 1, 2*shortTTL, testbed.WithSteppableClock())
			dead, links := linked(t, r)
			old := mustLock(t, dead, job, opts...)
			queueLock(t, dead, job, 1)
			links[0].Cut()
			require.NoError(t, r.Masters[0].StepClock(-time.Hour))

			next := mustLock(t, r.Client(), job)
			requireVerdict(t, old.Err(), redlock.ErrLost)
			require.Greater(t, next.Token(), old.Token())
		})
	}
}

func TestClockThatIsSetBackCutsNoHoldAtLeast(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, shortTTL/2, testbed.WithSteppableClock())
	runOnce := func(name string, atLeast time.Duration) {
		c := r.Client()
		require.NoError(t, mustLock(t, c, name, redlock.HoldAtLeast(atLeast)).Unlock(t.Context()))
		require.NoError(t, c.Close())
	}
	runOnce("before", time.Minute)
	require.NoError(t, r.Masters[0].StepClock(-time.Hour))
	runOnce("after", time.Minute)
	rival := r.Client()
	for _, name := range []string{"before", "after"} {
		_, err := rival.Lock(t.Context(), name, redlock.WaitAtMost(3*r.MaxTTL))
		requireVerdict(t, err, redlock.ErrHeld)
	}
}
