package cache_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/redlock"
	"github.com/quorate/quorate/redlock/cache"
)

// asking returns a loader that asks another cache for the same key. It does not pass its
// own context on, as it could not if that cache were in another service.
func (b *bed) asking(other *cache.Cache, load cache.Loader) cache.Loader {
	return func(context.Context) ([]byte, error) { return other.Get(b.ctx, key, load) }
}

func TestLoaderMayAskACacheOnAnotherRedisForTheSameKey(t *testing.T) {
	t.Parallel()
	for _, who := range []string{"one client", "a client each"} {
		t.Run(who, func(t *testing.T) {
			b := newBed(t, 3)
			otherDatabase := redis.NewClient(&redis.Options{Addr: b.store.Addr(), DB: 1})
			defer otherDatabase.Close()
			locks := b.Client()
			var caches []*cache.Cache
			load := returning("v")
			for _, store := range []*redis.Client{b.rdb, otherDatabase, bedtest.Master(t).Admin()} {
				if who == "a client each" {
					locks = b.Client()
				}
				c := b.cacheOn(locks, store, cache.WithTimeout(10*time.Second))
				caches = append(caches, c)
				load = b.asking(c, load)
			}
			value, err := load(b.ctx)
			require.NoError(t, err)
			require.Equal(t, "v", string(value))
			for _, c := range caches {
				b.requireGet(c, key, mustNotLoad, "v")
			}
		})
	}
}

// requireReaderWaits checks that a reader on rdb waits for a load that is under way on the bed's store.
func (b *bed) requireReaderWaits(rdb *redis.Client, opts ...cache.Option) (result func() (string, error)) {
	var waits lockWaits
	var loads atomic.Int64
	opts = append(opts, cache.WithQuorumWait(time.Second))
	result = start(b.ctx, b.cacheOn(b.Client(redlock.WithObserver(&waits)), rdb, opts...), counting(&loads))
	b.await(func() bool { return waits.Load() > 2 || loads.Load() > 0 })
	require.Zero(b.t, loads.Load())
	return result
}

func TestOneRedisHasOneLoaderUnderAnyAddress(t *testing.T) {
	b := newBed(t, 1)
	finish := b.stall(b.ctx, b.cache(), "first")
	reader := b.requireReaderWaits(b.connect(bedtest.Proxy(t, b.store.Addr()).Addr()))
	b.requireResult(finish, "first")
	b.requireResult(reader, "first")
}

func TestOneRedisHasOneLoaderWhileAnotherRedisHasTheKeysLock(t *testing.T) {
	b := newBed(t, 1)
	finishOther := b.stall(b.ctx, b.cacheOn(b.Client(), bedtest.Master(t).Admin()), "other")
	finish := b.stall(b.ctx, b.cache(), "first")
	reader := b.requireReaderWaits(b.rdb)
	b.requireResult(finish, "first")
	b.requireResult(reader, "first")
	b.requireResult(finishOther, "other")
}

func TestStrictLockKeepsOneLoaderWhenItsRedisIsFlushed(t *testing.T) {
	b := newBed(t, 1)
	finish := b.stall(b.ctx, b.cache(cache.StrictLock()), "first")
	require.NoError(t, b.rdb.FlushAll(b.ctx).Err())
	reader := b.requireReaderWaits(b.rdb, cache.StrictLock())
	b.requireResult(finish, "first")
	b.requireResult(reader, "v")
}

func TestUserWhoMayNotReadTheIDOfTheRedisStillLoadsOnce(t *testing.T) {
	b := newBed(t, 1)
	require.NoError(t, b.rdb.ACLSetUser(b.ctx, "narrow", "on", ">secret", "+@all", "~"+key).Err())
	narrow := redis.NewClient(&redis.Options{Addr: b.store.Addr(), Username: "narrow", Password: "secret"})
	defer narrow.Close()
	finish := b.stall(b.ctx, b.cache(), "first")
	reader := b.requireReaderWaits(narrow)
	b.requireResult(finish, "first")
	b.requireResult(reader, "first")
}
