package compat

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/redlock"
)

// acquireByScript asks for new votes on nameA with the current script. A client would also
// sweep, and so leave to chance what the ledger has.
func acquireByScript(t *testing.T, master *testbed.Process, kind ledger.Kind, n int) (last ledger.Status) {
	t.Helper()
	runID, err := testbed.Info(t.Context(), master, "server", "run_id")
	require.NoError(t, err)
	ids, layout := ledger.NewIDs(), &ledger.Layout{}
	keys, args := []string{layout.Ledger(0)}, []any{runID, longTTL.Milliseconds(), 1}
	for range n {
		claim := ledger.Claim{Layout: layout, Keys: []string{nameA}, Vote: ledger.Vote{ID: ids.Next(), Kind: kind, TTL: longTTL / 2, Token: 1}}
		request := claim.Acquire(1, nil)
		keys, args = append(keys, nameA), append(args, *request.Wire(0))
	}
	source, _ := ledger.Script()
	reply, err := master.Admin().Eval(t.Context(), *source, keys, args...).Slice()
	require.NoError(t, err)
	values := make([]string, len(reply))
	for i, value := range reply {
		values[i] = fmt.Sprint(value)
	}
	output, err := ledger.ParseOutput(values, n)
	require.NoError(t, err)
	return output.Result(n - 1).Status
}

// The released script takes every vote whose deadline is ahead for a holder's.
func TestClockThatIsSetBackRevivesNoReaderForTheReleasedVersion(t *testing.T) {
	t.Parallel()
	const readers, step = 300, longTTL + time.Second // more than one script removes
	requireReleased(t)
	master := bedtest.Master(t, testbed.WithSteppableClock())
	config := version(current).prepare(t, []string{master.Addr()}, longTTL)
	reader := version(released).open(t, config)
	detached := ask[string](reader, "Detach", reader.lock(shared))
	reader.close()
	require.Equal(t, ledger.Done, acquireByScript(t, master, ledger.Shared, readers))

	require.NoError(t, master.StepClock(step))
	if acquireByScript(t, master, ledger.Exclusive, 1) != ledger.Done {
		require.Equal(t, ledger.Done, acquireByScript(t, master, ledger.Exclusive, 1))
	}
	require.NoError(t, master.StepClock(-step))

	reader = version(released).open(t, config)
	reader.fails(redlock.ErrLost, "Resume", detached)
	reader.fails(redlock.ErrHeld, "TryLock", shared)
	require.Equal(t, redlock.KindExclusive, reader.awaitInfo(nameA, 1, 0).Holders[0].Kind)
}
