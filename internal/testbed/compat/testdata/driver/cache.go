package driver

import (
	"context"
	"time"

	"github.com/quorate/quorate/redlock/cache"
)

// Source is a key, and what its loader would find.
type Source struct {
	Key      string
	Value    []byte
	NotFound bool
	Gate     string // if set, a list in the store from which the loader must first pop
}

func (d *Driver) withCache(command func(context.Context, *cache.Cache) error) error {
	return run(func(ctx context.Context) error {
		c, err := cache.New(d.client, d.store, time.Hour, cache.WithNotFoundTTL(time.Hour), cache.WithQuorumWait(patience))
		if err != nil {
			return err
		}
		return command(ctx, c)
	})
}

func (d *Driver) CacheGet(source Source, value *[]byte) error {
	load := func(ctx context.Context) ([]byte, error) {
		if source.Gate != "" {
			if err := d.store.BLPop(ctx, patience, source.Gate).Err(); err != nil {
				return nil, err
			}
		}
		if source.NotFound {
			return nil, cache.ErrNotFound
		}
		return source.Value, nil
	}
	return d.withCache(func(ctx context.Context, c *cache.Cache) error {
		got, err := c.Get(ctx, source.Key, load)
		*value = append(*value, got...) // JSON-RPC takes no nil result
		return err
	})
}

func (d *Driver) Invalidate(key string, _ *None) error {
	return d.withCache(func(ctx context.Context, c *cache.Cache) error { return c.Invalidate(ctx, key) })
}
