package failover

import (
	"context"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

// promptSeeds is the promise of a test that moves its seeds at once.
var promptSeeds = redlock.WithAddressLag(time.Second)

func oneShardClient(t *testing.T, seed string, opts ...redlock.Option) *redlock.Client {
	return rig.Dial(t, []string{"redis+cluster://" + seed}, shortTTL, opts...)
}

// startOneShard returns a pair whose replica may take over.
func startOneShard(t *testing.T) replicatedCluster {
	c := startShards(t, 1)
	awaitPaced(t, "the replica is not just started", func() bool {
		uptime, err := testbed.Info(t.Context(), c.heir, "server", "uptime_in_seconds")
		require.NoError(t, err)
		return uptime != "0" && uptime != "1" && uptime != "2"
	})
	c.countServers(2)
	return c
}

func TestOneShardIsTakenOver(t *testing.T) {
	c := startOneShard(t)
	ctx, holder := t.Context(), oneShardClient(t, c.owner.Front.Addr())
	// Redis 7.0 marks a node as failed only on the word of another master, which needs no slots.
	spare, err := c.AddNode(ctx)
	require.NoError(t, err)
	lease := lock(t, holder)

	partition(t, c.Partition(c.owner, spare))
	require.NoError(t, c.Seize(ctx, c.heir, "TAKEOVER"))
	rival := requireSuccession(t, lease, oneShardClient(t, c.heir.Front.Addr()))

	// By now the old master lists its replica as failed, and so not in CLUSTER SLOTS.
	require.Eventually(t, func() bool {
		return strings.Contains(c.owner.Admin().ClusterNodes(ctx).Val(), "slave,fail ")
	}, rig.Patience, 50*time.Millisecond)
	c.requireShutOut(oneShardClient(t, c.owner.Front.Addr()))

	// A new client hears the old master first, as the new one is slow to answer.
	slow := bedtest.Proxy(t, c.heir.Addr())
	slow.Delay(400 * time.Millisecond)
	dial := func(ctx context.Context, network, addr string) (net.Conn, error) {
		if addr == c.heir.Front.Addr() {
			addr = slow.Addr()
		}
		return new(net.Dialer).DialContext(ctx, network, addr)
	}
	seeds := []string{c.owner.Front.Addr(), c.heir.Front.Addr()}
	late := c.borrow(redis.NewClusterClient(&redis.ClusterOptions{Addrs: seeds, Dialer: dial}), redlock.WithRoundTimeout(5*time.Second))
	_, err = late.TryLock(ctx, lockName)
	slow.Delay(0)
	require.NoError(t, rival.Err())
	require.Error(t, err, "two holders")
	_ = rival.Unlock(ctx) // it is free either way
	next := lock(t, late)
	require.Greater(t, next.Token(), rival.Token())
	_ = next.Unlock(ctx)

	// A client that has heard of the new master does not go back to the old one.
	require.NoError(t, c.heir.Kill())
	c.requireShutOut(late)
}

// The holder's seed goes on leading to the old master, and the holder reaches no other node.
func TestOneShardIsCutOffWithTheHolder(t *testing.T) {
	c := startOneShard(t)
	holder := c.clientBesideOwner([]string{c.owner.Addr()})
	lease := lock(t, holder)
	c.seize("TAKEOVER")
	requireSuccession(t, lease, oneShardClient(t, c.heir.Front.Addr()))
	c.requireShutOut(holder)
}

// The holder calls no roll, and has only its seed to go by.
func TestOneShardWithAStatedLagAsksTheSeeds(t *testing.T) {
	t.Parallel()
	for name, move := range map[string]func(seed *testbed.Proxy, heir *testbed.Member){
		"the seed leads to the new master": func(seed *testbed.Proxy, heir *testbed.Member) { seed.Retarget(heir.Addr()) },
		"the seed does not answer":         func(seed *testbed.Proxy, _ *testbed.Member) { seed.Blackhole() },
	} {
		t.Run(name, func(t *testing.T) {
			c := startOneShard(t)
			seed := bedtest.Proxy(t, c.owner.Addr())
			holder := c.clientBesideOwner([]string{seed.Addr()}, promptSeeds)
			lease := lock(t, holder)

			c.seize("TAKEOVER")
			move(seed, c.heir)
			requireSuccession(t, lease, oneShardClient(t, c.heir.Front.Addr(), promptSeeds))
			c.requireShutOut(holder)
		})
	}
}

func TestOneShardWithAStatedLagNeedsNoReplica(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(*testbed.Process) error{
		"killed": (*testbed.Process).Kill,
		"frozen": (*testbed.Process).Pause,
	} {
		t.Run(name, func(t *testing.T) {
			c := startOneShard(t)
			c.requireUndisturbed(func() error { return fault(c.heir.Process) }, promptSeeds)
		})
	}
}
