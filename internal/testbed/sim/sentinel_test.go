package sim_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/sim"
	"github.com/quorate/quorate/redlock"
)

func TestOnlyClientsThatReachMostSentinelsFollowAFailover(t *testing.T) {
	sim.Run(t, sim.Config{Masters: 1, Replicated: true, Sentinels: true}, func(t *testing.T, w *sim.World) {
		master := w.Masters()[0]
		cutOff, other := w.ReadyClient("cut-off"), w.ReadyClient("other")
		heir := master.Server().Replicas()[0]
		heir.Promote()
		master.MoveTo(heir, sim.Lags{cutOff: sim.Never})
		time.Sleep(4 * time.Second)

		_, err := other.Lock(t.Context(), "name", redlock.WaitAtMost(10*time.Second))
		require.NoError(t, err)
		require.True(t, heir.Has("name"))
		_, err = cutOff.TryLock(t.Context(), "another name")
		require.ErrorContains(t, err, "only 1 of 3 Sentinels")
	})
}
