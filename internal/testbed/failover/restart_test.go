package failover

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/redlock"
)

func TestRestartEmptyGivesOneHolder(t *testing.T) {
	d := deploy(t, 3, longTTL)
	holder := d.lockOnBareMajority()
	require.NoError(t, restartEmpty(d.masters[0]))
	requireOneHolder(t, holder, d.client())
}

func TestRestartFromAnOldSnapshotGivesOneHolder(t *testing.T) {
	d := deploy(t, 3, longTTL)
	require.NoError(t, testbed.Snapshot(t.Context(), d.masters[0]))
	holder := d.lockOnBareMajority()
	require.NoError(t, restartFromSnapshot(d.masters[0]))

	keys, err := d.masters[0].Admin().Keys(t.Context(), "*").Result()
	require.NoError(t, err)
	require.Len(t, keys, 1, "the snapshot has the ledger")
	require.NotContains(t, keys, lockName, "but not the lock")
	requireOneHolder(t, holder, d.client())
}

func TestOneLeaseOutlivesARollingRestart(t *testing.T) {
	d := deploy(t, 5, shortTTL)
	holder, rival := d.client(), d.client()
	lease := lock(t, holder)
	for i, node := range d.masters {
		awaitVotes(t, holder, 5)
		require.NoError(t, restartEmpty(node))
		_ = requireRefused(t, rival, redlock.ErrHeld)
		awaitState(t, holder, redlock.Voting, i)
		require.NoError(t, lease.Err())
	}
	// No master that granted the lease is left.
	require.NoError(t, lease.Extend(t.Context()))
	_ = requireRefused(t, rival, redlock.ErrHeld)
	require.NoError(t, lease.Unlock(t.Context()))
	assert.Greater(t, lock(t, rival).Token(), lease.Token())
}
