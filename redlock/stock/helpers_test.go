package stock_test

import (
	"context"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
	"github.com/quorate/quorate/redlock/stock"
)

// No lease is lost by accident within this, on a loaded machine.
const maxTTL = 10 * time.Second

// shop is the servers of one test, with an item in stock.
type shop struct {
	*stock.Stock
	t        *testing.T
	ctx      context.Context
	masters  *rig.Rig
	store    *testbed.Process
	segments int
}

func newShop(t *testing.T, segments int, items int64) *shop {
	s := &shop{t: t, ctx: rig.Context(t), masters: rig.New(t, 3, maxTTL), store: bedtest.Master(t), segments: segments}
	s.Stock = s.another()
	require.NoError(t, s.Restock(s.ctx, "first", items))
	return s
}

// another returns the stock as another process has it.
func (s *shop) another() *stock.Stock { return s.through(s.masters.Client(), s.store.Addr()) }

func (s *shop) through(locks *redlock.Client, storeAddr string) *stock.Stock {
	return open(s.t, locks, storeAddr, s.segments)
}

// open uses go-redis's default retries, which send a script again.
func open(t *testing.T, locks *redlock.Client, storeAddr string, segments int, opts ...stock.Option) *stock.Stock {
	rdb := redis.NewClient(&redis.Options{Addr: storeAddr, ReadTimeout: rig.Patience})
	t.Cleanup(func() { _ = rdb.Close() })
	item, err := stock.New(locks, rdb, "item", segments, opts...)
	require.NoError(t, err)
	return item
}

func (s *shop) requireLeft(want int64) {
	s.t.Helper()
	left, err := s.Count(s.ctx)
	require.NoError(s.t, err)
	require.Equal(s.t, want, left)
}

func (s *shop) mustTake(from *stock.Stock, order string, n int64) stock.Receipt {
	s.t.Helper()
	receipt, err := from.Take(s.ctx, order, n, nil)
	require.NoError(s.t, err)
	return receipt
}

// pending is a Take that is inside its work.
type pending struct {
	lease   *redlock.Lease
	proceed chan struct{}
	done    chan error
	receipt stock.Receipt
}

func (s *shop) begin(from *stock.Stock, order string, n int64) *pending {
	s.t.Helper()
	p, inside := &pending{proceed: make(chan struct{}), done: make(chan error, 1)}, make(chan *redlock.Lease, 1)
	go func() {
		var err error
		p.receipt, err = from.Take(s.ctx, order, n, func(ctx context.Context) error {
			lease, _ := redlock.FromContext(ctx)
			inside <- lease
			select {
			case <-p.proceed:
			case <-s.ctx.Done():
			}
			return nil
		})
		p.done <- err
	}()
	select {
	case p.lease = <-inside:
	case err := <-p.done:
		require.FailNow(s.t, "the work did not run", "%v", err)
	}
	return p
}

func (p *pending) finish() error {
	close(p.proceed)
	return <-p.done
}
