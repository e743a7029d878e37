package failover

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

// A dead replica leaves the primary's list at once, and a frozen one stays on it.
var replicaFaults = map[string]func(*testbed.Process) error{
	"killed": (*testbed.Process).Kill,
	"frozen": (*testbed.Process).Pause,
}

// requireNoPauseWithoutAReplica uses a MaxTTL whose quarantine would outlast every wait.
func requireNoPauseWithoutAReplica(t *testing.T, replicas int, opts ...redlock.Option) {
	t.Parallel()
	for name, fault := range replicaFaults {
		t.Run(name, func(t *testing.T) {
			g := startGroup(t, replicas, proofTTL)
			dial := func() *redlock.Client { return rig.Dial(t, []string{g.Primary.Addr()}, proofTTL, opts...) }
			holder := dial()
			// This client states no lag, so it calls the roll.
			counter := rig.Dial(t, []string{g.Primary.Addr()}, proofTTL)
			countGroup(t, counter, g)
			require.NoError(t, counter.Close())
			lease := lock(t, holder, redlock.TTL(keptTTL))

			require.NoError(t, fault(g.Replicas[0]))
			requireRenewedSince(t, lease, time.Now())
			require.NoError(t, lease.Unlock(rig.Context(t)))
			require.Greater(t, lock(t, dial()).Token(), lease.Token())
		})
	}
}

func TestOneOfTwoReplicasIsDown(t *testing.T) { requireNoPauseWithoutAReplica(t, 2) }

func TestEveryEntranceKeepsItsLeaseWithOneOfTwoReplicas(t *testing.T) {
	ways := buildEntrances(t)
	g := startGroup(t, 2, defaultTTL)
	at := atAddress(g.Primary.Addr())
	countGroup(t, at.dial(t), g)
	ways.requireLeasesKept(t, at, func() { require.NoError(t, g.Replicas[0].Kill()) })
}

func TestOnlyReplicaIsDownWithAStatedLag(t *testing.T) {
	requireNoPauseWithoutAReplica(t, 1, redlock.WithAddressLag(time.Second))
}

// Zero is what a setting that nobody has filled in looks like, so it must promise nothing.
func TestLagOfZeroKeepsTheRollCall(t *testing.T) {
	g := startGroup(t, 1, shortTTL)
	countGroup(t, rig.Dial(t, []string{g.Primary.Addr()}, shortTTL), g)
	require.NoError(t, g.Replicas[0].Kill())

	client := rig.Dial(t, []string{g.Primary.Addr()}, shortTTL, redlock.WithAddressLag(0))
	awaitFailedRollCall(t, client)
	require.ErrorContains(t, requireRefused(t, client, redlock.ErrNoQuorum), "add a second one")
}

// The primary cannot tell a replica that is down from one that has been promoted.
func TestOnlyReplicaIsDownAtAPlainAddress(t *testing.T) {
	t.Parallel()
	for name, fault := range replicaFaults {
		t.Run(name, func(t *testing.T) {
			g := startGroup(t, 1, shortTTL)
			dial := func() *redlock.Client { return rig.Dial(t, []string{g.Primary.Addr()}, shortTTL) }
			holder, replica := dial(), g.Replicas[0]
			countGroup(t, holder, g)
			lease := lock(t, holder)

			require.NoError(t, fault(replica))
			awaitLoss(t, lease)
			for _, client := range []*redlock.Client{holder, dial()} {
				awaitFailedRollCall(t, client)
				err := requireRefused(t, client, redlock.ErrNoQuorum)
				for _, mend := range []string{"add a second one", "WithAddressLag", "redlock init --servers"} {
					require.ErrorContains(t, err, mend)
				}
			}

			require.NoError(t, replica.Restart(testbed.Empty))
			require.NoError(t, testbed.ReplicaOf(t.Context(), replica, g.Primary))
			require.Greater(t, lock(t, holder).Token(), lease.Token())
		})
	}
}
