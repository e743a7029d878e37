package server

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/faults"
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/safety"
)

// These are the cases in which the plain reading of the evidence would be wrong.
func TestReasonClaimsNoMoreThanIsKnown(t *testing.T) {
	now := time.Now()
	old := &safety.Identity{RunID: "a", Started: now.Add(-time.Hour)}
	heir := &safety.Identity{RunID: "a", Former: "history", Promoted: true, Started: old.Started}
	empty := ledger.State{Standing: ledger.Unstamped, Version: "a/-/-/0/set"}
	stamped := ledger.State{Standing: ledger.Quarantined, Replaced: "-"}
	inherited := ledger.State{Standing: ledger.Quarantined, Replaced: "b"}
	view := func(id *safety.Identity, state ledger.State, servers int) *View {
		return &View{View: safety.View{Server: id, State: state, LookUp: &safety.LookUp{Servers: servers}}}
	}
	admitted := func(id *safety.Identity, servers int) *View {
		return view(id, ledger.State{Standing: ledger.Admitted}, servers)
	}
	for name, c := range map[string]struct {
		view, before *View
		cluster      bool
		want         faults.Reason
	}{
		"a first use, long after the start":  {view(old, empty, 1), nil, false, faults.ReasonUnused},
		"a flush, long after a failover":     {view(heir, empty, 3), admitted(heir, 3), false, faults.ReasonFlushed},
		"the same, to a new client":          {view(heir, empty, 3), nil, false, faults.ReasonUnknown},
		"replicas have returned":             {view(old, stamped, 3), admitted(old, 3), false, faults.ReasonRegrouped},
		"an operator has removed replicas":   {view(old, stamped, 1), admitted(old, 3), false, faults.ReasonRegrouped},
		"demoted, and promoted again":        {view(heir, stamped, 0), admitted(old, 0), false, faults.ReasonPromoted},
		"a slot has moved":                   {view(old, inherited, 0), nil, true, faults.ReasonMigrated},
		"the same, to a node once promoted":  {view(heir, inherited, 0), nil, true, faults.ReasonPromotedOrMigrated},
		"a stamp that lies in the future":    {view(old, ledger.State{Standing: ledger.Unstamped, Version: "a/a/1/0/set"}, 1), admitted(old, 1), false, faults.ReasonUnknown},
		"retired, and the master once again": {view(old, ledger.State{Standing: ledger.Retired}, 0), admitted(old, 0), false, faults.ReasonUnknown},
	} {
		require.Equal(t, c.want, reasonOf(c.view, c.before, c.cluster, now), name)
	}
}
