package redlock_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
	"github.com/quorate/quorate/redlock/cache"
	"github.com/quorate/quorate/redlock/once"
	"github.com/quorate/quorate/redlock/stock"
)

// Each of these recipes takes locks of its own, some on other goroutines.
func TestWorkThatDrainsMayUseTheRecipes(t *testing.T) {
	t.Parallel()
	r, ctx := rig.New(t, 1, longTTL), rig.Context(t)
	c, store := r.Client(patient), r.Masters[0].Admin()
	prices, err := cache.New(c, store, time.Minute)
	require.NoError(t, err)
	phones, err := stock.New(c, store, "phone", 4)
	require.NoError(t, err)
	require.NoError(t, phones.Restock(ctx, "delivery", 8))
	load := func(context.Context) ([]byte, error) { return []byte("9.99"), nil }

	var closed <-chan error
	ran, err := once.Do(ctx, c, job, func(work context.Context) error {
		closed = inBackground(func() error { return c.Shutdown(ctx) })
		receiveFrom(t, c.Closing())
		_, err := phones.Take(ctx, "new order", 1, nil)
		require.ErrorIs(t, err, redlock.ErrClosed)

		_, err = phones.Take(work, "order under way", 7, func(work context.Context) error {
			_, err := prices.Get(work, "price", load)
			return err
		})
		return err
	})
	require.NoError(t, err)
	require.True(t, ran)
	require.NoError(t, receiveFrom(t, closed))

	ran, err = once.Do(ctx, r.Client(patient), job, func(context.Context) error { return errWork })
	require.NoError(t, err)
	require.False(t, ran, "the success was recorded")
}
