package cache

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/quorate/quorate/redlock"
)

// lockName is valid for a key of any length and content, and is not the key itself,
// which may be on a master.
func lockName(key string) string { return fmt.Sprintf("quorate-cache:%x", sha256.Sum256([]byte(key))) }

// ownLockName is the key's lock for the loaders of one Redis alone.
func ownLockName(key string, store storeID) string { return lockName(key) + ":" + string(store) }

// lockOptions cap the TTL, since a loader that dies blocks its key for that long.
func (c *Cache) lockOptions(store storeID, wait time.Duration) []redlock.LockOption {
	opts := []redlock.LockOption{
		redlock.TTL(min(c.locks.Settings().TTL, redlock.DefaultMaxTTL)), redlock.HoldAtMost(c.timeout), redlock.WaitAtMost(wait),
		redlock.Label(store.label()),
	}
	if !c.strictLock {
		opts = append(opts, redlock.BestEffort())
	}
	return opts
}

// lock takes the lock that every release takes for the key, whichever Redis its cache is on.
//
// A holder that loads for another Redis is not worth waiting for: it stores nothing here, and
// its loader may itself be waiting for this cache. The loaders of this Redis then take a lock
// of their own. A cache with [StrictLock] waits all the same, because a flush gives a Redis
// another id, and that must not let a second loader in.
func (c *Cache) lock(ctx context.Context, key string, onHeld func()) (*redlock.Lease, error) {
	store := c.identify(ctx)
	notWorthWaiting := func(err error) bool { return !c.strictLock && store.heldForAnother(err) }
	lease, err := c.obtain(ctx, lockName(key), store, notWorthWaiting, onHeld)
	if notWorthWaiting(err) {
		return c.obtain(ctx, ownLockName(key, store), store, notWorthWaiting, onHeld)
	}
	return lease, err
}

// obtain waits for another loader until ctx ends or giveUp says so, and for a majority only as
// [WithQuorumWait] says. It begins with a try, so that no miss waits for masters that are full.
// It calls onHeld before each wait for another loader.
func (c *Cache) obtain(ctx context.Context, name string, store storeID, giveUp func(error) bool, onHeld func()) (*redlock.Lease, error) {
	began := time.Now()
	lease, err := c.locks.TryLock(ctx, name, c.lockOptions(store, c.quorumWait)...)
	left := c.quorumWait - time.Since(began)
	if errors.Is(err, redlock.ErrNoQuorum) && !c.mastersRefuseWrites(err) && left > 0 {
		lease, err = c.locks.Lock(ctx, name, c.lockOptions(store, left)...)
	}
	for errors.Is(err, redlock.ErrHeld) && !giveUp(err) && ctx.Err() == nil {
		onHeld()
		lease, err = c.locks.Lock(ctx, name, c.lockOptions(store, c.quorumWait)...)
	}
	return lease, err
}
