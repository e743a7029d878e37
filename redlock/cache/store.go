package cache

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/redlock"
)

// storeID tells the Redis of one cache from that of another. An address would not do, since
// one Redis may have several, and localhost is another Redis on each machine. The id only
// decides who waits for whom, so a wrong one can cost a load but never gives a stale value.
type storeID string

const (
	unknownStore storeID = ""

	// storeIDKey is safe to delete, since each load writes it again if it is missing. Delete it on a
	// copy of a Redis that is to serve another cache, or the two caches will wait for each other's
	// loads.
	storeIDKey = "quorate-cache-id"
	// storeMarker stands between the process and the id in the label of a load lock.
	storeMarker = " loads for "
)

// identify returns the id of the cache's Redis, and gives it one if it has none. It asks at each
// load, so that all processes agree again after a flush. A Redis that refuses has no known id.
func (c *Cache) identify(ctx context.Context) storeID {
	stored, err := c.rdb.Get(ctx, storeIDKey).Bytes()
	if errors.Is(err, redis.Nil) {
		if err := c.rdb.SetArgs(ctx, storeIDKey, rand.Text(), redis.SetArgs{Mode: "NX"}).Err(); err != nil && !errors.Is(err, redis.Nil) {
			return unknownStore
		}
		stored, err = c.rdb.Get(ctx, storeIDKey).Bytes()
	}
	if err != nil {
		return unknownStore
	}
	// The digest fits in a label, whatever someone else may have put at the key.
	digest := sha256.Sum256(stored)
	return storeID(fmt.Sprintf("%x", digest[:8]))
}

var processName = sync.OnceValue(func() string {
	host, _ := os.Hostname() // a label can do without
	return fmt.Sprintf("%s:%d", host, os.Getpid())
})

func (id storeID) label() string {
	if id == unknownStore {
		return processName()
	}
	return processName() + storeMarker + string(id)
}

// heldForAnother reports whether err is the refusal of a lock whose holder is known to load
// for another Redis. Older releases name none, and so are waited for.
func (id storeID) heldForAnother(err error) bool {
	holder, _ := redlock.HolderOf(err)
	_, other, named := strings.Cut(holder.Label, storeMarker)
	return named && id != unknownStore && storeID(other) != id
}
