package failover

import (
	"errors"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/safety"
	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

var (
	slotted  = ledger.Layout{Cluster: true}
	lockSlot = slotted.Shard(lockName)
	// unhurried keeps a Cluster from failing over by itself, and a node that is cut off serving.
	unhurried = testbed.WithArgs("--cluster-node-timeout", "600000")
)

// replicatedCluster is a Cluster in which the master with the lock has a replica.
type replicatedCluster struct {
	*replicated
	*testbed.Cluster
	owner, heir *testbed.Member
}

func startCluster(t *testing.T, opts ...testbed.Option) replicatedCluster {
	t.Helper()
	return startShards(t, 3, opts...)
}

func startShards(t *testing.T, shards int, opts ...testbed.Option) replicatedCluster {
	t.Helper()
	t.Parallel()
	ctx, cluster := t.Context(), bedtest.Cluster(t, shards, 0, opts...)
	rig.AdmitCluster(t, shortTTL, cluster)
	owner, err := cluster.Owner(ctx, lockName)
	require.NoError(t, err)
	heir, err := cluster.AddNode(ctx)
	require.NoError(t, err)
	require.NoError(t, cluster.Replicate(ctx, heir, owner))

	url := "redis+cluster://" + strings.Join(testbed.FrontAddrs(cluster.Nodes), ",")
	return replicatedCluster{&replicated{t: t, url: url, old: owner, replica: heir, failOver: func() {
		_, err := cluster.AwaitFailover(ctx, lockSlot, owner)
		require.NoError(t, err)
	}}, cluster, owner, heir}
}

// clientBesideOwner returns a client that is on the owner's side of any partition.
func (c replicatedCluster) clientBesideOwner(seeds []string, opts ...redlock.Option) *redlock.Client {
	return c.borrow(redis.NewClusterClient(&redis.ClusterOptions{Addrs: seeds, Dialer: c.owner.Dial}), opts...)
}

// seize cuts the owner off from the other nodes, and has its replica take over.
func (c replicatedCluster) seize(mode string) {
	partition(c.t, c.Partition(c.owner))
	require.NoError(c.t, c.Seize(c.t.Context(), c.heir, mode))
}

// giveHeirTheOwnersAddress waits until every node has heard of it. One that hears it during
// an election drops its link to the heir, and with that its vote.
func (c replicatedCluster) giveHeirTheOwnersAddress() {
	ctx, addr := c.t.Context(), c.owner.Front.Addr()
	_, port, err := net.SplitHostPort(addr)
	require.NoError(c.t, err)
	require.NoError(c.t, c.heir.Admin().ConfigSet(ctx, "cluster-announce-port", port).Err())
	for _, node := range c.Nodes {
		require.NoError(c.t, testbed.Await(ctx, func() error {
			view := node.Admin().ClusterNodes(ctx).Val()
			if strings.Count(view, addr+"@") != 2 || strings.Contains(view, "disconnected") {
				return errors.New(view)
			}
			return nil
		}))
	}
}

// otherMaster returns a master that has neither the lock nor ever been a replica.
func (c replicatedCluster) otherMaster() *testbed.Member { return c.Without(c.owner).Nodes[0] }

func TestClusterFailover(t *testing.T) {
	t.Parallel()
	testOutages(t, func(t *testing.T) *replicated { return startCluster(t).replicated })
}

func TestClusterMasterIsPartitionedWithTheHolder(t *testing.T) {
	c := startCluster(t)
	// Or it would stop serving by itself, as early as the others give up on it.
	require.NoError(t, c.owner.Admin().ConfigSet(t.Context(), "cluster-node-timeout", "600000").Err())
	holder := c.clientBesideOwner(testbed.FrontAddrs(c.Nodes))
	rival := c.requireSafeFailover(holder, func() {
		partition(t, c.Partition(c.owner))
		c.failOver()
	})
	c.requireShutOut(holder)
	c.Rejoin()
	c.requireFollows(holder, rival)
}

func TestClusterNeedsNoReplica(t *testing.T) {
	c := startCluster(t)
	c.requireUndisturbed(func() error { return c.RemoveNode(t.Context(), c.heir) })
}

// A look-up needs one of the other masters, and a promoted node's quarantine both.
func TestClusterWaitsForDistantMasters(t *testing.T) {
	c := startCluster(t)
	distant := c.Without(c.owner).Nodes
	distant[0].Front.Delay(150 * time.Millisecond)
	distant[1].Front.Delay(400 * time.Millisecond)
	client := c.client()
	before := lock(t, client)

	require.NoError(t, testbed.AwaitReplicated(t.Context(), c.owner, c.heir))
	// The old master cannot follow the new one, so no proof ends the quarantine.
	require.NoError(t, c.heir.Admin().ACLSetUser(t.Context(), "default", "-psync", "-sync").Err())
	require.NoError(t, c.heir.Admin().ClusterFailover(t.Context()).Err())
	c.failOver()
	requireSuccession(t, before, c.client())
}

// The node that gets the slot was never promoted, and the deposed master still renews.
func TestClusterSlotMigratesRightAfterAFailover(t *testing.T) {
	c := startCluster(t, unhurried)
	ctx, rest := t.Context(), c.Without(c.owner)
	c.stopReplication()
	lease := lock(t, c.clientBesideOwner(testbed.FrontAddrs(c.Nodes)))

	c.seize("FORCE")
	require.NoError(t, rest.AwaitOwner(ctx, lockSlot, c.heir))
	require.NoError(t, rest.MoveSlot(ctx, lockSlot, c.otherMaster()))
	moved := time.Now()
	requireSuccession(t, lease, c.client())
	require.Greater(t, time.Since(moved), shortTTL+deposedWithin, "the quarantine was too short")
}

// The restart wipes out the node's own record of its promotion.
func TestClusterPromotionIsKnownAfterARestart(t *testing.T) {
	c := startCluster(t, unhurried)
	c.seize("FORCE")
	require.NoError(t, c.Without(c.owner).AwaitOwner(t.Context(), lockSlot, c.heir))
	require.NoError(t, c.heir.Restart(testbed.Empty))

	status := c.awaitQuarantine(c.client())
	require.Greater(t, status.QuarantineLeft, shortTTL+deposedWithin)
}

// awaitQuarantine returns the state of a master once it is seen to need a quarantine.
func (r *replicated) awaitQuarantine(client *redlock.Client) (state redlock.MasterStatus) {
	require.Eventually(r.t, func() bool {
		status, err := client.Status(r.t.Context())
		if err != nil {
			return false
		}
		state = status.Masters[0]
		return state.State == redlock.Quarantined
	}, rig.Patience, 50*time.Millisecond)
	return state
}

// The owner keeps its other slots, so every node goes on listing it as a master.
func TestClusterSlotIsGivenAwayWithNoMigration(t *testing.T) {
	c := startCluster(t, unhurried)
	ctx, idle := t.Context(), c.client()
	require.NoError(t, lock(t, idle).Unlock(ctx))
	time.Sleep(shortTTL + safety.ConfirmedFor) // then it makes no more look-ups, and its map goes stale
	lease := lock(t, c.client())

	partition(t, c.Partition(c.owner))
	require.NoError(t, c.AssignSlot(ctx, lockSlot, c.otherMaster()))
	next := requireSuccession(t, lease, c.client())
	_, err := idle.TryLock(ctx, lockName)
	require.Error(t, err, "two holders")

	c.Rejoin()
	_ = next.Unlock(ctx) // it is free either way
	require.Greater(t, lock(t, idle).Token(), next.Token())
}

// The holder's connections stay with the old master, at the address of the new one.
func TestClusterAddressPassesToThePromotedNode(t *testing.T) {
	c := startCluster(t, unhurried)
	holder := c.client()
	c.giveHeirTheOwnersAddress()

	c.requireFollows(holder, c.requireSafeFailover(holder, func() {
		c.seize("FORCE")
		c.owner.Front.Retarget(c.heir.Addr())
	}))
}

// The client's connection to that address leads to the old node, which redirects it there.
// go-redis closes such a connection, and best effort relies on that.
func TestBestEffortFollowsAnAddressToThePromotedNode(t *testing.T) {
	c := startCluster(t, unhurried)
	ctx, client := t.Context(), rig.Dial(t, []string{c.url}, shortTTL, redlock.WithBestEffort())
	require.NoError(t, lock(t, client).Unlock(ctx))

	require.NoError(t, testbed.AwaitReplicated(ctx, c.owner, c.heir))
	c.giveHeirTheOwnersAddress()
	c.owner.Front.Retarget(c.heir.Addr())
	require.NoError(t, c.heir.Admin().ClusterFailover(ctx).Err())
	require.NoError(t, testbed.Await(ctx, func() error {
		if role := c.owner.Admin().Info(ctx, "replication").Val(); !strings.Contains(role, "role:slave") {
			return errors.New("the old node is still a master")
		}
		return nil
	}))

	require.NoError(t, lock(t, client).Unlock(ctx))
}
