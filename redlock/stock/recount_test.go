package stock_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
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

// database is an application's books, which lose nothing.
type database struct {
	mu               sync.Mutex
	restocks, orders map[string]int64
	reads            atomic.Int64
}

func newDatabase(items int64) *database {
	return &database{restocks: map[string]int64{"first": items}, orders: map[string]int64{}}
}

func (d *database) read(context.Context) (stock.Books, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.reads.Add(1)
	books := stock.Books{Restocks: maps.Clone(d.restocks), Orders: maps.Clone(d.orders)}
	for _, n := range d.restocks {
		books.Left += n
	}
	for _, n := range d.orders {
		books.Left -= n
	}
	return books, nil
}

func (d *database) write(order string, n int64) func(context.Context) error {
	return func(context.Context) error {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.orders[order] = n
		return nil
	}
}

func (s *shop) with(opts ...stock.Option) *stock.Stock {
	return open(s.t, s.masters.Client(), s.store.Addr(), s.segments, opts...)
}

func (s *shop) sell(from *stock.Stock, db *database, order string, n int64) stock.Receipt {
	s.t.Helper()
	receipt, err := from.Take(s.ctx, order, n, db.write(order, n))
	require.NoError(s.t, err)
	return receipt
}

func (s *shop) snapshot() { require.NoError(s.t, testbed.Snapshot(s.ctx, s.store)) }

func (s *shop) restart(memory testbed.Memory) {
	require.NoError(s.t, s.store.Restart(memory))
	require.NoError(s.t, testbed.AwaitReady(s.ctx, s.store))
}

func (s *shop) requireUncounted(item *stock.Stock) {
	s.t.Helper()
	_, takeErr := item.Take(s.ctx, "refused", 1, func(context.Context) error { return errors.New("the work ran") })
	_, countErr := item.Count(s.ctx)
	for _, err := range []error{takeErr, countErr, item.Restock(s.ctx, "first", 10), item.GiveBack(s.ctx, "sold")} {
		require.ErrorIs(s.t, err, stock.ErrUncounted)
		require.NotErrorIs(s.t, err, stock.ErrSoldOut)
	}
}

func TestStoreThatRestartsFromASnapshotSellsNothingTwice(t *testing.T) {
	t.Parallel()
	s, db := newShop(t, 2, 10), newDatabase(10)
	s.snapshot()
	s.sell(s.Stock, db, "sold", 9)
	s.restart(testbed.FromSnapshot)
	s.requireUncounted(s.another())
	s.requireUncounted(s.Stock)

	require.NoError(t, s.another().Recount(s.ctx, db.read))
	require.Equal(t, stock.Receipt{Repeat: true, Left: 1}, s.mustTake(s.Stock, "sold", 9))
	require.ErrorIs(t, s.takeErr("more", 2), stock.ErrSoldOut)
	require.NoError(t, s.GiveBack(s.ctx, "sold"))
	s.requireLeft(10)
}

func TestPromotedReplicaSellsNothingTwice(t *testing.T) {
	t.Parallel()
	s := newShop(t, 2, 10)
	replica, link := bedtest.Replica(t, s.store)
	link.Cut()
	s.mustTake(s.Stock, "sold", 10)
	require.NoError(t, testbed.Promote(s.ctx, replica))
	s.requireUncounted(s.through(s.masters.Client(), replica.Addr()))
}

// The primary is the same process throughout. Each case clears one of the two signs that it has been a replica.
func TestPrimaryThatFailsOverAndBackSellsNothingTwice(t *testing.T) {
	t.Parallel()
	for name, forget := range map[string]func(*shop){
		"its counters are reset": func(s *shop) { require.NoError(s.t, s.store.Admin().ConfigResetStat(s.ctx).Err()) },
		"its backlog is freed":   (*shop).freeBacklog,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newShop(t, 2, 10)
			replica, link := bedtest.Replica(t, s.store)
			link.Cut()
			s.mustTake(s.Stock, "sold", 10)
			require.NoError(t, testbed.Promote(s.ctx, replica))
			require.NoError(t, testbed.ReplicaOf(s.ctx, s.store, replica))
			require.NoError(t, testbed.Promote(s.ctx, s.store))
			forget(s)
			s.requireUncounted(s.another())
		})
	}
}

func (s *shop) freeBacklog() {
	require.NoError(s.t, s.store.Admin().ConfigSet(s.ctx, "repl-backlog-ttl", "1").Err())
	require.NoError(s.t, testbed.Await(s.ctx, func() error {
		if active, err := testbed.Info(s.ctx, s.store, "replication", "repl_backlog_active"); active != "0" {
			return errors.Join(errors.New("it has a backlog"), err)
		}
		return nil
	}))
}

func TestReplicasThatComeAndGoNeedNoRecount(t *testing.T) {
	t.Parallel()
	s := newShop(t, 2, 10)
	replica, _ := bedtest.Replica(t, s.store)
	s.mustTake(s.Stock, "with a replica", 1)
	require.NoError(t, testbed.AwaitReplicated(s.ctx, s.store, replica))
	require.NoError(t, replica.Kill())
	s.freeBacklog()
	require.EqualValues(t, 8, s.mustTake(s.Stock, "without", 1).Left)
}

func TestRunningProcessNoticesAStoreThatCameBackEmpty(t *testing.T) {
	t.Parallel()
	for _, isBegunAnew := range []bool{false, true} {
		s := newShop(t, 2, 10)
		s.mustTake(s.Stock, "sold", 10)
		s.restart(testbed.Empty)
		if isBegunAnew {
			require.NoError(t, s.another().Restock(s.ctx, "first", 10))
		}
		s.requireUncounted(s.Stock)
		s.requireUncounted(s.another())
	}
}

func TestBooksAreReadOnceForAllProcesses(t *testing.T) {
	t.Parallel()
	const items, soldBefore, buyers = 1000, 600, 30 // more records than one script enters
	for _, memory := range []testbed.Memory{testbed.FromSnapshot, testbed.Empty} {
		s, db := newShop(t, 4, items), newDatabase(items)
		s.snapshot()
		for i := range soldBefore {
			db.orders[fmt.Sprint("earlier", i)] = 1
		}
		s.restart(memory)

		sellers := []*stock.Stock{s.with(stock.WithBooks(db.read)), s.with(stock.WithBooks(db.read)), s.with(stock.WithBooks(db.read))}
		var sold atomic.Int64
		var group errgroup.Group
		for i := range buyers {
			group.Go(func() error {
				seller, order := sellers[i%len(sellers)], fmt.Sprint(i)
				if err := seller.Restock(s.ctx, "first", items); err != nil {
					return err
				}
				_, err := seller.Take(s.ctx, order, 20, db.write(order, 20))
				if err == nil {
					sold.Add(20)
				} else if !errors.Is(err, stock.ErrSoldOut) {
					return err
				}
				return nil
			})
		}
		require.NoError(t, group.Wait())
		require.EqualValues(t, items-soldBefore, sold.Load())
		require.EqualValues(t, 1, db.reads.Load())
		for i := range soldBefore {
			require.NoError(t, sellers[0].GiveBack(s.ctx, fmt.Sprint("earlier", i)))
		}
		s.requireLeft(soldBefore)
	}
}

func TestOrderThatTheCrashInterruptsIsTakenOnce(t *testing.T) {
	t.Parallel()
	s, db := newShop(t, 2, 1), newDatabase(1)
	s.snapshot()
	runs := 0
	receipt, err := s.with(stock.WithBooks(db.read)).Take(s.ctx, "order", 1, func(ctx context.Context) error {
		runs++
		s.restart(testbed.FromSnapshot)
		return db.write("order", 1)(ctx)
	})
	require.NoError(t, err)
	require.Equal(t, stock.Receipt{}, receipt)
	require.Equal(t, 1, runs)
}

func (s *shop) awaitRecounter() {
	watcher := s.masters.Client()
	require.NoError(s.t, testbed.Await(s.ctx, func() error {
		if info, err := watcher.Inspect(s.ctx, "stock:{item}:recount"); len(info.Holders) == 0 {
			return errors.Join(errors.New("the recount has not begun"), err)
		}
		return nil
	}))
}

func TestRecountWaitsForRunningWork(t *testing.T) {
	t.Parallel()
	s, db := newShop(t, 2, 10), newDatabase(10)
	for _, order := range []string{"on one segment", "on the other"} {
		p := s.begin(s.Stock, order, 5)
		var recounting errgroup.Group
		other := s.another()
		recounting.Go(func() error { return other.Recount(s.ctx, db.read) })
		for segment := range s.segments {
			if name := segmentName(segment); name != p.lease.Name() {
				s.awaitLock(name, 1, 0)
			}
		}
		s.awaitLock(p.lease.Name(), 1, 1)
		require.NoError(t, db.write(order, 5)(s.ctx))
		require.NoError(t, p.finish())
		require.NoError(t, recounting.Wait())
	}
	s.requireLeft(0)
}

func TestOrderThatTheBooksHaveCancelledIsNotGivenBackAgain(t *testing.T) {
	t.Parallel()
	s, db := newShop(t, 2, 10), newDatabase(10)
	s.sell(s.Stock, db, "cancelled", 4)
	s.snapshot()
	delete(db.orders, "cancelled")
	require.NoError(t, s.GiveBack(s.ctx, "cancelled"))
	s.restart(testbed.FromSnapshot)
	require.NoError(t, s.Recount(s.ctx, db.read))
	require.ErrorIs(t, s.GiveBack(s.ctx, "cancelled"), stock.ErrNoOrder)
	s.requireLeft(10)

	s.mustTake(s.Stock, "later", 3)
	require.NoError(t, s.GiveBack(s.ctx, "later"))
	s.requireLeft(10)
}

func TestRetryOfAnOrderThatTheBooksHaveCancelledGetsNoItems(t *testing.T) {
	t.Parallel()
	s, db := newShop(t, 2, 10), newDatabase(10)
	item := s.with(stock.WithBooks(db.read))
	s.sell(item, db, "cancelled", 4)
	s.snapshot()
	delete(db.orders, "cancelled")
	require.NoError(t, item.GiveBack(s.ctx, "cancelled"))
	s.restart(testbed.FromSnapshot)

	s.sell(item, db, "all", 10)
	_, err := item.Take(s.ctx, "cancelled", 4, db.write("cancelled", 4))
	require.ErrorIs(t, err, stock.ErrGivenBack)
}

func TestRecountOutlastsCallersThatCannotWaitForIt(t *testing.T) {
	t.Parallel()
	s, db := newShop(t, 2, 10), newDatabase(10)
	s.restart(testbed.Empty)
	impatient, giveUp := context.WithCancel(s.ctx)
	defer giveUp()
	hasLeft := make(chan struct{})
	item := s.with(stock.WithBooks(func(ctx context.Context) (stock.Books, error) {
		giveUp()
		select {
		case <-hasLeft:
		case <-s.ctx.Done():
		}
		select {
		case <-ctx.Done():
		case <-time.After(100 * time.Millisecond):
		}
		return db.read(ctx)
	}))
	_, err := item.Count(impatient)
	require.NoError(t, s.ctx.Err(), "the caller waited for the books")
	close(hasLeft)
	require.ErrorIs(t, err, context.Canceled)
	require.ErrorIs(t, err, stock.ErrUncounted)

	require.EqualValues(t, 9, s.sell(item, db, "next", 1).Left)
	require.EqualValues(t, 1, db.reads.Load())
}

func TestBooksThatPanicAreAnError(t *testing.T) {
	t.Parallel()
	s, db := newShop(t, 2, 10), newDatabase(10)
	s.restart(testbed.Empty)
	_, err := s.with(stock.WithBooks(func(context.Context) (stock.Books, error) { panic("no database") })).Count(s.ctx)
	require.ErrorIs(t, err, stock.ErrUncounted)
	require.ErrorContains(t, err, "no database")
	require.EqualValues(t, 9, s.sell(s.with(stock.WithBooks(db.read)), db, "next", 1).Left)
}

func TestWorkUnderAFurtherLockDoesNotWaitForARecount(t *testing.T) {
	t.Parallel()
	s, db := newShop(t, 2, 10), newDatabase(10)
	item, other, locks := s.with(stock.WithBooks(db.read)), s.another(), s.masters.Client()
	var recounting errgroup.Group
	_, err := item.Take(s.ctx, "order", 1, func(ctx context.Context) error {
		s.restart(testbed.Empty)
		recounting.Go(func() error { return other.Recount(s.ctx, db.read) })
		s.awaitRecounter()
		return locks.Do(ctx, "customer", func(ctx context.Context) error {
			ctx, cancel := context.WithTimeout(ctx, maxTTL)
			defer cancel()
			_, err := item.Count(ctx)
			require.ErrorIs(t, err, stock.ErrUncounted)
			require.NoError(t, ctx.Err())
			requireRefused(t, "wait for itself", item.Recount(ctx, db.read))
			return db.write("order", 1)(ctx)
		})
	})
	require.NoError(t, err)
	require.NoError(t, recounting.Wait())
	s.requireLeft(9)
}

func TestUnfinishedRecountLeavesTheStockUncounted(t *testing.T) {
	t.Parallel()
	s, db := newShop(t, 2, 10), newDatabase(10)
	down := errors.New("the database is down")
	failing := func(context.Context) (stock.Books, error) { return stock.Books{}, down }
	require.ErrorIs(t, s.Recount(s.ctx, failing), down)
	s.requireUncounted(s.Stock)
	_, err := s.with(stock.WithBooks(failing)).Count(s.ctx)
	require.ErrorIs(t, err, down)
	require.ErrorIs(t, err, stock.ErrUncounted)

	require.ErrorIs(t, s.Recount(s.ctx, func(ctx context.Context) (stock.Books, error) {
		s.snapshot()
		s.restart(testbed.FromSnapshot)
		return db.read(ctx)
	}), stock.ErrUncounted)
	s.requireUncounted(s.Stock)
}

func TestLateCopyOfARecountChangesNothing(t *testing.T) {
	t.Parallel()
	s, db := newShop(t, 2, 10), newDatabase(10)
	link := bedtest.Proxy(t, s.store.Addr())
	recounter := s.through(s.masters.Client(), link.Addr())
	require.NoError(t, recounter.Recount(s.ctx, db.read)) // this loads the script
	traps := []*testbed.Trap{link.DropReplyTo(onWire("begin")), link.DropReplyTo(onWire("enter")), link.DropReplyTo(onWire("finish"))}
	require.NoError(t, recounter.Recount(s.ctx, db.read))
	for _, trap := range traps {
		s.await(trap.Sprung())
	}
	s.requireLeft(10)
}

func TestBadBooksAreRefused(t *testing.T) {
	t.Parallel()
	s, db := newShop(t, 1, 10), newDatabase(10)
	_, err := s.with(stock.WithBooks(db.read)).Take(s.ctx, "order", 1, nil)
	requireRefused(t, "needs a work", err)
	requireRefused(t, "needs a function", s.Recount(s.ctx, nil))
	_, err = s.Take(s.ctx, "order", 1, func(ctx context.Context) error { return s.Recount(ctx, db.read) })
	requireRefused(t, "wait for itself", err)
	for naming, books := range map[string]stock.Books{
		"-1 are left":              {Left: -1},
		"4 of the 10":              {Left: 10, Restocks: map[string]int64{"first": 6}},
		`"odd": `:                  {Orders: map[string]int64{"odd": 0}},
		"an id has 0 bytes, and m": {Restocks: map[string]int64{"": 1}},
	} {
		requireRefused(t, naming, s.Recount(s.ctx, func(context.Context) (stock.Books, error) { return books, nil }))
	}
}

func TestItemThatTheBooksDoNotKnowWasNeverStocked(t *testing.T) {
	t.Parallel()
	s, db := newShop(t, 1, 1), &database{}
	require.NoError(t, testbed.Flush(s.ctx, s.store))
	item := s.with(stock.WithBooks(db.read))
	for range 2 {
		_, err := item.Take(s.ctx, "order", 1, db.write("order", 1))
		require.ErrorIs(t, err, stock.ErrNeverStocked)
	}
	require.NoError(t, item.Restock(s.ctx, "first", 5))
	s.requireLeft(5)
	require.EqualValues(t, 1, db.reads.Load())
}

func TestDurableStoreIsTakenAtItsWord(t *testing.T) {
	t.Parallel()
	aof := testbed.WithArgs("--appendonly", "yes", "--appendfsync", "always")
	s := &shop{t: t, ctx: rig.Context(t), masters: rig.New(t, 1, maxTTL), store: bedtest.Master(t, aof), segments: 2}
	s.Stock = s.with(stock.WithDurableStore())
	require.NoError(t, s.another().Restock(s.ctx, "first", 10))
	s.mustTake(s.Stock, "before", 4)
	s.restart(testbed.FromSnapshot)
	require.Zero(t, s.mustTake(s.Stock, "after", 6).Left)
}

func TestStoreThatDoesNotShowWhoItIsNeedsAPromise(t *testing.T) {
	t.Parallel()
	ctx, locks := rig.Context(t), rig.New(t, 1, maxTTL).Client()
	rdb := redis.NewClient(&redis.Options{Addr: bedtest.Master(t, testbed.WithArgs("--rename-command", "INFO", "HIDDEN")).Addr()})
	defer rdb.Close()
	item, err := stock.New(locks, rdb, "item", 1)
	require.NoError(t, err)
	err = item.Restock(ctx, "first", 1)
	require.ErrorIs(t, err, redlock.ErrConfig)
	require.ErrorContains(t, err, "stock.WithDurableStore")

	item, err = stock.New(locks, rdb, "item", 1, stock.WithDurableStore())
	require.NoError(t, err)
	require.NoError(t, item.Restock(ctx, "first", 1))
}
