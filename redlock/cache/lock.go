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

// lockOptions cap the TTL, since a loader that dies blocks its key for that long.
func (c *Cache) lockOptions(wait time.Duration) []redlock.LockOption {
	opts := []redlock.LockOption{
		redlock.TTL(min(c.locks.Settings().TTL, redlock.DefaultMaxTTL)), redlock.HoldAtMost(c.timeout), redlock.WaitAtMost(wait),
	}
	if !c.strictLock {
		opts = append(opts, redlock.BestEffort())
	}
	return opts
}

// lock waits for another loader until ctx ends, and for a majority only as [WithQuorumWait]
// says. It begins with a try, so that no miss waits for masters that are full.
func (c *Cache) lock(ctx context.Context, key string) (*redlock.Lease, error) {
	name, began := lockName(key), time.Now()
	lease, err := c.locks.TryLock(ctx, name, c.lockOptions(c.quorumWait)...)
	left := c.quorumWait - time.Since(began)
	if errors.Is(err, redlock.ErrNoQuorum) && !c.mastersRefuseWrites(err) && left > 0 {
		lease, err = c.locks.Lock(ctx, name, c.lockOptions(left)...)
	}
	for errors.Is(err, redlock.ErrHeld) && ctx.Err() == nil {
		lease, err = c.locks.Lock(ctx, name, c.lockOptions(c.quorumWait)...)
	}
	return lease, err
}
