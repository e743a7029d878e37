package sim_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/sim"
	"github.com/quorate/quorate/redlock"
)

// burst is over three times the 1,024 acquires that a client lets start at once.
const burst = 3200

// tryMany makes n tries a nanosecond apart, and returns each one's error.
func tryMany(t *testing.T, client *sim.Client, n int, name func(int) string) []error {
	errs := make([]error, n)
	var tries sync.WaitGroup
	for i := range errs {
		tries.Go(func() { _, errs[i] = client.TryLock(t.Context(), name(i)) })
		time.Sleep(time.Nanosecond) // so that each sees just those before it
	}
	tries.Wait()
	return errs
}

func numbered(i int) string { return fmt.Sprint("name", i) }

func TestOverloadedClientTurnsAcquiresAway(t *testing.T) {
	sim.Run(t, sim.Config{Masters: 1, MaxTTL: 5 * time.Second}, func(t *testing.T, w *sim.World) {
		client, master := w.ReadyClient("client"), w.Masters()[0]
		client.Link(master).Cut()

		turnedAway := 0
		for _, err := range tryMany(t, client, burst, numbered) {
			require.ErrorIs(t, err, redlock.ErrNoQuorum)
			if strings.Contains(err.Error(), "the masters are behind") {
				turnedAway++
			}
		}
		// 1,024 start before there is a crowd, and 1,024 are let in. As those time out,
		// as many again may take their places.
		require.GreaterOrEqual(t, turnedAway, burst-3*1024)
		require.LessOrEqual(t, turnedAway, burst-2*1024)
	})
}

func TestBurstWaitsItsTurnWhileTheMastersKeepUp(t *testing.T) {
	sim.Run(t, sim.Config{Masters: 1, MaxTTL: 5 * time.Second}, func(t *testing.T, w *sim.World) {
		for _, err := range tryMany(t, w.ReadyClient("client"), burst, numbered) {
			require.NoError(t, err)
		}
	})
}

func TestOnlyAFewTriesGetATicketToBreakATie(t *testing.T) {
	const name, tries, tieBreakers = "name", 36, 32
	sim.Run(t, sim.Config{Masters: 3, MaxTTL: 5 * time.Second}, func(t *testing.T, w *sim.World) {
		client, observer := w.ReadyClient("client"), w.ReadyClient("observer")
		// Each master votes for another rival, which is then cut off and cannot release.
		for _, master := range w.Masters() {
			rival := w.ReadyClient("rival-at-" + master.String())
			rival.Reach(master)
			rival.Link(master).AfterScript(name, rival.Link(master).Cut)
			_, err := rival.TryLock(t.Context(), name)
			require.ErrorIs(t, err, redlock.ErrNoQuorum)
			require.True(t, master.Server().Has(name))
		}

		for range 2 { // the second crowd gets the tickets that the first gave back
			var crowd sync.WaitGroup
			crowd.Go(func() {
				for _, err := range tryMany(t, client, tries, func(int) string { return name }) {
					assert.ErrorIs(t, err, redlock.ErrNoQuorum, "nobody has won")
				}
			})
			time.Sleep(20 * time.Millisecond)
			info, err := observer.Inspect(t.Context(), name)
			crowd.Wait()
			require.NoError(t, err)
			require.Equal(t, tieBreakers, info.Waiters)
		}
	})
}
