package rig

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/fresh"
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/server"
	"github.com/quorate/quorate/internal/testbed"
)

// AdmitCluster is Admit for a Cluster that the test has just started, with no prefix.
func AdmitCluster(t testing.TB, maxTTL time.Duration, cluster *testbed.Cluster) {
	t.Helper()
	for _, node := range cluster.Nodes {
		err := fresh.SkipQuarantine(t.Context(), node.Admin(), ledger.Layout{Cluster: true}, maxTTL)
		if !errors.Is(err, server.ErrReplica) {
			require.NoError(t, err)
		}
	}
}
