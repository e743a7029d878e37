package compat

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/compat/testdata/driver"
	"github.com/quorate/quorate/redlock"
)

// withClients runs a test both ways, with a client of each version. The writer has written
// the ledger. There is one master, so that no other can make up for a misread.
func withClients(t *testing.T, test func(t *testing.T, writer, reader *client)) {
	t.Helper()
	bothWays(t, func(t *testing.T, first, second version) {
		config := first.deploy(t, 1)
		test(t, first.open(t, config), second.open(t, config))
	})
}

func TestVotesReadTheSameToBoth(t *testing.T) {
	t.Parallel()
	withClients(t, func(t *testing.T, writer, reader *client) {
		const label = "host 7: ünïcode *"
		votes := []struct {
			request driver.Request
			kind    redlock.Kind
			count   int
		}{
			{driver.Request{Name: "exclusive"}, redlock.KindExclusive, 1},
			{driver.Request{Name: "one reader", Shared: true}, redlock.KindShared, 1},
			{driver.Request{Name: "readers", Shared: true}, redlock.KindShared, 3},
			{driver.Request{Name: "one permit", Permits: 5}, redlock.KindPermit, 1},
			{driver.Request{Name: "permits", Permits: 5}, redlock.KindPermit, 3},
			{driver.Request{Name: "from", Together: []string{"to"}}, redlock.KindExclusive, 1},
		}
		var allNames []string
		for _, vote := range votes {
			vote.request.Label = label
			var tokens []int64
			for range vote.count {
				tokens = append(tokens, writer.lock(vote.request).Token)
			}
			for _, name := range append(vote.request.Together, vote.request.Name) {
				allNames = append(allNames, name)
				info := reader.awaitInfo(name, vote.count, 0)
				require.False(t, info.Foreign, name)
				var seen []int64
				for _, holder := range info.Holders {
					seen = append(seen, holder.Token)
					require.Equal(t, vote.kind, holder.Kind, name)
					require.Equal(t, vote.request.Permits, holder.Permits, name)
					require.Equal(t, label, holder.Label, name)
					require.InDelta(t, longTTL, holder.Left, float64(longTTL/2), name)
				}
				require.ElementsMatch(t, tokens, seen, name)
			}
		}
		require.ElementsMatch(t, allNames, ask[[]string](reader, "Names", driver.None{}))
	})
}

func TestTicketsBindBoth(t *testing.T) {
	t.Parallel()
	withClients(t, func(t *testing.T, writer, reader *client) {
		held := reader.lock(shared)
		served := writer.beginLock(exclusive)
		// Only the ticket stands in the way of another read lock. It lapses if its waiter stalls.
		require.NoError(t, testbed.Await(t.Context(), func() error {
			lease, err := call[driver.Lease](reader, "TryLock", shared)
			if err == nil {
				reader.do("Unlock", lease)
				return errors.New("a read lock overtook the ticket")
			}
			require.ErrorIs(t, err, redlock.ErrHeld)
			return nil
		}))
		reader.do("Unlock", held)
		writer.do("Unlock", served())

		// A ticket for several names blocks none while one of them is held.
		held = reader.lock(exclusive)
		served = writer.beginLock(togetherB)
		reader.awaitInfo(nameA, 1, 1)
		reader.cycle(nameB)
		reader.do("Unlock", held)
		served()
	})
}

func TestTombstonesBindBoth(t *testing.T) {
	t.Parallel()
	withClients(t, func(t *testing.T, writer, reader *client) {
		lease := reader.lock(exclusive)
		writer.do("Revoke", nameA)
		require.True(t, reader.awaitInfo(nameA, 1, 0).Holders[0].Revoked)
		reader.fails(redlock.ErrLost, "Extend", lease)

		detached := ask[string](writer, "Detach", writer.lock(driver.Request{Name: nameB}))
		writer.do("Revoke", nameB)
		reader.fails(redlock.ErrLost, "Resume", detached)
	})
}

func TestHoldAtLeastBindsBoth(t *testing.T) {
	t.Parallel()
	withClients(t, func(t *testing.T, writer, reader *client) {
		writer.do("Unlock", writer.lock(driver.Request{Name: "unlocked", HoldAtLeast: time.Hour}))
		detached := ask[string](writer, "Detach", writer.lock(driver.Request{Name: "resumed", HoldAtLeast: time.Hour}))
		writer.close()
		reader.do("Unlock", ask[driver.Lease](reader, "Resume", detached))

		for _, name := range []string{"unlocked", "resumed"} {
			reader.fails(redlock.ErrHeld, "TryLock", driver.Request{Name: name})
			left := reader.awaitInfo(name, 1, 0).Holders[0].Left
			require.InDelta(t, time.Hour, left, float64(5*time.Minute), name)
		}
	})
}

func TestOneResumesWhatTheOtherDetached(t *testing.T) {
	t.Parallel()
	withClients(t, func(t *testing.T, writer, reader *client) {
		for _, request := range []driver.Request{exclusive, shared, permit, togetherB} {
			lease := writer.lock(request)
			before := writer.awaitInfo(nameA, 1, 0).Holders[0]
			detached := ask[string](writer, "Detach", lease)

			resumed := ask[driver.Lease](reader, "Resume", detached)
			require.Equal(t, request.Name, resumed.Name)
			require.Greater(t, resumed.Token, lease.Token)
			reader.do("Extend", resumed)
			after := writer.awaitInfo(nameA, 1, 0).Holders[0]
			require.Equal(t, resumed.Token, after.Token)
			require.Equal(t, before.Kind, after.Kind)
			require.Equal(t, before.Permits, after.Permits)

			writer.fails(redlock.ErrLost, "Resume", detached)
			writer.fails(redlock.ErrHeld, "TryLock", exclusive)
			reader.do("Unlock", resumed)
			writer.cycle(nameA)
		}
	})
}

func TestStoredMaxTTLBindsBoth(t *testing.T) {
	t.Parallel()
	bothWays(t, func(t *testing.T, first, second version) {
		config := first.deploy(t, 1)
		open := func(v version, maxTTL time.Duration) *client {
			return v.open(t, driver.Config{Masters: config.Masters, MaxTTL: maxTTL})
		}
		require.Equal(t, longTTL, open(second, longTTL).status()[0].MaxTTL)
		open(second, longTTL/2).fails(redlock.ErrConfig, "TryLock", exclusive)

		// The steps by which an operator raises it.
		raising := open(second, 2*longTTL)
		raising.lock(driver.Request{Name: nameB, TTL: longTTL})
		raising.do("SetMaxTTL", 2*longTTL)
		open(first, 2*longTTL).cycle(nameA)
	})
}
