package testbed_test

import (
	"errors"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
)

func skipIfUnsupported(t *testing.T, err error) {
	t.Helper()
	if errors.Is(err, errors.ErrUnsupported) {
		t.Skip(err)
	}
	require.NoError(t, err)
}

func TestSentinelsDeposeAPartitionedMaster(t *testing.T) {
	t.Parallel()
	ctx, group := t.Context(), bedtest.SentinelGroup(t, 1, testbed.WithPassword("secret"))
	old, err := group.Master(ctx)
	require.NoError(t, err)
	holder := redis.NewClient(&redis.Options{Addr: old.Front.Addr(), Password: "secret", Dialer: old.Dial})
	defer holder.Close()

	skipIfUnsupported(t, group.Partition(old))
	require.NoError(t, holder.Set(ctx, "lock", "holder", 0).Err())
	promoted, err := group.AwaitFailover(ctx, old)
	require.NoError(t, err)
	require.True(t, promoted.Admin().SetNX(ctx, "lock", "rival", 0).Val(), "the write crossed the partition")
	require.Equal(t, "holder", holder.SetArgs(ctx, "lock", "renewed", redis.SetArgs{Get: true}).Val())

	conn, err := old.Dial(ctx, "tcp", group.Sentinels[0].Front.Addr())
	require.NoError(t, err)
	defer conn.Close()
	inside := newWire(t, conn)
	inside.send("PING")
	inside.requireSilence()
	group.Rejoin()
	inside.expect("+PONG")
}

func TestClusterReplacesAPartitionedMaster(t *testing.T) {
	t.Parallel()
	ctx, cluster := t.Context(), bedtest.Cluster(t, 3, 1)
	slot, err := cluster.Slot(ctx, "lock")
	require.NoError(t, err)
	old, err := cluster.Owner(ctx, "lock")
	require.NoError(t, err)

	skipIfUnsupported(t, cluster.Partition(old))
	require.NoError(t, old.Admin().Set(ctx, "lock", "holder", 0).Err())
	promoted, err := cluster.AwaitFailover(ctx, slot, old)
	require.NoError(t, err)
	require.True(t, promoted.Admin().SetNX(ctx, "lock", "rival", 0).Val(), "the write crossed the partition")
	dial(t, old.Front.Addr()).ask("PING", "+PONG")

	cluster.Rejoin()
	awaitInfo(t, old, "replication", "role", "slave")
}

func TestClusterReshards(t *testing.T) {
	t.Parallel()
	ctx, cluster := t.Context(), bedtest.Cluster(t, 2, 0)
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: testbed.FrontAddrs(cluster.Nodes)})
	defer client.Close()
	require.NoError(t, client.MSet(ctx, "{a}1", "one", "{a}2", "two").Err())
	slot, err := cluster.Slot(ctx, "a")
	require.NoError(t, err)
	source, err := cluster.Owner(ctx, "a")
	require.NoError(t, err)
	added, err := cluster.AddNode(ctx)
	require.NoError(t, err)

	migration, err := cluster.BeginMigration(ctx, slot, added)
	require.NoError(t, err)
	require.NoError(t, migration.MoveKeys(ctx, "{a}1"))
	require.ErrorContains(t, source.Admin().Get(ctx, "{a}1").Err(), "ASK")
	require.Equal(t, "two", source.Admin().Get(ctx, "{a}2").Val())
	require.NoError(t, migration.Finish(ctx))
	require.Equal(t, "two", added.Admin().Get(ctx, "{a}2").Val())

	require.ErrorContains(t, cluster.RemoveNode(ctx, added), "still serves")
	require.NoError(t, cluster.MoveSlot(ctx, slot, source))
	require.NoError(t, cluster.RemoveNode(ctx, added))
	require.Contains(t, source.Admin().ClusterInfo(ctx).Val(), "cluster_known_nodes:2")
	require.Equal(t, "one", client.Get(ctx, "{a}1").Val())
}
