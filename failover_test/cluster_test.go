package failover

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/master"
	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
)

// replicatedCluster is three masters, of which the one with the lock has a replica.
type replicatedCluster struct {
	*replicated
	*testbed.Cluster
	owner, heir *testbed.Member
}

func startCluster(t *testing.T) replicatedCluster {
	t.Helper()
	t.Parallel()
	ctx, cluster, layout := t.Context(), bedtest.Cluster(t, 3, 0), master.Layout{Cluster: true}
	for _, node := range cluster.Nodes {
		require.NoError(t, master.SkipQuarantine(ctx, node.Admin(), layout, shortTTL))
	}
	owner, err := cluster.Owner(ctx, lockName)
	require.NoError(t, err)
	heir, err := cluster.AddNode(ctx)
	require.NoError(t, err)
	require.NoError(t, cluster.Replicate(ctx, heir, owner))

	url := "redis+cluster://" + strings.Join(testbed.FrontAddrs(cluster.Nodes), ",")
	return replicatedCluster{&replicated{t: t, url: url, old: owner, replica: heir, failOver: func() {
		_, err := cluster.AwaitFailover(ctx, layout.Shard(lockName), owner)
		require.NoError(t, err)
	}}, cluster, owner, heir}
}

func TestClusterFailover(t *testing.T) {
	t.Parallel()
	testOutages(t, func(t *testing.T) *replicated { return startCluster(t).replicated })
}

func TestClusterMasterIsPartitionedWithTheHolder(t *testing.T) {
	c := startCluster(t)
	// Or it would stop serving by itself, as early as the others give up on it.
	require.NoError(t, c.owner.Admin().ConfigSet(t.Context(), "cluster-node-timeout", "600000").Err())
	holder := c.borrow(redis.NewClusterClient(&redis.ClusterOptions{Addrs: testbed.FrontAddrs(c.Nodes), Dialer: c.owner.Dial}))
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
	distant := slices.DeleteFunc(slices.Clone(c.Nodes[:3]), func(node *testbed.Member) bool { return node == c.owner })
	distant[0].Front.Delay(150 * time.Millisecond)
	distant[1].Front.Delay(400 * time.Millisecond)
	client := c.client()
	before := lock(t, client)

	require.NoError(t, testbed.AwaitReplicated(t.Context(), c.owner, c.heir))
	require.NoError(t, c.heir.Admin().ClusterFailover(t.Context()).Err())
	c.failOver()
	requireSuccession(t, before, c.client())
}
