package redlock_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

func TestOneWrongClockDoesNotSetClusterTime(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3, longTTL, testbed.WithSteppableClock())
	require.NoError(t, r.Masters[0].StepClock(time.Hour))
	require.NoError(t, r.Masters[1].StepClock(-time.Hour))
	c := r.Client()
	untilAllVote(t, c)
	require.WithinDuration(t, time.Now(), time.UnixMicro(nextToken(t, c)), time.Minute)
}

func TestMasterWhoseClockSteppedGivesNoSecondHolder(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3, 2*shortTTL, testbed.WithSteppableClock())
	holder, _ := reaching(t, r, 0, 1)
	rival, _ := reaching(t, r, 1, 2)
	connected(t, rival)
	old := mustLock(t, holder, job, redlock.ManualRenewal())

	before := time.Now()
	require.NoError(t, r.Masters[1].StepClock(time.Hour))
	err := tryErr(t, rival, job)
	requireVerdict(t, err, redlock.ErrNoQuorum)
	require.ErrorContains(t, err, "clock stepped")

	next := mustLock(t, rival, job)
	require.Greater(t, time.Since(before), r.MaxTTL)
	requireVerdict(t, old.Err(), redlock.ErrLost)
	require.Greater(t, next.Token(), old.Token())
}

func TestClientThatSeesAStepStopsNoOtherClient(t *testing.T) {
	t.Parallel()
	for _, step := range []time.Duration{time.Hour, -time.Hour} {
		r := rig.New(t, 1, longTTL, testbed.WithSteppableClock())
		witness := r.Client()
		earlier := nextToken(t, witness)
		require.NoError(t, r.Masters[0].StepClock(step))
		require.ErrorContains(t, tryErr(t, witness, job), "clock stepped")
		require.Greater(t, nextToken(t, r.Client()), earlier)
		require.Empty(t, storedQuarantine(t, r.Masters[0]))
	}
}

func TestLeaseEndsOnlyWhenAMajorityJumpsAhead(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3, longTTL, testbed.WithSteppableClock())
	c := r.Client()
	untilAllVote(t, c)
	lease := mustLock(t, c, job)
	untilTaken(t, r.Masters...)

	require.NoError(t, r.Masters[0].StepClock(time.Hour))
	pollUntil(t, "the step is seen", func() bool {
		status, err := c.Status(t.Context())
		return err == nil && status.Masters[0].State == redlock.Quarantined
	})
	require.NoError(t, lease.Extend(t.Context()))

	// That is how a suspension looks. No renewal is due, so the heartbeat must see it.
	require.NoError(t, r.Masters[1].StepClock(time.Hour))
	receiveFrom(t, lease.Context().Done())
	requireVerdict(t, lease.Err(), redlock.ErrLost)
}
