package stock_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock/stock"
)

// agingShop has 100 items and n more records, on a store whose clock can be stepped.
func agingShop(t *testing.T, n int) *shop {
	s := &shop{t: t, ctx: rig.Context(t), masters: rig.New(t, 1, maxTTL), store: bedtest.Master(t, testbed.WithSteppableClock()), segments: 1}
	s.Stock = s.another()
	for i := range n {
		require.ErrorIs(t, s.GiveBack(s.ctx, fmt.Sprint(i)), stock.ErrNoOrder)
	}
	require.NoError(t, s.Restock(s.ctx, "first", 100))
	return s
}

func (s *shop) age(d time.Duration) { require.NoError(s.t, s.store.StepClock(d)) }

func (s *shop) records() int { return len(s.store.Admin().Keys(s.ctx, countsKey+":*:*").Val()) }

func TestRecordsArePrunedInStepsAfterTheRetention(t *testing.T) {
	t.Parallel()
	s := agingShop(t, 99)
	s.age(stock.DefaultRetention - time.Minute)
	require.NoError(t, s.Prune(s.ctx))
	require.Equal(t, 100, s.records())

	s.age(2 * time.Minute)
	// Each script prunes one step. GiveBack is always one script, while Take runs more if its lock is slow.
	require.ErrorIs(t, s.GiveBack(s.ctx, "another"), stock.ErrNoOrder)
	require.Equal(t, 100-32+1, s.records())
	require.EqualValues(t, 99, s.mustTake(s.Stock, "98", 1).Left, "the id counts as new, though its turn to be pruned had not come")

	require.NoError(t, s.Prune(s.ctx))
	require.Equal(t, 3, s.records())
	s.age(stock.DefaultRetention + time.Minute)
	require.NoError(t, s.Prune(s.ctx))
	require.Equal(t, 1, s.records(), "the restock's stays")
	require.EqualValues(t, 2, s.store.Admin().ZCard(s.ctx, indexKey).Val())
	require.EqualValues(t, 98, s.mustTake(s.Stock, "0", 1).Left)
}

func TestRestockAtEveryStartAddsOnce(t *testing.T) {
	t.Parallel()
	s := agingShop(t, 0)
	for range 2 {
		s.age(400 * 24 * time.Hour)
		require.NoError(t, s.Prune(s.ctx))
		require.NoError(t, s.another().Restock(s.ctx, "first", 100))
		s.requireLeft(100)
	}
}

func TestRestockThatTheSecondReleaseGaveADateIsKept(t *testing.T) {
	t.Parallel()
	s := agingShop(t, 0)
	dated := redis.Z{Score: float64(time.Now().Add(stock.DefaultRetention).UnixMilli()), Member: countsKey + ":restock:first"}
	require.NoError(t, s.store.Admin().ZAdd(s.ctx, indexKey, dated).Err())
	s.age(2 * stock.DefaultRetention)
	require.NoError(t, s.Restock(s.ctx, "first", 100))
	s.requireLeft(100)
}

func TestPruningSparesWhatTheFirstReleaseWroteSince(t *testing.T) {
	t.Parallel()
	s := agingShop(t, 0)
	s.mustTake(s.Stock, "order", 10)
	s.age(stock.DefaultRetention - time.Minute)
	s.released("giveback", "order", 0)
	s.age(2 * time.Minute)
	require.ErrorIs(t, s.takeErr("order", 10), stock.ErrGivenBack)
}

func TestAFullStoreCanStillPrune(t *testing.T) {
	t.Parallel()
	s := agingShop(t, 5)
	require.NoError(t, s.store.Admin().ConfigSet(s.ctx, "maxmemory", "1").Err())
	require.ErrorContains(t, s.Restock(s.ctx, "second", 1), "OOM")
	s.age(stock.DefaultRetention + time.Minute)
	require.NoError(t, s.Prune(s.ctx))
	require.Equal(t, 1, s.records(), "the restock's stays")
	s.requireLeft(100)
}

// Dragonfly refuses keys that a script has not declared. Here an ACL refuses the record instead.
func TestAStoreThatRefusesToPruneStillSellsAndSaysWhy(t *testing.T) {
	t.Parallel()
	s := agingShop(t, 1)
	s.age(stock.DefaultRetention + time.Minute)
	declared := []any{"~" + countsKey, "~" + indexKey, "~" + countsKey + ":order:new"}
	require.NoError(t, s.store.Admin().Do(s.ctx, append([]any{"ACL", "SETUSER", "default", "resetkeys"}, declared...)...).Err())

	require.EqualValues(t, 99, s.mustTake(s.Stock, "new", 1).Left)
	err := s.Prune(s.ctx)
	require.ErrorContains(t, err, "keys that they have not declared")
	require.Regexp(t, `\(.*access.*key.*\)`, err.Error(), "the store's own reason")
}

func TestPruningWaitsForASlotThatMigrates(t *testing.T) {
	t.Parallel()
	ctx, cluster := rig.Context(t), bedtest.Cluster(t, 1, 0)
	target, err := cluster.AddNode(ctx)
	require.NoError(t, err)
	rdb := redis.NewClusterClient(&redis.ClusterOptions{Addrs: testbed.Addrs(cluster.Nodes)})
	defer rdb.Close()
	item, err := stock.New(rig.New(t, 1, maxTTL).Client(), rdb, "item", 1)
	require.NoError(t, err)
	require.ErrorIs(t, item.GiveBack(ctx, "old"), stock.ErrNoOrder)
	require.NoError(t, item.Restock(ctx, "recent", 1))
	old := countsKey + ":order:old"
	require.NoError(t, rdb.ZAdd(ctx, indexKey, redis.Z{Score: 1, Member: old}).Err())

	slot, err := cluster.Slot(ctx, countsKey)
	require.NoError(t, err)
	migration, err := cluster.BeginMigration(ctx, slot, target)
	require.NoError(t, err)
	require.NoError(t, migration.MoveKeys(ctx, old))
	require.NoError(t, item.Restock(ctx, "recent", 1))
	require.ErrorContains(t, item.Prune(ctx), "prune again later")
	require.NoError(t, migration.Finish(ctx))
	require.NoError(t, item.Prune(ctx))
	require.ErrorIs(t, rdb.Get(ctx, old).Err(), redis.Nil)
}
