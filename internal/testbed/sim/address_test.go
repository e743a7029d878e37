package sim_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/sim"
)

func TestClientsSeeAnAddressMoveAtTheirOwnTimes(t *testing.T) {
	sim.Run(t, sim.Config{Masters: 1, HostNames: true}, func(t *testing.T, w *sim.World) {
		runIDFor := func(client *sim.Client) string {
			status, err := client.Status(t.Context())
			require.NoError(t, err)
			require.NotEmpty(t, status.Masters[0].RunID)
			return status.Masters[0].RunID
		}
		old := runIDFor(w.NewClient("before"))
		prompt, lagging, later := w.NewClient("prompt"), w.NewClient("lagging"), w.NewClient("later")
		w.Masters()[0].MoveTo(w.NewServer(), sim.Lags{lagging: time.Second, later: time.Second})

		moved := runIDFor(prompt)
		require.NotEqual(t, old, moved)
		require.Equal(t, old, runIDFor(lagging))
		time.Sleep(time.Second)
		require.Equal(t, moved, runIDFor(later))
	})
}
