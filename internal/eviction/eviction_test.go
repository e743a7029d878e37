package eviction_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/eviction"
	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

const create = `return refuseIfEvicting() or redis.call('SET', KEYS[1], 'new')`

// noInfoInScripts goes before a script, which then runs as on a service that forbids INFO there.
const noInfoInScripts = `
local redis = {call = redis.call, error_reply = redis.error_reply, pcall = function() return {err = 'not allowed'} end}
`

// run creates a key, and returns how many scripts that took.
func run(ctx context.Context, rdb redis.UniversalClient, prelude, key string) (sent int, err error) {
	err = eviction.Run(ctx, rdb, key, func(checked bool) *redis.Cmd {
		sent++
		return rdb.Eval(ctx, prelude+eviction.Guard+create, []string{key}, checked)
	}).Err()
	return sent, err
}

func TestOnlyAllkeysPoliciesAreRefused(t *testing.T) {
	t.Parallel()
	ctx, server := rig.Context(t), bedtest.Master(t)
	for prelude, scripts := range map[string]int{"": 1, noInfoInScripts: 2} {
		for _, policy := range []string{"noeviction", "volatile-lru", "volatile-ttl"} {
			bedtest.Evict(t, policy, server)
			sent, err := run(ctx, server.Admin(), prelude, "key")
			require.NoError(t, err)
			require.Equal(t, scripts, sent)
		}
		for _, policy := range []string{"allkeys-lru", "allkeys-lfu", "allkeys-random"} {
			bedtest.Evict(t, policy, server)
			_, err := run(ctx, server.Admin(), prelude, "key")
			require.ErrorIs(t, err, redlock.ErrConfig)
			require.ErrorContains(t, err, "is "+policy+": set it to noeviction")
			require.Zero(t, server.Admin().Exists(ctx, "key").Val())
		}
	}
}

func TestThePolicyIsThatOfTheKeysServer(t *testing.T) {
	t.Parallel()
	ctx, nodes, shards := rig.Context(t), bedtest.Cluster(t, 3, 0).Nodes, bedtest.Masters(t, 2)
	cluster := redis.NewClusterClient(&redis.ClusterOptions{Addrs: testbed.Addrs(nodes)})
	defer cluster.Close()
	ring := redis.NewRing(&redis.RingOptions{Addrs: map[string]string{"a": shards[0].Addr(), "b": shards[1].Addr()}})
	defer ring.Close()
	for rdb, evicting := range map[redis.UniversalClient]testbed.Node{cluster: nodes[0], ring: shards[0]} {
		const keys = 30
		for i := range keys {
			require.NoError(t, rdb.Set(ctx, fmt.Sprint(i), "old", 0).Err())
		}
		bedtest.Evict(t, "allkeys-lru", evicting)
		for i := range keys {
			evicted := rdb.Exists(ctx, fmt.Sprint(i)).Val() == 0
			_, err := run(ctx, rdb, noInfoInScripts, fmt.Sprint(i))
			require.Equal(t, evicted, err != nil, "key %d: %v", i, err)
		}
	}
}

func TestAnACLThatHidesThePolicyIsRefused(t *testing.T) {
	t.Parallel()
	ctx, rdb := rig.Context(t), bedtest.Master(t).Admin()
	require.NoError(t, rdb.Do(ctx, "acl", "setuser", "default", "-info").Err())
	_, err := run(ctx, rdb, "", "key")
	require.ErrorIs(t, err, redlock.ErrConfig)
	require.ErrorContains(t, err, "+info")
}

func TestAServerWithoutInfoPasses(t *testing.T) {
	t.Parallel()
	ctx, rdb := rig.Context(t), bedtest.Master(t, testbed.WithArgs("--rename-command", "INFO", "HIDDEN")).Admin()
	_, err := run(ctx, rdb, "", "key")
	require.NoError(t, err)
	require.Equal(t, "new", rdb.Get(ctx, "key").Val())
}
