package stock_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
	"github.com/quorate/quorate/redlock/stock"
)

// crowd has 20 buyers order one item after another, until they are stopped or all is sold. It
// returns once they are under way. stop returns how many items they got.
func (s *shop) crowd(db *database, sellers ...*stock.Stock) (stop func() int64) {
	const buyers = 20
	var sold atomic.Int64
	var stopped atomic.Bool
	var group errgroup.Group
	for buyer := range buyers {
		group.Go(func() error {
			for i := 0; !stopped.Load(); i++ {
				order := fmt.Sprint(buyer, ":", i)
				_, err := sellers[buyer%len(sellers)].Take(s.ctx, order, 1, func(ctx context.Context) error {
					time.Sleep(time.Duration(40+buyer) * time.Millisecond) // so the segments come free at different times
					return db.write(order, 1)(ctx)
				})
				if errors.Is(err, stock.ErrSoldOut) {
					return nil
				}
				if err != nil {
					return err
				}
				sold.Add(1)
			}
			return nil
		})
	}
	require.Eventually(s.t, func() bool { return sold.Load() >= buyers }, rig.Patience, time.Millisecond)
	return func() int64 {
		stopped.Store(true)
		require.NoError(s.t, group.Wait())
		return sold.Load()
	}
}

// amidACrowd runs test with buyers in the shop's own process, in others, and in both.
func amidACrowd(t *testing.T, test func(s *shop, db *database, stop func() int64)) {
	for where, processes := range map[string][]int{
		"here": {0}, "elsewhere": {1, 2, 3}, "both": {0, 1},
	} {
		t.Run(where, func(t *testing.T) {
			t.Parallel()
			s, db := newShop(t, 10, 1000), newDatabase(1000)
			var sellers []*stock.Stock
			for _, process := range processes {
				seller := s.with(stock.WithBooks(db.read)) // so that its orders wait for a recount
				sellers = append(sellers, seller)
				if process == 0 {
					s.Stock = seller
				}
			}
			test(s, db, s.crowd(db, sellers...))
		})
	}
}

func TestLargeOrderIsServedInItsTurn(t *testing.T) {
	t.Parallel()
	amidACrowd(t, func(s *shop, db *database, stop func() int64) {
		_, err := s.Take(s.ctx, "large", 500, db.write("large", 500))
		sold := stop()
		require.NoError(s.t, err)
		s.t.Logf("the crowd had bought %d when it was stopped", sold)
		s.requireLeft(500 - sold)
	})
}

func TestRecountIsServedInItsTurn(t *testing.T) {
	t.Parallel()
	amidACrowd(t, func(s *shop, db *database, stop func() int64) {
		var books stock.Books
		err := s.Recount(s.ctx, func(ctx context.Context) (_ stock.Books, err error) {
			books, err = db.read(ctx)
			return books, err
		})
		sold := stop()
		require.NoError(s.t, err)
		require.Greater(s.t, books.Left, int64(500))
		s.requireLeft(1000 - sold)
	})
}

func segmentName(segment int) string { return fmt.Sprint("stock:{item}:", segment) }

// occupy locks a segment as another process's order would.
func (s *shop) occupy(segment int) *redlock.Lease {
	lease, err := s.masters.Client().Lock(s.ctx, segmentName(segment))
	require.NoError(s.t, err)
	return lease
}

func (s *shop) awaitLock(name string, holders, waiters int) {
	s.t.Helper()
	watcher := s.masters.Client()
	require.NoError(s.t, testbed.Await(s.ctx, func() error {
		if info, err := watcher.Inspect(s.ctx, name); err != nil || len(info.Holders) != holders || info.Waiters != waiters {
			return errors.Join(fmt.Errorf("%s has %d holders and %d waiters", name, len(info.Holders), info.Waiters), err)
		}
		return nil
	}))
}

// beginGathered is begin for an order that has to wait for the last segment.
func (s *shop) beginGathered(from *stock.Stock, order string, n int64) *pending {
	last := s.occupy(s.segments - 1)
	var freeing errgroup.Group
	freeing.Go(func() error {
		s.awaitLock(last.Name(), 1, 1)
		return last.Unlock(s.ctx)
	})
	p := s.begin(from, order, n)
	require.NoError(s.t, freeing.Wait())
	return p
}

func TestGatheredSegmentsAreEachFencedByTheirOwnToken(t *testing.T) {
	t.Parallel()
	s := newShop(t, 3, 30)
	watcher := s.masters.Client()
	p := s.beginGathered(s.Stock, "all", 30)
	for segment := range s.segments {
		info, err := watcher.Inspect(s.ctx, segmentName(segment))
		require.NoError(t, err)
		require.Equal(t, fmt.Sprint(info.Holders[0].Token), s.store.Admin().HGet(s.ctx, countsKey, fmt.Sprint("token:", segment)).Val())
	}
	require.NoError(t, p.finish())
	s.requireLeft(0)
}

func TestLossOfAnyGatheredSegmentEndsTheWork(t *testing.T) {
	t.Parallel()
	for lost := range 2 {
		s := newShop(t, 2, 10)
		last, locks := s.occupy(1), s.masters.Client(redlock.WithTTL(2*time.Second))
		var ordering errgroup.Group
		ordering.Go(func() error {
			_, err := s.through(locks, s.store.Addr()).Take(s.ctx, "all", 10, func(ctx context.Context) error {
				if _, err := locks.Revoke(s.ctx, segmentName(lost)); err != nil {
					return err
				}
				<-ctx.Done()
				return nil
			})
			return err
		})
		s.awaitLock(last.Name(), 1, 1)
		require.NoError(t, last.Unlock(s.ctx))
		require.ErrorIs(t, ordering.Wait(), redlock.ErrLost)
		require.NoError(t, s.ctx.Err())
		s.requireLeft(10)
	}
}

func TestLargeOrderKeepsOnlyTheSegmentsThatItNeeds(t *testing.T) {
	t.Parallel()
	s := newShop(t, 4, 40)
	var busy []*redlock.Lease
	for segment := range s.segments {
		busy = append(busy, s.occupy(segment))
	}
	var freeing errgroup.Group
	freeing.Go(func() error {
		s.awaitLock(segmentName(3), 1, 1)
		return errors.Join(busy[1].Unlock(s.ctx), busy[2].Unlock(s.ctx), busy[3].Unlock(s.ctx))
	})
	p := s.begin(s.Stock, "large", 20)
	require.NoError(t, freeing.Wait())
	s.awaitLock(segmentName(0), 1, 0)
	s.mustTake(s.another(), "small", 10)
	require.NoError(t, p.finish())
	s.requireLeft(10)
}

func TestLargeOrderThatGivesUpFreesItsSegments(t *testing.T) {
	t.Parallel()
	s := newShop(t, 2, 10)
	s.occupy(1)
	ctx, giveUp := context.WithCancel(s.ctx)
	defer giveUp()
	var ordering errgroup.Group
	ordering.Go(func() error {
		_, err := s.Take(ctx, "all", 10, nil)
		return err
	})
	s.awaitLock(segmentName(1), 1, 1)
	s.awaitLock(segmentName(0), 1, 0)
	giveUp()
	require.ErrorIs(t, ordering.Wait(), context.Canceled)
	require.EqualValues(t, 5, s.mustTake(s.another(), "small", 5).Left)
}

func TestWaitingLargeOrderNoticesARestock(t *testing.T) {
	t.Parallel()
	s := newShop(t, 2, 10)
	s.occupy(1)
	var ordering errgroup.Group
	ordering.Go(func() error { return s.takeErr("large", 10) })
	s.awaitLock(segmentName(1), 1, 1)
	s.awaitLock(segmentName(0), 1, 0)
	require.NoError(t, s.another().Restock(s.ctx, "second", 10))
	require.NoError(t, ordering.Wait())
	s.requireLeft(10)
}

// Were both in the queues of the segments, each could be first in one of them.
func TestSecondLargeOrderWaitsOutsideTheSegments(t *testing.T) {
	t.Parallel()
	s := newShop(t, 2, 10)
	last := s.occupy(1)
	var first, second errgroup.Group
	first.Go(func() error { return s.takeErr("first", 10) })
	s.awaitLock(last.Name(), 1, 1)
	other := s.another()
	second.Go(func() error {
		_, err := other.Take(s.ctx, "second", 10, nil)
		return err
	})
	s.awaitLock("stock:{item}:gather", 1, 1)
	s.awaitLock(last.Name(), 1, 1)
	require.NoError(t, last.Unlock(s.ctx))
	require.NoError(t, first.Wait())
	require.ErrorIs(t, second.Wait(), stock.ErrSoldOut)
}

func TestLargeOrdersNeverWaitForEachOther(t *testing.T) {
	t.Parallel()
	s := newShop(t, 8, 80)
	declined := errors.New("declined")
	var group errgroup.Group
	for buyer := range 4 {
		seller := s.another()
		group.Go(func() error {
			for i := range 10 {
				_, err := seller.Take(s.ctx, fmt.Sprint(buyer, ":", i), 80, func(context.Context) error { return declined })
				if !errors.Is(err, declined) {
					return fmt.Errorf("the work did not run: %w", err)
				}
			}
			return nil
		})
	}
	require.NoError(t, group.Wait())
	s.requireLeft(80)
}
