package failover

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/container"
	"github.com/quorate/quorate/redlock"
)

func TestLockingGoesOnWithTwoOfFivePausedOrKilled(t *testing.T) {
	d := deploy(t, 5, longTTL)
	holder, rival := d.client(), d.client()
	lease := lock(t, holder)
	awaitVotes(t, holder, 5)

	for _, fault := range []func(*container.Node) error{(*container.Node).Pause, (*container.Node).Kill} {
		each(t, d.masters[:2], fault)
		for range 5 {
			require.NoError(t, lease.Extend(t.Context()))
			_ = requireRefused(t, rival, redlock.ErrHeld)
			require.NoError(t, lease.Unlock(t.Context()))
			next := lock(t, rival)
			require.Greater(t, next.Token(), lease.Token())
			lease, holder, rival = next, rival, holder
		}
	}
}

func TestThreeOfFiveKilled(t *testing.T) {
	d := deploy(t, 5, shortTTL)
	rival := d.client()
	// The allowance for drift is all the warning that a holder gets. The widest one
	// leaves a busy machine time to run the timer.
	lease := lock(t, d.client(redlock.WithDriftFactor(0.25)))
	awaitVotes(t, rival, 5)
	told := make(chan time.Time, 1)
	context.AfterFunc(lease.Context(), func() { told <- time.Now() })

	each(t, d.masters[:3], (*container.Node).Kill)
	killed := time.Now()
	_ = requireRefused(t, rival, redlock.ErrNoQuorum)

	awaitLoss(t, lease)
	assert.Less(t, lease.Until().Sub(killed), shortTTL, "no renewal counts without a majority")
	assert.Less(t, (<-told).Sub(lease.Until()), shortTTL/4, "the holder is told before its votes expire")

	each(t, d.masters[:3], restartFromSnapshot)
	requireSuccession(t, lease, rival)
}

func TestPartitionIntoTwoAndThree(t *testing.T) {
	d := deploy(t, 5, shortTTL)
	minority, minorityLinks := d.proxiedClient()
	majority, majorityLinks := d.proxiedClient()
	stranded := lock(t, minority)
	awaitVotes(t, majority, 5)

	silence(minorityLinks[2:])
	silence(majorityLinks[:2])
	next := requireSuccession(t, stranded, majority)
	require.ErrorIs(t, stranded.Unlock(t.Context()), redlock.ErrLost)
	_ = requireRefused(t, minority, redlock.ErrNoQuorum)

	// What the partition held back now arrives late, and must not harm the new holder.
	for i := range d.masters {
		minorityLinks[i].Heal()
		majorityLinks[i].Heal()
	}
	for i := range d.masters {
		awaitState(t, minority, redlock.Voting, i)
	}
	_ = requireRefused(t, minority, redlock.ErrHeld)
	require.NoError(t, next.Extend(t.Context()))
	require.NoError(t, next.Unlock(t.Context()))
	assert.Greater(t, lock(t, minority).Token(), next.Token())
}
