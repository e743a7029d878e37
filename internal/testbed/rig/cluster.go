package rig

import (
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/server"
	"github.com/quorate/quorate/internal/testbed"
)

// AdmitCluster is Admit for a Cluster that the test has just started, with no prefix.
// It sends one command for each slot, where master.SkipQuarantine sends two to every node.
func AdmitCluster(t testing.TB, maxTTL time.Duration, cluster *testbed.Cluster) {
	t.Helper()
	ctx, layout := t.Context(), ledger.Layout{Cluster: true}
	ranges, err := cluster.Nodes[0].Admin().ClusterSlots(ctx).Result() //nolint:staticcheck // The client routes by this view too.
	require.NoError(t, err)
	for _, slots := range ranges {
		owner, err := cluster.Owner(ctx, layout.Ledger(slots.Start))
		require.NoError(t, err)
		id, err := server.ReadIdentity(ctx, owner.Admin(), layout.Cluster)
		require.NoError(t, err)
		fields := []any{
			ledger.Namespace + "marker", id.Marker(),
			ledger.Namespace + "maxttl", maxTTL.Milliseconds(), ledger.Namespace + "ttlcap", maxTTL.Milliseconds(),
		}
		_, err = owner.Admin().Pipelined(ctx, func(pipe redis.Pipeliner) error {
			for slot := slots.Start; slot <= slots.End; slot++ {
				pipe.HSet(ctx, layout.Ledger(slot), fields...)
			}
			return nil
		})
		require.NoError(t, err)
	}
}
