package fence_test

import (
	"testing"

	"github.com/alicebob/miniredis/v2"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/fencetest"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
	"github.com/quorate/quorate/redlock/fence"
)

func TestAVolatilePolicyKeepsTheFence(t *testing.T) {
	t.Parallel()
	ctx, server := rig.Context(t), bedtest.Master(t)
	r := redisResource(server.Admin(), "key")
	bedtest.Evict(t, "volatile-lru", server)
	require.NoError(t, r.Set(ctx, tokenB, "new"))
	bedtest.Evict(t, "volatile-lru", server)
	require.ErrorIs(t, r.Set(ctx, tokenA, "stale"), fence.ErrStale)
	r.RequireValue(t, "new")
}

func TestAnEvictedKeyIsNotTakenForANewOne(t *testing.T) {
	t.Parallel()
	ctx, server := rig.Context(t), bedtest.Master(t)
	fenced, versioned := redisResource(server.Admin(), "fenced"), redisResource(server.Admin(), "versioned")
	require.NoError(t, fenced.Set(ctx, tokenB, "new"))
	require.NoError(t, versioned.Update(ctx, fencetest.AppendX))
	bedtest.Evict(t, "allkeys-lru", server)

	_, getErr := fenced.Get(ctx, tokenA)
	_, peekErr := fenced.Peek(ctx)
	updateErr := versioned.Update(ctx, func(old string) (string, error) {
		t.Errorf("change was given %q", old)
		return old, nil
	})
	for i, err := range []error{fenced.Set(ctx, tokenA, "stale"), getErr, peekErr, updateErr} {
		require.ErrorIs(t, err, redlock.ErrConfig, "call %d", i)
		require.ErrorContains(t, err, "allkeys-lru", "call %d", i)
	}
	require.Zero(t, server.Admin().DBSize(ctx).Val())
}

func TestAnUpdateDoesNotReplaceOneThatWasEvicted(t *testing.T) {
	t.Parallel()
	ctx, server := rig.Context(t), bedtest.Master(t)
	r := redisResource(server.Admin(), "key")
	err := r.Update(ctx, func(old string) (string, error) {
		require.NoError(t, r.Update(ctx, fencetest.AppendX))
		bedtest.Evict(t, "allkeys-random", server)
		return old + "y", nil
	})
	require.ErrorContains(t, err, "allkeys-random")
}

func TestOnMiniredis(t *testing.T) {
	t.Parallel()
	rdb := connect(t, miniredis.RunT(t).Addr())
	fencetest.RequireFences(t, redisResource(rdb, "fenced"))
	versioned := redisResource(rdb, "versioned")
	versioned.RequireValue(t, "")
	require.NoError(t, versioned.Update(t.Context(), fencetest.AppendX))
	versioned.RequireValue(t, "x")
}
