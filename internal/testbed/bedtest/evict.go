package bedtest

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
)

// Evict gives servers a maxmemory-policy, and has them evict every key that it
// allows. They keep the policy, and have no memory limit afterwards.
func Evict[N testbed.Node](t testing.TB, policy string, nodes ...N) {
	t.Helper()
	for _, node := range nodes {
		ctx, admin := t.Context(), node.Admin()
		require.NoError(t, admin.ConfigSet(ctx, "maxmemory-policy", policy).Err())
		require.NoError(t, admin.ConfigSet(ctx, "maxmemory-eviction-tenacity", "100").Err()) // in one go
		require.NoError(t, admin.ConfigSet(ctx, "maxmemory", "1").Err())
		require.NoError(t, admin.ConfigSet(ctx, "maxmemory", "0").Err())
	}
}
