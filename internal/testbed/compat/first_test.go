package compat

import (
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/compat/release"
	"github.com/quorate/quorate/internal/testbed/compat/testdata/driver"
	"github.com/quorate/quorate/redlock"
	"github.com/quorate/quorate/redlock/cache"
	"github.com/quorate/quorate/redlock/fence"
	"github.com/quorate/quorate/redlock/stock"
)

// In these tests the first release has closed its client before the work tree opens one.

var firstRelease version = func(t *testing.T) io.ReadWriteCloser {
	return release.Run(t, requireDriver(t, release.First))
}

// inherit has the first release write to a new master and a store, and returns a client of
// the work tree for what it has left.
func inherit(t *testing.T, write func(first *client)) *client {
	t.Parallel()
	config := firstRelease.deploy(t, 1)
	config.Store = bedtest.Master(t).Addr()
	first := firstRelease.open(t, config)
	write(first)
	first.close()
	return version(current).open(t, config)
}

func TestVotesOfTheFirstReleaseStand(t *testing.T) {
	type vote struct {
		request  driver.Request
		kind     redlock.Kind
		token    int64
		detached string
	}
	votes := []vote{
		{request: driver.Request{Name: "exclusive", Label: "host 7"}, kind: redlock.KindExclusive},
		{request: driver.Request{Name: "shared", Shared: true, Label: "a reader"}, kind: redlock.KindShared},
		{request: driver.Request{Name: "permit", Permits: 3, Label: "a worker"}, kind: redlock.KindPermit},
		{request: driver.Request{Name: "from", Together: []string{"to"}, Label: "a transfer"}, kind: redlock.KindExclusive},
	}
	c := inherit(t, func(first *client) {
		for i, vote := range votes {
			lease := first.lock(vote.request)
			votes[i].token, votes[i].detached = lease.Token, ask[string](first, "Detach", lease)
		}
		for range 2 {
			first.do("Detach", first.lock(shared))
		}
		first.do("Unlock", first.lock(driver.Request{Name: "at least", HoldAtLeast: time.Hour}))
	})

	require.Equal(t, []driver.MasterStatus{{State: redlock.Voting, MaxTTL: longTTL}}, c.status())
	names := []string{"exclusive", "shared", "permit", "from", "to", nameA, "at least"}
	require.ElementsMatch(t, names, ask[[]string](c, "Names", driver.None{}))
	for _, name := range names {
		c.fails(redlock.ErrHeld, "TryLock", driver.Request{Name: name})
	}
	require.InDelta(t, time.Hour, c.awaitInfo("at least", 1, 0).Holders[0].Left, float64(5*time.Minute))
	c.lock(shared)
	c.awaitInfo(nameA, 3, 0)

	for _, vote := range votes {
		holder := c.awaitInfo(vote.request.Name, 1, 0).Holders[0]
		require.Equal(t, vote.token, holder.Token)
		require.Equal(t, vote.kind, holder.Kind)
		require.Equal(t, vote.request.Label, holder.Label)
		resumed := ask[driver.Lease](c, "Resume", vote.detached)
		require.Greater(t, resumed.Token, vote.token)
		c.do("Unlock", resumed)
		c.cycle(vote.request.Name)
	}
}

func TestTokenMarksOfTheFirstReleaseBind(t *testing.T) {
	t.Parallel()
	masters := bedtest.Masters(t, 1, testbed.WithSteppableClock())
	config := firstRelease.prepare(t, testbed.Addrs(masters), longTTL)
	token := tokenAheadOfTheClocks(t, firstRelease, config, masters)
	require.Greater(t, version(current).open(t, config).cycle(nameA), token)
}

func TestQuarantineOfTheFirstReleaseIsWaitedOut(t *testing.T) {
	t.Parallel()
	masters := bedtest.Masters(t, 1)
	config := firstRelease.prepare(t, testbed.Addrs(masters), shortTTL)
	restart(t, config, masters, firstRelease, current)
}

func TestStockOfTheFirstReleaseIsWhole(t *testing.T) {
	delivery := driver.Order{ID: "delivery", Quantity: 100}
	kept := driver.Order{ID: "kept", Quantity: 40} // more than one segment has
	returned := driver.Order{ID: "returned", Quantity: 7}
	c := inherit(t, func(first *client) {
		first.do("Restock", delivery)
		first.do("Take", kept)
		first.do("Take", returned)
		first.do("GiveBack", returned.ID)
	})

	c.do("Restock", delivery)
	require.Equal(t, stock.Receipt{Repeat: true, Left: 60}, ask[stock.Receipt](c, "Take", kept))
	c.fails(stock.ErrGivenBack, "Take", returned)
	require.EqualValues(t, 60, ask[int64](c, "Count", driver.None{}))
	c.do("GiveBack", kept.ID)
	c.do("Take", driver.Order{ID: "all", Quantity: 100})
	c.fails(stock.ErrSoldOut, "Take", driver.Order{ID: "late", Quantity: 1})
}

func TestCacheEntriesOfTheFirstReleaseServe(t *testing.T) {
	entries := map[string]string{"text": "value", "bytes": "\x00\xff\n", "empty": ""}
	c := inherit(t, func(first *client) {
		for key, value := range entries {
			first.do("CacheGet", driver.Source{Key: key, Value: []byte(value)})
		}
		first.fails(cache.ErrNotFound, "CacheGet", driver.Source{Key: "missing", NotFound: true})
	})

	changed := []byte("changed")
	for key, value := range entries {
		require.Equal(t, value, string(ask[[]byte](c, "CacheGet", driver.Source{Key: key, Value: changed})))
	}
	c.fails(cache.ErrNotFound, "CacheGet", driver.Source{Key: "missing", Value: changed})
}

func TestFencedKeysOfTheFirstReleaseStayFenced(t *testing.T) {
	const fenced, versioned = "fenced", "versioned"
	var stale int64
	c := inherit(t, func(first *client) {
		stale = first.cycle(nameA)
		first.do("SetKey", driver.Access{Key: fenced, Token: first.cycle(nameA), Value: "one"})
		first.do("AppendToKey", driver.Access{Key: versioned, Value: "a"})
	})

	c.fails(fence.ErrStale, "SetKey", driver.Access{Key: fenced, Token: stale, Value: "stale"})
	require.Equal(t, "one", ask[string](c, "GetKey", driver.Access{Key: fenced, Token: c.cycle(nameA)}))
	c.do("AppendToKey", driver.Access{Key: versioned, Value: "b"})
	require.Equal(t, "ab", ask[string](c, "PeekKey", versioned))
}
