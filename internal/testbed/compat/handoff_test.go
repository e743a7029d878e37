package compat

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/compat/testdata/driver"
	"github.com/quorate/quorate/redlock"
)

// Each version releases to a waiter of its own and of the other.
func TestVersionsTakeTurnsOnOneName(t *testing.T) {
	t.Parallel()
	const clockError = 100 * time.Millisecond // above what two clients' estimates of cluster time differ by
	bothWays(t, func(t *testing.T, first, second version) {
		config := first.deploy(t, 3)
		holder := first.open(t, config)
		held := holder.lock(exclusive)

		var waiters []*client
		var served []func() driver.Lease
		for i, v := range []version{second, first, first, second, second} {
			waiter := v.open(t, config)
			waiters = append(waiters, waiter)
			served = append(served, waiter.beginLock(exclusive))
			holder.awaitInfo(nameA, 1, i+1)
			time.Sleep(clockError)
		}
		// One that overtook would keep the name, and so fail the wait of the one ahead.
		for i, waiter := range waiters {
			holder.do("Unlock", held)
			won := served[i]()
			require.Greater(t, won.Token, held.Token)
			holder, held = waiter, won
		}
		holder.do("Unlock", held)
	})
}

// The released version stores such a ticket on two of its names, and the work tree on one.
func TestWaiterForManyNamesIsServedBesideTheOtherVersion(t *testing.T) {
	t.Parallel()
	wide := driver.Request{Name: nameA}
	for i := range 20 {
		wide.Together = append(wide.Together, fmt.Sprint(nameB, i))
	}
	withClients(t, func(t *testing.T, writer, reader *client) {
		last := driver.Request{Name: wide.Together[len(wide.Together)-1]}
		held := reader.lock(last)
		served := writer.beginLock(wide)
		reader.awaitInfo(last.Name, 1, 1)
		reader.cycle(nameA)
		reader.cycle(wide.Together[0])
		reader.do("Unlock", held)
		require.Greater(t, served().Token, held.Token)
		reader.fails(redlock.ErrHeld, "TryLock", last)
		reader.fails(redlock.ErrHeld, "TryLock", exclusive)
	})
}
