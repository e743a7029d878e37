package stock_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
	"github.com/quorate/quorate/redlock/stock"
)

// rush has buyers of 1 to 12 items each order until they are told "sold out", and
// checks that this was true, and that exactly the items in stock were sold.
func rush(t *testing.T, items int64, sellers ...*stock.Stock) {
	var sold, worked atomic.Int64
	group, ctx := errgroup.WithContext(rig.Context(t))
	for buyer := range 12 {
		group.Go(func() error {
			seller, n := sellers[buyer%len(sellers)], int64(buyer+1)
			for i := range items + 1 {
				_, err := seller.Take(ctx, fmt.Sprint(buyer, "}", i), n, func(context.Context) error { worked.Add(n); return nil })
				if errors.Is(err, stock.ErrSoldOut) {
					if left, err := seller.Count(ctx); err != nil || left >= n {
						return errors.Join(fmt.Errorf("%d were sold out with %d left", n, left), err)
					}
					return nil
				} else if err != nil {
					return err
				}
				sold.Add(n)
			}
			return errors.New("it never sold out")
		})
	}
	require.NoError(t, group.Wait())
	require.Equal(t, items, sold.Load())
	require.Equal(t, items, worked.Load(), "work runs only when its items are there")
}

func TestARushSellsExactlyTheStock(t *testing.T) {
	t.Parallel()
	for _, items := range []int64{100, 500} {
		s := newShop(t, 10, items)
		rush(t, items, s.Stock, s.another(), s.another())
		s.requireLeft(0)
	}
}

func TestOnACluster(t *testing.T) {
	t.Parallel()
	ctx, locks := rig.Context(t), rig.New(t, 1, maxTTL).Client()
	rdb := redis.NewClusterClient(&redis.ClusterOptions{Addrs: testbed.Addrs(bedtest.Cluster(t, 3, 0).Nodes)})
	defer rdb.Close()
	for _, name := range []string{"a", "b", "c"} { // one on each node
		item, err := stock.New(locks, rdb, name, 5, stock.WithPrefix("shop:"))
		require.NoError(t, err)
		require.NoError(t, item.Restock(ctx, "{first}", 40))
		_, err = item.Take(ctx, "{all}", 40, nil)
		require.NoError(t, err)
		require.NoError(t, item.GiveBack(ctx, "{all}"))
		rush(t, 40, item)
	}
}

func TestAnOrderMaySpanEverySegment(t *testing.T) {
	t.Parallel()
	s := newShop(t, stock.MaxSegments, stock.MaxQuantity)
	require.ErrorIs(t, s.Restock(s.ctx, "too many", 1), redlock.ErrConfig)
	require.EqualValues(t, 1, s.mustTake(s.Stock, "nearly all", stock.MaxQuantity-1).Left)
	require.NoError(t, s.GiveBack(s.ctx, "nearly all"))
	s.requireLeft(stock.MaxQuantity)
}

func TestStaleCountsDoNotDecide(t *testing.T) {
	t.Parallel()
	s := newShop(t, 4, 8)
	other := s.another()
	s.mustTake(other, "most", 5)
	require.Zero(t, s.mustTake(s.Stock, "rest", 3).Left)
	_, err := other.Take(s.ctx, "late", 2, nil)
	require.ErrorIs(t, err, stock.ErrSoldOut)
	require.NoError(t, s.Restock(s.ctx, "second", 2))
	require.Zero(t, s.mustTake(other, "late", 2).Left)
}

func TestAnItemThatWasNeverStockedSaysSo(t *testing.T) {
	t.Parallel()
	s := newShop(t, 2, 1)
	requireNeverStocked := func(order string) {
		t.Helper()
		err := s.takeErr(order, 1)
		require.ErrorIs(t, err, stock.ErrNeverStocked)
		require.ErrorIs(t, err, stock.ErrSoldOut)
		require.ErrorContains(t, err, `stock "item": never stocked: call Restock`)
	}
	require.NoError(t, s.store.Admin().FlushAll(s.ctx).Err())
	requireNeverStocked("under a lock") // the process has last seen a count of 1
	requireNeverStocked("with no lock")
	require.ErrorIs(t, s.GiveBack(s.ctx, "unknown"), stock.ErrNoOrder)
	requireNeverStocked("after a record")

	require.NoError(t, s.Restock(s.ctx, "first", 1))
	s.mustTake(s.Stock, "with no lock", 1)
	err := s.takeErr("late", 1)
	require.ErrorIs(t, err, stock.ErrSoldOut)
	require.NotErrorIs(t, err, stock.ErrNeverStocked)
}

func TestAnIDHasItsEffectOnce(t *testing.T) {
	t.Parallel()
	s := newShop(t, 2, 10)
	require.NoError(t, s.Restock(s.ctx, "first", 10))
	require.ErrorIs(t, s.Restock(s.ctx, "first", 11), stock.ErrMismatch)
	require.Equal(t, stock.Receipt{}, s.mustTake(s.Stock, "first", 10), "orders and restocks have separate ids")

	receipt, err := s.another().Take(s.ctx, "first", 10, func(context.Context) error { return errors.New("ran again") })
	require.NoError(t, err)
	require.True(t, receipt.Repeat)
	_, err = s.Take(s.ctx, "first", 9, nil)
	require.ErrorIs(t, err, stock.ErrMismatch)

	for range 2 {
		require.NoError(t, s.GiveBack(s.ctx, "first"))
		require.ErrorIs(t, s.GiveBack(s.ctx, "unknown"), stock.ErrNoOrder)
	}
	_, err = s.Take(s.ctx, "first", 10, nil)
	require.ErrorIs(t, err, stock.ErrGivenBack)
	s.requireLeft(10)
}

func TestSimultaneousCallsWithOneIDTakeOnce(t *testing.T) {
	t.Parallel()
	s := newShop(t, 3, 30)
	first, second, larger := s.begin(s.Stock, "order", 2), s.begin(s.another(), "order", 2), s.begin(s.another(), "order", 3)
	require.NoError(t, errors.Join(first.finish(), second.finish()))
	require.Equal(t, []bool{false, true}, []bool{first.receipt.Repeat, second.receipt.Repeat})
	require.ErrorIs(t, larger.finish(), stock.ErrMismatch)
	s.requireLeft(28)
}

func TestFailedWorkTakesNothing(t *testing.T) {
	t.Parallel()
	s := newShop(t, 1, 1)
	for _, failure := range []error{errors.New("declined"), redlock.ErrHeld} {
		_, err := s.Take(s.ctx, "order", 1, func(context.Context) error { return failure })
		require.ErrorIs(t, err, failure)
	}
	require.Panics(t, func() { _, _ = s.Take(s.ctx, "order", 1, func(context.Context) error { panic("bug") }) })
	_, err := s.Take(s.ctx, "order", 1, func(ctx context.Context) error {
		_, err := s.Take(ctx, "nested", 1, nil)
		return err
	})
	require.ErrorIs(t, err, redlock.ErrConfig)
	require.Equal(t, stock.Receipt{}, s.mustTake(s.Stock, "order", 1))
}

func TestOrdersFindAFreeSegment(t *testing.T) {
	t.Parallel()
	s := newShop(t, 6, 600)
	sellers := []*stock.Stock{s.Stock, s.another()}
	var busy []*pending
	for i := range 6 {
		busy = append(busy, s.begin(sellers[i%2], fmt.Sprint("slow", i), 1))
	}

	brief, cancel := context.WithTimeout(s.ctx, 50*time.Millisecond)
	defer cancel()
	_, err := s.Take(brief, "impatient", 1, nil)
	require.ErrorIs(t, err, context.DeadlineExceeded)

	// Whichever segment they began to wait for, they move to the one that comes free.
	var group errgroup.Group
	for i := range 6 {
		group.Go(func() error {
			_, err := sellers[i%2].Take(s.ctx, fmt.Sprint("quick", i), 1, nil)
			return err
		})
	}
	require.NoError(t, errors.Join(busy[0].finish(), group.Wait()))
	for _, p := range busy[1:] {
		require.NoError(t, p.finish())
	}
	s.requireLeft(588)
}

func TestStoredLayout(t *testing.T) {
	t.Parallel()
	s := newShop(t, 2, 5)
	rdb, key := s.store.Admin(), "stock:v1:{item}"
	fields := rdb.HGetAll(s.ctx, key).Val()
	require.Regexp(t, `^([0-9a-f]{12} ){3}0$`, fields["server"])
	delete(fields, "server")
	require.Equal(t, map[string]string{"segments": "2", "left:0": "3", "left:1": "2", "indexed": "1"}, fields)
	p := s.begin(s.Stock, "new", 3)
	require.NoError(t, p.finish())
	require.Equal(t, "stock:{item}:0", p.lease.Name())
	require.Equal(t, fmt.Sprint(p.lease.Token()), rdb.HGet(s.ctx, key, "token:0").Val())

	require.NoError(t, rdb.Set(s.ctx, key+":order:old", "taken 4 ABC", time.Hour).Err())
	require.NoError(t, s.GiveBack(s.ctx, "old"))
	s.requireLeft(6)
	for record, want := range map[string]string{":order:new": `^taken 3 \w+$`, ":order:old": `^returned 4 $`, ":restock:first": `^added 5 $`} {
		require.Regexp(t, want, rdb.Get(s.ctx, key+record).Val())
		require.EqualValues(t, -1, rdb.PTTL(s.ctx, key+record).Val(), "no expiry")
		due := time.UnixMilli(int64(rdb.ZScore(s.ctx, key+":index", key+record).Val()))
		if record == ":restock:first" {
			require.Equal(t, 10000, due.UTC().Year())
		} else {
			require.WithinDuration(t, time.Now().Add(stock.DefaultRetention), due, time.Minute)
		}
	}

	_, err := open(t, s.masters.Client(), s.store.Addr(), 3).Take(s.ctx, "other", 1, nil)
	require.ErrorIs(t, err, redlock.ErrConfig)
	require.ErrorContains(t, err, "2 segments, not 3")
}

func TestBadInput(t *testing.T) {
	t.Parallel()
	s := newShop(t, 1, 1)
	locks, rdb, long := s.masters.Client(), s.store.Admin(), strings.Repeat("n", stock.MaxNameBytes+1)
	create := func(_ *stock.Stock, err error) error { return err }
	take := func(_ stock.Receipt, err error) error { return err }
	for i, err := range []error{
		create(stock.New(nil, rdb, "a", 1)), create(stock.New(locks, nil, "a", 1)),
		create(stock.New(locks, rdb, "", 1)), create(stock.New(locks, rdb, long, 1)), create(stock.New(locks, rdb, "}a", 1)),
		create(stock.New(locks, rdb, "a", 0)), create(stock.New(locks, rdb, "a", stock.MaxSegments+1)),
		create(stock.New(locks, rdb, "a", 1, nil)), create(stock.New(locks, rdb, "a", 1, stock.WithRetention(0))),
		create(stock.New(locks, rdb, "a", 1, stock.WithPrefix("{}"))), create(stock.New(locks, rdb, "a", 1, stock.WithBooks(nil))),
		take(s.Take(s.ctx, "", 1, nil)), take(s.Take(s.ctx, long, 1, nil)), take(s.Take(s.ctx, "a", 0, nil)),
		take(s.Take(s.ctx, "a", -1, nil)), take(s.Take(s.ctx, "a", stock.MaxQuantity+1, nil)),
		s.Restock(s.ctx, "", 1), s.Restock(s.ctx, "a", -1), s.GiveBack(s.ctx, ""),
		take(s.Take(s.ctx, "", 0, nil)), s.Restock(s.ctx, "", 0),
	} {
		require.ErrorIs(t, err, redlock.ErrConfig, "case %d", i)
		require.NotContains(t, err.Error(), "\n", "case %d", i)
	}
	s.requireLeft(1)
}
