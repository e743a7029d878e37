package migration_test

import (
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

func TestALeaseOutlastsTheRotationOfAPassword(t *testing.T) {
	t.Parallel()
	master := rig.New(t, 1, redlock.DefaultMaxTTL, testbed.WithUser("orders", "first", "~*", "&*", "+@all")).Masters[0]
	ctx, addr, admin := rig.Context(t), master.Addr(), master.Admin()

	var password atomic.Pointer[string] // store each new one here
	password.Store(new("first"))
	rdb := redis.NewClient(&redis.Options{
		Addr:                addr,
		CredentialsProvider: func() (string, string) { return "orders", *password.Load() },
	})
	client, err := redlock.New([]redis.UniversalClient{rdb})
	require.NoError(t, err)
	defer rdb.Close()
	defer client.Close()
	lease, err := client.Lock(ctx, "export")
	require.NoError(t, err)

	require.NoError(t, admin.ACLSetUser(ctx, "orders", ">second").Err())
	password.Store(new("second"))
	require.NoError(t, admin.ACLSetUser(ctx, "orders", "<first").Err())
	// Redis keeps the connections that have logged in, so they are ended to make the client do so again.
	require.Positive(t, admin.ClientKillByFilter(ctx, "user", "orders").Val())

	require.NoError(t, testbed.Await(ctx, func() error { return lease.Extend(ctx) }))
	_, err = client.Lock(ctx, "import")
	require.NoError(t, err)
	require.NoError(t, lease.Unlock(ctx))
}
