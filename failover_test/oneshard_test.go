package failover

import (
	"context"
	"errors"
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

// oneShardOptions are given to every client of a Cluster with one shard. These tests move
// their seeds at once.
var oneShardOptions = []redlock.Option{redlock.WithAddressLag(0)}

func oneShardClient(t *testing.T, seeds ...string) *redlock.Client {
	return rig.Dial(t, []string{"redis+cluster://" + strings.Join(seeds, ",")}, shortTTL, oneShardOptions...)
}

func TestOneShardIsTakenOver(t *testing.T) {
	c := startShards(t, 1)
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
	// A new client asks the old master first, and the new one is slow to answer.
	slow := bedtest.Proxy(t, c.heir.Addr())
	slow.Delay(400 * time.Millisecond)
	dial := func(ctx context.Context, network, addr string) (net.Conn, error) {
		if addr == c.heir.Front.Addr() {
			addr = slow.Addr()
		}
		return new(net.Dialer).DialContext(ctx, network, addr)
	}
	seedsOld := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{c.owner.Front.Addr()}, Dialer: dial})
	late := c.borrow(seedsOld, redlock.WithAddressLag(0), redlock.WithRoundTimeout(5*time.Second))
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

// The holder cannot reach the replica, and has only its seed to go by.
func TestOneShardWithASilentReplicaAsksTheSeeds(t *testing.T) {
	t.Parallel()
	for name, move := range map[string]func(seed *testbed.Proxy, heir *testbed.Member){
		"the seed leads to the new master": func(seed *testbed.Proxy, heir *testbed.Member) { seed.Retarget(heir.Addr()) },
		"the seed does not answer":         func(seed *testbed.Proxy, _ *testbed.Member) { seed.Blackhole() },
	} {
		t.Run(name, func(t *testing.T) {
			c := startShards(t, 1)
			seed := bedtest.Proxy(t, c.owner.Addr())
			holder := c.clientBesideOwner([]string{seed.Addr()}, oneShardOptions...)
			lease := lock(t, holder)

			c.seize("TAKEOVER")
			move(seed, c.heir)
			requireSuccession(t, lease, oneShardClient(t, c.heir.Front.Addr()))
			c.requireShutOut(holder)
		})
	}
}

func TestOneShardNeedsNoReplica(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(*testbed.Process) error{
		"killed": (*testbed.Process).Kill,
		"frozen": (*testbed.Process).Pause,
	} {
		t.Run(name, func(t *testing.T) {
			c := startShards(t, 1)
			c.requireUndisturbed(func() error { return fault(c.heir.Process) })
		})
	}
}

func TestOneShardCountsAsAHostName(t *testing.T) {
	c := startShards(t, 1)
	c.seize("TAKEOVER")
	client := rig.Dial(t, []string{"redis+cluster://" + c.heir.Front.Addr()}, shortTTL)
	var left time.Duration
	require.Eventually(t, func() bool {
		_, err := client.TryLock(t.Context(), lockName)
		quarantine, found := errors.AsType[*redlock.QuarantineError](err)
		if found {
			left = quarantine.Left
		}
		return found
	}, rig.Patience, 50*time.Millisecond)
	require.Greater(t, left, 30*time.Second)
}
