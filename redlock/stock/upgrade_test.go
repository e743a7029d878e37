package stock_test

import (
	_ "embed"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/redlock/stock"
)

// releasedScript is the script of the first release, whose records have an expiry.
//
//go:embed testdata/released.lua
var releasedScript string

// released makes a call as the first release does, on segment 0, and returns its outcome.
func (s *shop) released(verb, id string, n int64) any {
	s.t.Helper()
	record := countsKey + ":order:" + id
	if verb == "restock" {
		record = countsKey + ":restock:" + id
	}
	rdb, caller := s.store.Admin(), ""
	if verb == "take" {
		caller = "RELEASED"
	}
	token, _ := rdb.HGet(s.ctx, countsKey, "token:0").Int64()
	reply, err := rdb.Eval(s.ctx, releasedScript, []string{countsKey, record}, verb, s.segments, time.Hour.Milliseconds(), n, caller, token, 0).Slice()
	require.NoError(s.t, err)
	return reply[0]
}

func TestTheFirstReleaseSeesNewRecords(t *testing.T) {
	t.Parallel()
	s := newShop(t, 1, 100)
	s.mustTake(s.Stock, "order", 10)
	bedtest.Evict(t, "volatile-lru", s.store)
	require.Equal(t, "done", s.released("restock", "first", 100))
	require.Equal(t, "repeat", s.released("take", "order", 10))
	s.requireLeft(90)

	require.Equal(t, "done", s.released("giveback", "order", 0))
	bedtest.Evict(t, "volatile-lru", s.store)
	requireRefused(t, "evicted or deleted", s.GiveBack(s.ctx, "order"), s.takeErr("order", 10))
	s.requireLeft(100)
}

func TestRecordsOfTheFirstReleaseAreReadAndThenKept(t *testing.T) {
	t.Parallel()
	s := newShop(t, 1, 1)
	require.NoError(t, s.store.Admin().FlushAll(s.ctx).Err())
	s.released("restock", "first", 100)
	s.released("take", "kept", 10)
	s.released("take", "returned", 5)
	s.released("giveback", "returned", 0)
	for range 2 {
		require.NoError(t, s.Restock(s.ctx, "first", 100))
		require.Equal(t, stock.Receipt{Repeat: true, Left: 90}, s.mustTake(s.Stock, "kept", 10))
		require.ErrorIs(t, s.takeErr("returned", 5), stock.ErrGivenBack)
		bedtest.Evict(t, "volatile-lru", s.store)
	}
}
