package cache_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
	"github.com/quorate/quorate/redlock/cache"
)

const key = "k"

// bed is masters, and a separate Redis for the values.
type bed struct {
	*rig.Rig
	t     *testing.T
	ctx   context.Context
	store *testbed.Process
	rdb   *redis.Client
}

func newBed(t *testing.T, masters int) *bed {
	t.Parallel()
	store := bedtest.Master(t)
	return &bed{rig.New(t, masters, redlock.DefaultMaxTTL), t, rig.Context(t), store, store.Admin()}
}

// cache stands for one process.
func (b *bed) cache(opts ...cache.Option) *cache.Cache { return b.cacheOn(b.Client(), b.rdb, opts...) }

func (b *bed) cacheOn(locks *redlock.Client, rdb redis.UniversalClient, opts ...cache.Option) *cache.Cache {
	c, err := cache.New(locks, rdb, time.Hour, opts...)
	require.NoError(b.t, err)
	return c
}

func (b *bed) connect(addr string) *redis.Client {
	rdb := redis.NewClient(&redis.Options{Addr: addr})
	b.t.Cleanup(func() { rdb.Close() })
	return rdb
}

func (b *bed) requireGet(c *cache.Cache, key string, load cache.Loader, want string) {
	b.t.Helper()
	got, err := c.Get(b.ctx, key, load)
	require.NoError(b.t, err)
	require.Equal(b.t, want, string(got))
}

func (b *bed) await(condition func() bool) {
	b.t.Helper()
	require.Eventually(b.t, condition, rig.Patience, time.Millisecond)
}

func returning(value string) cache.Loader {
	return func(context.Context) ([]byte, error) { return []byte(value), nil }
}

func mustNotLoad(context.Context) ([]byte, error) { return nil, errors.New("loaded needlessly") }

// start begins a Get, and returns a function that waits for its result.
func start(ctx context.Context, c *cache.Cache, load cache.Loader) func() (string, error) {
	var value []byte
	var err error
	var running sync.WaitGroup
	running.Go(func() { value, err = c.Get(ctx, key, load) })
	return func() (string, error) {
		running.Wait()
		return string(value), err
	}
}

// stall begins a Get, and returns once its loader has read value. The loader then
// ignores its context until finish, which returns the Get's result.
func (b *bed) stall(ctx context.Context, c *cache.Cache, value string) (finish func() (string, error)) {
	loading, proceed := make(chan struct{}), make(chan struct{})
	result := start(ctx, c, func(ctx context.Context) ([]byte, error) {
		close(loading)
		<-proceed
		return []byte(value), ctx.Err()
	})
	select {
	case <-loading:
	case <-b.ctx.Done():
		b.t.Fatal("the loader never ran")
	}
	return func() (string, error) {
		close(proceed)
		return result()
	}
}

func (b *bed) requireResult(result func() (string, error), want string) {
	b.t.Helper()
	got, err := result()
	require.NoError(b.t, err)
	require.Equal(b.t, want, got)
}
