package stock_test

import (
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock/stock"
)

func TestOrderWithNoWorkIsOneScript(t *testing.T) {
	t.Parallel()
	s := newShop(t, 2, 10)
	seller := open(t, s.masters.Client(), s.store.Addr(), 2, stock.WithPatience())
	_, err := seller.Count(s.ctx)
	require.NoError(t, err)
	for order, n := range map[string]int64{"one segment": 1, "two segments": 7} {
		require.NoError(t, s.store.Admin().ConfigResetStat(s.ctx).Err())
		s.mustTake(seller, order, n)
		require.Regexp(t, "^calls=1,", s.store.Admin().InfoMap(s.ctx, "commandstats").Item("Commandstats", "cmdstat_evalsha"))
	}
}

// newSoldOutShop returns a seller that still believes in the shop's one item, and its link to the store.
func newSoldOutShop(t *testing.T) (*shop, *stock.Stock, *testbed.Proxy) {
	s := newShop(t, 1, 1)
	link := bedtest.Proxy(t, s.store.Addr())
	resending := redis.NewClient(&redis.Options{Addr: link.Addr(), ReadTimeout: 2 * time.Second})
	t.Cleanup(func() { _ = resending.Close() })
	seller, err := stock.New(s.masters.Client(), resending, "item", 1, stock.WithPatience())
	require.NoError(t, err)
	_, err = seller.Count(s.ctx)
	require.NoError(t, err)
	s.mustTake(s.Stock, "first", 1)
	return s, seller, link
}

func TestLateCopyOfARefusedTakeTakesNothing(t *testing.T) {
	t.Parallel()
	for want, meanwhile := range map[error]func(*shop){
		stock.ErrSoldOut:      func(*shop) {},
		stock.ErrNeverStocked: func(s *shop) { require.NoError(s.t, s.store.Admin().FlushAll(s.ctx).Err()) },
	} {
		t.Run(want.Error(), func(t *testing.T) {
			t.Parallel()
			s, seller, link := newSoldOutShop(t)
			meanwhile(s)
			straggler := link.HoldRequest(onWire("take"))
			_, err := seller.Take(s.ctx, "refused", 1, nil)
			require.ErrorIs(t, err, want)
			s.await(straggler.Sprung())

			require.NoError(t, s.Restock(s.ctx, "second", 1))
			require.NoError(t, s.store.Admin().ConfigResetStat(s.ctx).Err())
			straggler.Release()
			require.Eventually(t, func() bool {
				return s.store.Admin().InfoMap(s.ctx, "commandstats").Item("Commandstats", "cmdstat_evalsha") != ""
			}, rig.Patience, time.Millisecond)
			s.requireLeft(1)
			require.Equal(t, stock.Receipt{}, s.mustTake(seller, "next", 1))
		})
	}
}

func TestRefusedTakeWhoseReplyIsLostIsStillSoldOut(t *testing.T) {
	t.Parallel()
	s, seller, link := newSoldOutShop(t)
	trap := link.DropReplyTo(onWire("take"))
	_, err := seller.Take(s.ctx, "refused", 1, nil)
	require.ErrorIs(t, err, stock.ErrSoldOut)
	s.await(trap.Sprung())
}
