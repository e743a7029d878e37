package cache

import (
	"context"
	"sync"
	"time"

	"github.com/quorate/quorate/redlock"
)

// shortestWatchPause is the least time between two reads of a key by a process that waits for its lock.
const shortestWatchPause = 50 * time.Millisecond

// lockOrFind waits for the key's lock, unless another process stores the key first. Then found
// is not nil, and there is no lease. Without this, each waiting process would have to take the lock
// in turn, only to learn that there is nothing left to load.
func (c *Cache) lockOrFind(ctx context.Context, key string) (lease *redlock.Lease, found *result, err error) {
	waiting, stop := context.WithCancel(ctx)
	defer stop()
	stored := make(chan *result, 1)
	startWatch := sync.OnceFunc(func() {
		go func() {
			stored <- c.watch(waiting, key)
			stop()
		}()
	})
	lease, err = c.lock(waiting, key, startWatch)
	if err != nil && len(stored) > 0 {
		found = <-stored
	}
	return lease, found, err
}

// watch reads the key until it is settled, and returns nil if ctx ends first. It leaves errors
// to whoever gets the lock. It pauses for as long as a read took, and so spares a Redis that is slow.
func (c *Cache) watch(ctx context.Context, key string) *result {
	for pause := shortestWatchPause; ; {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pause):
		}
		began := time.Now()
		beforeRead := c.misses.Load()
		found, err := c.read(ctx, key)
		if err == nil && found.settled() {
			return &result{entry: found, covers: beforeRead}
		}
		pause = max(shortestWatchPause, time.Since(began))
	}
}
