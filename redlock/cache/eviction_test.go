package cache_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/bedtest"
)

func TestEvictionNeverLetsAStaleValueIn(t *testing.T) {
	for _, policy := range []string{"volatile-lru", "allkeys-lru"} {
		t.Run(policy, func(t *testing.T) {
			b := newBed(t, 1)
			c := b.cache()
			finish := b.stall(b.ctx, c, "old")
			bedtest.Evict(t, policy, b.store)
			require.Zero(t, b.rdb.Exists(b.ctx, key).Val(), "the claim is evicted")
			require.NoError(t, c.Invalidate(b.ctx, key))
			b.requireResult(finish, "old")
			b.requireGet(c, key, returning("new"), "new")
		})
	}
}
