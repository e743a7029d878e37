package stock_test

import (
	"testing"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
	"github.com/quorate/quorate/redlock/stock"
)

const countsKey, indexKey = "stock:v1:{item}", "stock:v1:{item}:index"

func (s *shop) takeErr(order string, n int64) error {
	_, err := s.Take(s.ctx, order, n, nil)
	return err
}

func (s *shop) countErr() error {
	_, err := s.Count(s.ctx)
	return err
}

func requireRefused(t *testing.T, naming string, errs ...error) {
	t.Helper()
	for i, err := range errs {
		require.ErrorIs(t, err, redlock.ErrConfig, "call %d", i)
		require.ErrorContains(t, err, naming, "call %d", i)
	}
}

func TestAVolatilePolicyEvictsNoRecord(t *testing.T) {
	t.Parallel()
	s := newShop(t, 2, 100)
	s.mustTake(s.Stock, "kept", 10)
	s.mustTake(s.Stock, "returned", 5)
	require.NoError(t, s.GiveBack(s.ctx, "returned"))
	for _, policy := range []string{"volatile-lru", "volatile-lfu", "volatile-random", "volatile-ttl"} {
		bedtest.Evict(t, policy, s.store)
		require.NoError(t, s.Restock(s.ctx, "first", 100))
		s.requireLeft(90)
		require.True(t, s.mustTake(s.Stock, "kept", 10).Repeat)
		require.ErrorIs(t, s.takeErr("returned", 5), stock.ErrGivenBack)
	}
	require.NoError(t, s.GiveBack(s.ctx, "kept"))
	s.requireLeft(100)
}

func TestAnEvictedStockIsNotTakenForANewOne(t *testing.T) {
	t.Parallel()
	s := newShop(t, 2, 100)
	s.mustTake(s.Stock, "order", 100)
	bedtest.Evict(t, "allkeys-lru", s.store)
	requireRefused(t, "allkeys-lru", s.Restock(s.ctx, "first", 100), s.takeErr("order", 100), s.GiveBack(s.ctx, "order"), s.countErr())
	require.Zero(t, s.store.Admin().DBSize(s.ctx).Val())
}

// Deleting stands for an allkeys policy that picked this key, and was then changed back.
func TestALostKeyIsNoticedUnderAnyPolicy(t *testing.T) {
	t.Parallel()
	for name, keys := range map[string][]string{
		"records":           {countsKey + ":order:order", countsKey + ":restock:first"},
		"index and records": {indexKey, countsKey + ":order:order", countsKey + ":restock:first"},
		"counts":            {countsKey},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newShop(t, 2, 100)
			s.mustTake(s.Stock, "order", 10)
			require.NoError(t, s.store.Admin().Del(s.ctx, keys...).Err())
			requireRefused(t, "evicted or deleted", s.Restock(s.ctx, "first", 100), s.takeErr("order", 10), s.GiveBack(s.ctx, "order"))
			if name == "counts" {
				requireRefused(t, "evicted or deleted", s.countErr())
			} else {
				s.requireLeft(90)
			}

			books := newDatabase(100)
			books.orders["order"] = 10
			require.NoError(t, s.Recount(s.ctx, books.read), "the mend")
			require.NoError(t, s.Restock(s.ctx, "first", 100))
			require.True(t, s.mustTake(s.Stock, "order", 10).Repeat)
			s.requireLeft(90)
		})
	}
}

func TestEachClusterNodeIsJudgedByItsOwnPolicy(t *testing.T) {
	t.Parallel()
	ctx, locks := rig.Context(t), rig.New(t, 1, maxTTL).Client()
	cluster := bedtest.Cluster(t, 3, 0)
	nodes := cluster.Nodes
	bedtest.Evict(t, "allkeys-lfu", nodes[0])
	rdb := redis.NewClusterClient(&redis.ClusterOptions{Addrs: testbed.Addrs(nodes)})
	defer rdb.Close()
	for _, name := range []string{"a", "b", "c"} { // one on each node
		item, err := stock.New(locks, rdb, name, 2)
		require.NoError(t, err)
		node, err := cluster.Owner(ctx, name)
		require.NoError(t, err)
		if node == nodes[0] {
			requireRefused(t, "allkeys-lfu", item.Restock(ctx, "first", 1))
		} else {
			require.NoError(t, item.Restock(ctx, "first", 1))
		}
	}
}

func TestOnMiniredis(t *testing.T) {
	t.Parallel()
	ctx := rig.Context(t)
	item := open(t, rig.New(t, 1, maxTTL).Client(), miniredis.RunT(t).Addr(), 2)
	for _, repeat := range []bool{false, true} {
		require.NoError(t, item.Restock(ctx, "first", 100))
		receipt, err := item.Take(ctx, "order", 10, nil)
		require.NoError(t, err)
		require.Equal(t, stock.Receipt{Repeat: repeat, Left: 90}, receipt)
	}
	require.NoError(t, item.GiveBack(ctx, "order"))
}
