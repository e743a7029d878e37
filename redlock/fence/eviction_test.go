package fence_test

import (
	"testing"

	"github.com/alicebob/miniredis/v2"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
	"github.com/quorate/quorate/redlock/fence"
)

func TestAVolatilePolicyKeepsTheFence(t *testing.T) {
	t.Parallel()
	ctx, server := rig.Context(t), bedtest.Master(t)
	r := redisResource(server.Admin(), "key")
	bedtest.Evict(t, "volatile-lru", server)
	require.NoError(t, r.set(ctx, tokenB, "new"))
	bedtest.Evict(t, "volatile-lru", server)
	require.ErrorIs(t, r.set(ctx, tokenA, "stale"), fence.ErrStale)
	r.requireValue(t, "new")
}

func TestAnEvictedKeyIsNotTakenForANewOne(t *testing.T) {
	t.Parallel()
	ctx, server := rig.Context(t), bedtest.Master(t)
	fenced, versioned := redisResource(server.Admin(), "fenced"), redisResource(server.Admin(), "versioned")
	require.NoError(t, fenced.set(ctx, tokenB, "new"))
	require.NoError(t, versioned.update(ctx, appendX))
	bedtest.Evict(t, "allkeys-lru", server)

	_, getErr := fenced.get(ctx, tokenA)
	_, peekErr := fenced.peek(ctx)
	updateErr := versioned.update(ctx, func(old string) (string, error) {
		t.Errorf("change was given %q", old)
		return old, nil
	})
	for i, err := range []error{fenced.set(ctx, tokenA, "stale"), getErr, peekErr, updateErr} {
		require.ErrorIs(t, err, redlock.ErrConfig, "call %d", i)
		require.ErrorContains(t, err, "allkeys-lru", "call %d", i)
	}
	require.Zero(t, server.Admin().DBSize(ctx).Val())
}

func TestAnUpdateDoesNotReplaceOneThatWasEvicted(t *testing.T) {
	t.Parallel()
	ctx, server := rig.Context(t), bedtest.Master(t)
	r := redisResource(server.Admin(), "key")
	err := r.update(ctx, func(old string) (string, error) {
		require.NoError(t, r.update(ctx, appendX))
		bedtest.Evict(t, "allkeys-random", server)
		return old + "y", nil
	})
	require.ErrorContains(t, err, "allkeys-random")
}

func TestOnMiniredis(t *testing.T) {
	t.Parallel()
	rdb := connect(t, miniredis.RunT(t).Addr())
	requireFences(t, redisResource(rdb, "fenced"))
	versioned := redisResource(rdb, "versioned")
	versioned.requireValue(t, "")
	require.NoError(t, versioned.update(t.Context(), appendX))
	versioned.requireValue(t, "x")
}
