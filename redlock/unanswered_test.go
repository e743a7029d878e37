package redlock_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

func TestResentAcquireFindsItsOwnVote(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, longTTL, recording)
	c, links := linked(t, r, patient)
	links[0].DropReplyTo(onWire(opAcquire))
	lease, err := c.TryLock(rig.Context(t), job)
	require.NoError(t, err)
	require.Equal(t, 2, timesRun(t, r.Masters[0], opAcquire))
	require.NoError(t, lease.Unlock(t.Context()))
	require.NoError(t, tryErr(t, r.Client(), job))
}

func TestResentUnlockSucceeds(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, longTTL, recording)
	c, links := linked(t, r, patient)
	lease := mustLock(t, c, job)
	links[0].DropReplyTo(onWire(opRelease))
	require.NoError(t, lease.Unlock(rig.Context(t)))
	require.Equal(t, 2, timesRun(t, r.Masters[0], opRelease))
}

func TestLockCancelledOnTheWireLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3, longTTL)
	c, links := linked(t, r, patient)
	for _, link := range links {
		link.HoldReplyTo(onWire(opAcquire))
	}
	abandon := abandonedLock(t, c)
	untilTaken(t, r.Masters...)
	requireVerdict(t, abandon(), redlock.ErrNoQuorum, context.Canceled)

	for _, link := range links {
		link.Heal()
	}
	untilFree(t, r.Masters...)
	require.NoError(t, tryErr(t, r.Client(), job))
}

func TestFailedTryIsReleasedWhereItGotNoAnswer(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, longTTL)
	c, links := linked(t, r)
	links[0].HoldReplyTo(onWire(opAcquire))
	try := inBackground(func() error { return tryErr(t, c, job) })
	untilTaken(t, r.Masters...)
	links[0].Cut()
	requireVerdict(t, receiveFrom(t, try), redlock.ErrNoQuorum)
	links[0].Heal()
	untilFree(t, r.Masters...)
}

func TestFailedUnlockIsRepeatedUntilTheNetworkHeals(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, longTTL)
	c, links := linked(t, r)
	lease := mustLock(t, c, job)
	links[0].Cut()
	requireVerdict(t, lease.Unlock(t.Context()), redlock.ErrNoQuorum)
	require.True(t, hasKey(t, r.Masters[0], job))
	links[0].Heal()
	untilFree(t, r.Masters...)
}

func TestUnlockReleasesEvenIfItsContextHasEnded(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, longTTL)
	c, links := linked(t, r, patient)
	lease := mustLock(t, c, job)
	links[0].HoldRequests()
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	requireVerdict(t, lease.Unlock(ended), redlock.ErrNoQuorum, context.Canceled)
	links[0].Heal()
	untilFree(t, r.Masters...)
}

func TestStragglingAcquireCannotReviveAReleasedVote(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, longTTL, recording)
	c, links := linked(t, r)
	straggler := links[0].HoldRequest(onWire(opAcquire))
	abandon := abandonedLock(t, c)
	receiveFrom(t, straggler.Sprung())
	require.Error(t, abandon())
	require.NoError(t, mustLock(t, c, "behind the release").Err())

	deliverLate(t, straggler, r.Masters[0], opAcquire)
	require.NoError(t, tryErr(t, r.Client(), job))
}

func TestStragglingRenewalCannotReviveAReleasedVote(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, longTTL, recording)
	c, links := linked(t, r)
	lease := mustLock(t, c, job)
	straggler := links[0].HoldRequest(onWire(opRenew))
	extended := inBackground(func() error { return lease.Extend(t.Context()) })
	receiveFrom(t, straggler.Sprung())
	_ = lease.Unlock(t.Context()) // confirmed in time or not, it is repeated
	require.Error(t, receiveFrom(t, extended))
	untilFree(t, r.Masters...)

	deliverLate(t, straggler, r.Masters[0], opRenew)
	require.NoError(t, tryErr(t, r.Client(), job))
}

func TestLateReleaseOfAnEarlierRoundSparesTheWinningVote(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3, longTTL, recording)
	c, links := linked(t, r)
	onMasters(t, r.Masters[1:], "set", job, "another's", "px", longTTL.Milliseconds())

	// The first round wins only master 0, and its release there is held up.
	links[1].Delay(50 * time.Millisecond)
	links[2].Delay(50 * time.Millisecond)
	straggler := links[0].HoldRequest(onWire(opFullRelease))
	won := inBackground(func() error {
		_, err := c.Lock(rig.Context(t), job)
		return err
	})
	receiveFrom(t, straggler.Sprung())
	onMasters(t, r.Masters[1:2], "del", job)
	require.NoError(t, receiveFrom(t, won))

	deliverLate(t, straggler, r.Masters[0], opFullRelease)
	onMasters(t, r.Masters[2:], "del", job)
	require.True(t, hasKey(t, r.Masters[0], job), "the winning vote is gone")
	requireVerdict(t, tryErr(t, r.Client(), job), redlock.ErrHeld)
}
