package redlock_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/rig"
)

// It rewrites every slot, which would starve the tests beside it, so it does not run in parallel.
func TestClientsShareTheWorkOfReadyOnANewCluster(t *testing.T) {
	const clients = 8
	// A slot is probed, stamped, probed and admitted. Some are taken by two clients at once.
	const mostScripts = 3 * 4 * ledger.Slots
	cluster := bedtest.Cluster(t, 2, 0, steady, testbed.WithPassword(groupPassword))
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	var calls errgroup.Group
	for range clients {
		c := rig.Dial(t, []string{clusterURL(cluster.Nodes...)}, shortTTL, patient)
		calls.Go(func() error { return c.Ready(ctx) })
	}
	require.NoError(t, calls.Wait())

	scripts, ledgers := 0, 0
	for _, node := range cluster.Nodes {
		scripts += infoNumber(t, node.Process, "commandstats", "cmdstat_evalsha")
		ledgers += int(node.Admin().DBSize(ctx).Val())
	}
	t.Logf("%d scripts", scripts)
	require.Equal(t, ledger.Slots, ledgers)
	require.Less(t, scripts, mostScripts)
}

func TestReadyFindsEachLedgerThatAClusterHasLost(t *testing.T) {
	t.Parallel()
	cluster := admittedCluster(t, 1, shortTTL)
	node, lost := cluster.Nodes[0], []int{1000, 5000, 5001, 5002}
	for _, slot := range lost {
		require.EqualValues(t, 1, node.Admin().Del(t.Context(), slotted.Ledger(slot)).Val())
	}
	require.NoError(t, rig.Dial(t, []string{clusterURL(node)}, shortTTL, patient).Ready(rig.Context(t)))
	for _, slot := range lost {
		require.True(t, node.Admin().HExists(t.Context(), slotted.Ledger(slot), ledger.Namespace+"floor").Val(), "slot %d is not admitted", slot)
	}
	require.Less(t, infoNumber(t, node.Process, "commandstats", "cmdstat_evalsha"), ledger.Slots/2)
}
