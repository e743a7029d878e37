package compat

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/compat/testdata/driver"
	"github.com/quorate/quorate/redlock/cache"
	"github.com/quorate/quorate/redlock/fence"
	"github.com/quorate/quorate/redlock/stock"
)

// withStore is withClients, with a further Redis for the recipes' data.
func withStore(t *testing.T, test func(t *testing.T, writer, reader *client)) {
	t.Helper()
	bothWays(t, func(t *testing.T, first, second version) {
		config := first.deploy(t, 1)
		config.Store = bedtest.Master(t).Addr()
		test(t, first.open(t, config), second.open(t, config))
	})
}

func TestStockIsNeitherTakenNorAddedTwice(t *testing.T) {
	t.Parallel()
	withStore(t, func(t *testing.T, writer, reader *client) {
		requireLeft := func(want int64) {
			t.Helper()
			require.Equal(t, want, ask[int64](reader, "Count", driver.None{}))
			require.Equal(t, want, ask[int64](writer, "Count", driver.None{}))
		}
		delivery := driver.Order{ID: "delivery", Quantity: 100}
		kept := driver.Order{ID: "kept", Quantity: 40} // more than one segment has
		returned := driver.Order{ID: "returned", Quantity: 7}
		unknown := driver.Order{ID: "unknown", Quantity: 1}
		writer.do("Restock", delivery)
		writer.do("Take", kept)
		writer.do("Take", returned)
		writer.do("GiveBack", returned.ID)
		writer.fails(stock.ErrNoOrder, "GiveBack", unknown.ID)
		requireLeft(60)

		reader.do("Restock", delivery)
		require.Equal(t, stock.Receipt{Repeat: true, Left: 60}, ask[stock.Receipt](reader, "Take", kept))
		reader.do("GiveBack", returned.ID)
		reader.fails(stock.ErrGivenBack, "Take", returned)
		reader.fails(stock.ErrGivenBack, "Take", unknown)
		reader.fails(stock.ErrMismatch, "Take", driver.Order{ID: kept.ID, Quantity: 1})
		reader.fails(stock.ErrMismatch, "Restock", driver.Order{ID: delivery.ID, Quantity: 1})
		requireLeft(60)

		reader.do("GiveBack", kept.ID)
		writer.do("GiveBack", kept.ID)
		reader.do("Restock", driver.Order{ID: "more", Quantity: 10})
		requireLeft(110)

		reader.do("Take", driver.Order{ID: "all", Quantity: 110})
		writer.fails(stock.ErrSoldOut, "Take", driver.Order{ID: "late", Quantity: 1})
		requireLeft(0)
	})
}

func TestOrderSentToBothAtOnceIsTakenOnce(t *testing.T) {
	t.Parallel()
	withStore(t, func(t *testing.T, writer, reader *client) {
		const orders = 20
		writer.do("Restock", driver.Order{ID: "delivery", Quantity: 100})
		var taken atomic.Int64
		var buyers errgroup.Group
		for i := range orders {
			for _, c := range []*client{writer, reader} {
				buyers.Go(func() error {
					receipt, err := call[stock.Receipt](c, "Take", driver.Order{ID: fmt.Sprint(i), Quantity: 1})
					if err == nil && !receipt.Repeat {
						taken.Add(1)
					}
					return err
				})
			}
		}
		require.NoError(t, buyers.Wait())
		require.EqualValues(t, orders, taken.Load())
		require.EqualValues(t, 100-orders, ask[int64](reader, "Count", driver.None{}))
	})
}

func TestCacheEntriesServeBoth(t *testing.T) {
	t.Parallel()
	withStore(t, func(t *testing.T, writer, reader *client) {
		get := func(c *client, key, inSource string) string {
			t.Helper()
			return string(ask[[]byte](c, "CacheGet", driver.Source{Key: key, Value: []byte(inSource)}))
		}
		for key, value := range map[string]string{"text": "value", "bytes": "\x00\xff\n", "empty": ""} {
			require.Equal(t, value, get(writer, key, value))
			require.Equal(t, value, get(reader, key, "changed"))
		}
		writer.fails(cache.ErrNotFound, "CacheGet", driver.Source{Key: "missing", NotFound: true})
		reader.fails(cache.ErrNotFound, "CacheGet", driver.Source{Key: "missing", Value: []byte("changed")})

		for _, key := range []string{"text", "missing"} {
			reader.do("Invalidate", key)
			require.Equal(t, "changed", get(writer, key, "changed"))
		}
	})
}

func TestCacheLoaderOfEitherKeepsTheOtherWaiting(t *testing.T) {
	t.Parallel()
	bothWays(t, func(t *testing.T, first, second version) {
		const key, gate = "key", "gate"
		lock, store := fmt.Sprintf("quorate-cache:%x", sha256.Sum256([]byte(key))), bedtest.Master(t)
		config := first.deploy(t, 3)
		config.Store = store.Addr()
		loader, reader := first.open(t, config), second.open(t, config)
		var gets errgroup.Group
		get := func(c *client, source driver.Source) {
			gets.Go(func() error {
				value, err := call[[]byte](c, "CacheGet", source)
				assert.Equal(t, "first", string(value))
				return err
			})
		}

		get(loader, driver.Source{Key: key, Value: []byte("first"), Gate: gate})
		reader.awaitInfo(lock, 1, 0)
		get(reader, driver.Source{Key: key, Value: []byte("second")})
		loader.awaitInfo(lock, 1, 1)
		require.NoError(t, store.Admin().RPush(t.Context(), gate, "open").Err())
		require.NoError(t, gets.Wait())
	})
}

func TestFencedKeyRefusesTheStaleTokenOfEither(t *testing.T) {
	t.Parallel()
	withStore(t, func(t *testing.T, writer, reader *client) {
		const key = "fenced"
		stale, valid := reader.cycle(nameA), writer.cycle(nameA)
		writer.do("SetKey", driver.Access{Key: key, Token: valid, Value: "one"})
		reader.fails(fence.ErrStale, "GetKey", driver.Access{Key: key, Token: stale})
		reader.fails(fence.ErrStale, "SetKey", driver.Access{Key: key, Token: stale, Value: "stale"})
		require.ErrorContains(t, reader.try("AppendToKey", driver.Access{Key: key, Value: "unfenced"}), "fenced")
		require.Equal(t, "one", ask[string](reader, "PeekKey", key))

		next := reader.cycle(nameA)
		require.Equal(t, "one", ask[string](reader, "GetKey", driver.Access{Key: key, Token: next}))
		writer.fails(fence.ErrStale, "SetKey", driver.Access{Key: key, Token: valid, Value: "stale"})
		reader.do("SetKey", driver.Access{Key: key, Token: next, Value: "two"})
		require.Equal(t, "two", ask[string](writer, "PeekKey", key))
	})
}

func TestVersionedKeyLosesNoUpdateOfEither(t *testing.T) {
	t.Parallel()
	withStore(t, func(t *testing.T, writer, reader *client) {
		const key = "versioned"
		writer.do("AppendToKey", driver.Access{Key: key, Value: "a"})
		reader.do("AppendToKey", driver.Access{Key: key, Value: "b"})
		require.Equal(t, "ab", ask[string](writer, "PeekKey", key))

		// With fewer rivals than attempts, no update can run out of them.
		const each = fence.MaxAttempts/2 - 1
		var updates errgroup.Group
		for range each {
			for _, c := range []*client{writer, reader} {
				updates.Go(func() error { return c.try("AppendToKey", driver.Access{Key: key, Value: "+"}) })
			}
		}
		require.NoError(t, updates.Wait())
		require.Equal(t, "ab"+strings.Repeat("++", each), ask[string](reader, "PeekKey", key))
	})
}
