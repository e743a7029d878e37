// Package cache is get-or-load on a Redis of the caller's. A hit is one GET. On a
// miss one loader runs, across all processes, and the other readers wait for it.
//
// Change the source first, and then call [Cache.Invalidate]. No Get that begins
// after that returns what was loaded before, even if a loader was under way or
// had been paused past its lease. That does not rest on the lock, which only saves
// loads, and so is a [redlock.BestEffort] one.
package cache

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/redlock"
)

var (
	// ErrNotFound is what a Loader returns if the source has no such value. Get
	// returns it too, and remembers it briefly.
	ErrNotFound = errors.New("not found")
	// ErrForeignKey says that the key holds something that this package did not
	// write. It is left as it is.
	ErrForeignKey = errors.New("the key holds something other than a cache entry")
	// ErrPanicked says that the Loader panicked. The message has its stack.
	ErrPanicked = errors.New("the loader panicked")
)

// Loader reads a value from its source. It serves all who wait for the key, so its
// context has the first caller's values but ends only with [WithTimeout].
type Loader func(ctx context.Context) ([]byte, error)

// Cache is safe for concurrent use. A process should share one.
type Cache struct {
	settings
	locks *redlock.Client
	rdb   redis.UniversalClient

	misses  atomic.Int64 // numbers the misses; see result.covers
	mu      sync.Mutex
	flights map[string]*flight
}

// New returns a cache that keeps values in rdb for at most ttl. That may be a Redis
// Cluster, or one of the masters. Bad arguments are [redlock.ErrConfig].
func New(locks *redlock.Client, rdb redis.UniversalClient, ttl time.Duration, opts ...Option) (*Cache, error) {
	if locks == nil || rdb == nil {
		return nil, configError("a client is nil")
	}
	s, err := newSettings(ttl, opts)
	if err != nil {
		return nil, err
	}
	if s.strictLock && locks.Settings().BestEffort {
		return nil, configError("StrictLock needs a client that was made without WithBestEffort")
	}
	return &Cache{settings: s, locks: locks, rdb: rdb, flights: map[string]*flight{}}, nil
}

// Get returns the value at key, after loading it if there is none. The slice is the
// caller's own. If ctx ends, Get returns and the load goes on for the others.
// A Loader's error is not stored. It goes to all in this process who wait for it, except
// that a Get that began after an Invalidate loads again.
//
// A loader that returns no bytes gives an empty value, which is cached like any other. A loader that
// loses its lease runs on and answers its own readers, but stores nothing if another has begun since.
func (c *Cache) Get(ctx context.Context, key string, load Loader) ([]byte, error) {
	if key == "" || load == nil {
		return nil, configError("Get needs a key and a loader")
	}
	found, err := c.read(ctx, key)
	if err == nil && !found.settled() {
		found, err = c.await(ctx, key, load)
	}
	if err == nil && found == notFound {
		err = ErrNotFound
	}
	if err != nil {
		return nil, keyError(key, err)
	}
	return found.value(), nil
}

// Invalidate drops the key's entry, and keeps a load that is under way from being
// stored. It needs no lock, and so works while the masters are down.
func (c *Cache) Invalidate(ctx context.Context, key string) error {
	if key == "" {
		return configError("Invalidate needs a key")
	}
	if err := c.drop(ctx, key); err != nil {
		return keyError(key, err)
	}
	return nil
}

func keyError(key string, err error) error { return fmt.Errorf("cache: %.100q: %w", key, err) }
