package ledger

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// A request has no cursor, so each of these sweeps could be another client's.
func TestClientsShareTheSweepsPaceAndCursor(t *testing.T) {
	t.Parallel()
	s := newOrderRun(t)
	s.addNames(1000, s.model.after(100*modelMaxTTL))
	s.addNames(1000, s.model.now)
	pages := func(requests ...Request) int { return s.count(func() { s.run(requests...) }, "hscan") }
	paced := Sweep(0, false)
	require.Equal(t, 1, pages(paced, paced, paced))
	s.model.advance(SweepEvery - tick)
	require.Zero(t, pages(paced))
	require.Equal(t, 1, pages(Sweep(0, true)), "one that goes on need not wait")

	for range 2000 / 100 {
		s.model.advance(SweepEvery)
		require.Equal(t, 1, pages(paced))
	}
	require.Len(t, s.snapshot(0).ledger, len(admittedLedger)+1000)

	s.model.advance(-10 * modelMaxTTL)
	require.Equal(t, 1, pages(paced), "a clock that is set back holds up no sweep")
}

func TestSweepCountsWhatItRemoves(t *testing.T) {
	t.Parallel()
	s := newOrderRun(t)
	s.addNames(300, s.model.now)
	require.Equal(t, 300, s.sweepToTheEnd())
	require.Zero(t, s.sweepToTheEnd())
}

func TestSweepCreatesNoLedger(t *testing.T) {
	t.Parallel()
	s := newOrderRun(t)
	require.NoError(t, s.dbs[0].FlushDB(t.Context()).Err())
	require.Equal(t, Done, standingRun{t, s.dbs[0]}.send(Sweep(0, false)).Status)
	require.Zero(t, s.dbs[0].DBSize(t.Context()).Val())
}

func TestSweepWithNothingToRemoveFailsNoProbe(t *testing.T) {
	t.Parallel()
	s := newOrderRun(t)
	require.NoError(t, s.dbs[0].ConfigSet(t.Context(), "min-replicas-to-write", "1").Err())
	keys, args := callOf([]Request{Probe(0), Sweep(0, false)}, withShortcuts)
	probed, err := ParseProbe(outputOf(t, s.dbs[0].Eval(t.Context(), upkeepScript().Source, keys, args...), 2).Result(0).Text)
	require.NoError(t, err)
	require.Contains(t, probed.Refusal, "NOREPLICAS")
}
