package fence_test

import (
	"context"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/fencetest"
	"github.com/quorate/quorate/redlock/fence"
)

const tokenA, tokenB = fencetest.TokenA, fencetest.TokenB

// newKey returns a key on a server of its own.
func newKey(t *testing.T) fencetest.Resource {
	return redisResource(connect(t, bedtest.Master(t).Addr()), "key")
}

// connect returns a client with go-redis's defaults, which send a script again.
func connect(t *testing.T, addr string) *redis.Client {
	rdb := redis.NewClient(&redis.Options{Addr: addr})
	t.Cleanup(func() { _ = rdb.Close() })
	return rdb
}

func redisResource(rdb redis.UniversalClient, key string) fencetest.Resource {
	return fencetest.Resource{
		Get: func(ctx context.Context, token int64) (string, error) { return fence.Get(ctx, rdb, key, token) },
		Set: func(ctx context.Context, token int64, value string) error {
			return fence.Set(ctx, rdb, key, token, value)
		},
		Update: func(ctx context.Context, change func(string) (string, error)) error {
			return fence.Update(ctx, rdb, key, change)
		},
		Peek: func(ctx context.Context) (string, error) { return fence.Peek(ctx, rdb, key) },
	}
}
