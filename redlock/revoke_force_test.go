package redlock_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

// aDay is a TTL that no test outwaits.
const aDay = 24 * time.Hour

func TestForceRevokeFreesEveryKindOfHoldAtOnce(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3, aDay)
	holder, operator := r.Client(patient), r.Client(patient)
	for name, kind := range map[string][]redlock.LockOption{
		"best effort":   {redlock.BestEffort()},
		"strict":        nil,
		"reader":        {redlock.Shared()},
		"permit":        {redlock.Permits(2)},
		"hold at least": {redlock.HoldAtLeast(6 * aDay)},
	} {
		t.Run(name, func(t *testing.T) {
			old := lockEverywhere(t, holder, name, kind...)
			revoked, err := operator.ForceRevoke(rig.Context(t), name)
			require.NoError(t, err)
			require.Len(t, revoked, 1)
			require.Equal(t, old.Token(), revoked[0].Token)

			next, err := operator.TryLock(rig.Context(t), name)
			require.NoError(t, err)
			require.NoError(t, old.Err(), "this is the second holder that the documentation warns of")
			require.Greater(t, next.Token(), old.Token(), "a fence must be able to tell the two apart")
			mustUnlock(t, next)

			// The name is free, so only the revocation keeps the old holder from putting its vote back.
			requireVerdict(t, old.Extend(t.Context()), redlock.ErrLost)
			require.ErrorContains(t, old.Err(), "revoked")
			require.NoError(t, tryErr(t, operator, name))
		})
	}
}

func TestForceRevokeSparesWhoeverWinsAfterItsFirstLook(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, aDay)
	operator, links := linked(t, r, patient)
	readers := r.Client(patient)
	mustLock(t, readers, job, redlock.Shared())
	detached := mustDetach(t, mustLock(t, readers, job, redlock.Shared()))
	writer := queueLock(t, r.Client(patient), job, 1)
	revocation := links[0].HoldRequest(onWire("V001"))
	result := inBackground(func() error {
		_, err := operator.ForceRevoke(rig.Context(t), job)
		return err
	})
	receiveFrom(t, revocation.Sprung())

	// One reader is resumed and ends, which calls for a second look. A writer could be in by then.
	resumed, err := readers.Resume(rig.Context(t), detached)
	require.NoError(t, err)
	mustUnlock(t, resumed)
	links[0].Delay(200 * time.Millisecond)
	revocation.Release()

	require.NoError(t, receiveFrom(t, result))
	require.NoError(t, writer.won(t).Extend(t.Context()))
}

func TestForceRevokeReachesALeaseThatIsResumedMeanwhile(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, aDay)
	operator, links := linked(t, r, patient)
	detached := mustDetach(t, mustLock(t, r.Client(patient), job))
	revocation := links[0].HoldRequest(onWire("V001"))
	result := inBackground(func() error {
		_, err := operator.ForceRevoke(rig.Context(t), job)
		return err
	})
	receiveFrom(t, revocation.Sprung())
	resumed, err := r.Client(patient).Resume(rig.Context(t), detached)
	require.NoError(t, err)
	revocation.Release()

	require.NoError(t, receiveFrom(t, result))
	require.NoError(t, tryErr(t, operator, job))
	requireVerdict(t, resumed.Extend(t.Context()), redlock.ErrLost)
}

func TestForceRevokeNeedsAMajority(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3, aDay)
	lease := lockEverywhere(t, r.Client(patient), job)
	operator, links := linked(t, r)
	links[0].Cut()
	links[1].Cut()
	_, err := operator.ForceRevoke(rig.Context(t), job)
	requireVerdict(t, err, redlock.ErrNoQuorum)
	require.NoError(t, lease.Extend(t.Context()))

	links[1].Heal()
	pollUntil(t, "two of three masters are enough", func() bool {
		_, err := operator.ForceRevoke(rig.Context(t), job)
		return err == nil
	})
	require.NoError(t, tryErr(t, operator, job))
}
