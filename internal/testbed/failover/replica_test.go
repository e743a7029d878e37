package failover

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/redlock"
)

// failOver is the failover that loses a lock. The first master's replica is cut
// off, the lock is taken, the master is killed, and the replica takes its place.
func (d *deployment) failOver(takeLock func()) {
	d.t.Helper()
	replica := d.replicate(d.masters[0])
	// The link is closed too, or the kernel would deliver its writes after the outage.
	require.NoError(d.t, replica.Disconnect())
	require.NoError(d.t, d.masters[0].Admin().ClientKillByFilter(d.t.Context(), "TYPE", "replica").Err())
	takeLock()
	require.NoError(d.t, d.masters[0].Kill())
	require.NoError(d.t, replica.Reconnect())
	require.NoError(d.t, testbed.Promote(d.t.Context(), replica))
	d.masters[0] = replica
}

func TestFailoverGivesAPlainLockTwoHolders(t *testing.T) {
	d := deploy(t, 1, longTTL)
	setNX := func(holder string) (won bool) {
		reply := d.masters[0].Admin().Do(t.Context(), "SET", lockName, holder, "NX", "PX", longTTL.Milliseconds())
		return reply.Val() == "OK"
	}
	var firstUntil time.Time
	d.failOver(func() {
		firstUntil = time.Now().Add(longTTL)
		require.True(t, setNX("first"))
		require.False(t, setNX("second"))
	})
	assert.True(t, setNX("second"), "the promoted replica grants the lock again")
	assert.True(t, time.Now().Before(firstUntil), "while the first holder's lease runs")
}

func TestFailoverGivesQuorateOneHolder(t *testing.T) {
	t.Parallel()
	for _, n := range []int{1, 5} {
		t.Run(fmt.Sprint("N=", n), func(t *testing.T) {
			d := deploy(t, n, longTTL)
			var holder *redlock.Lease
			d.failOver(func() { holder = d.lockOnBareMajority() })
			requireOneHolder(t, holder, d.client())
		})
	}
}

func TestLockingResumesOnThePromotedReplica(t *testing.T) {
	d := deploy(t, 1, shortTTL)
	var holder *redlock.Lease
	d.failOver(func() { holder = lock(t, d.client()) })
	promoted := time.Now()
	requireSuccession(t, holder, d.client())
	// The old master might have been alive, and takes 4 s to be seen as deposed.
	assert.Greater(t, time.Since(promoted), shortTTL+4*time.Second)
}
