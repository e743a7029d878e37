package redlock_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/alicebob/miniredis/v2"
	"github.com/alicebob/miniredis/v2/server"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

// The mock refuses what a proxy that routes by key cannot route.
func TestBestEffortWorksBehindAProxyThatRoutesByKey(t *testing.T) {
	t.Parallel()
	mock := miniredis.RunT(t)
	mock.Server().SetPreHook(func(peer *server.Peer, command string, args ...string) bool {
		keyless := strings.HasPrefix(command, "EVAL") && args[1] == "0"
		refused := keyless || slices.Contains([]string{"HELLO", "INFO", "ROLE", "SCRIPT", "CLIENT"}, command)
		if refused {
			peer.WriteError("ERR invalid request")
		}
		return refused
	})
	requireBestEffortWorks(t, mock.Addr())
}

func TestBestEffortWorksOnAClusterThatWithholdsItsNodesIDs(t *testing.T) {
	t.Parallel()
	for name, shards := range map[string]int{"one shard": 1, "two shards": 2} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := bedtest.Cluster(t, shards, 0, steady, testbed.WithPassword(groupPassword))
			for _, node := range cluster.Nodes {
				require.NoError(t, node.Admin().ACLSetUser(t.Context(), "default", "-cluster", "+cluster|slots").Err())
			}
			requireBestEffortWorks(t, clusterURL(cluster.Nodes...))

			// A service is reached at an address that none of its nodes announces.
			entrance := "redis+cluster://:" + groupPassword + "@" + bedtest.Proxy(t, cluster.Nodes[0].Addr()).Addr()
			require.NoError(t, tryErr(t, rig.Dial(t, []string{entrance}, longTTL, patient, bestEffort), "entered"))

			err := tryErr(t, rig.Dial(t, []string{entrance}, longTTL, patient), "strict")
			requireBestEffortAdvice(t, err)
			require.ErrorContains(t, err, "CLUSTER MYID")
		})
	}
}

func TestBestEffortNeedsOnlyTheSlotOfItsName(t *testing.T) {
	t.Parallel()
	cluster := bedtest.Cluster(t, 1, 0, steady, testbed.WithPassword(groupPassword), testbed.WithArgs("--cluster-require-full-coverage", "no"))
	require.NoError(t, cluster.Nodes[0].Admin().ClusterDelSlots(t.Context(), 0).Err())
	require.NoError(t, tryErr(t, rig.Dial(t, []string{clusterURL(cluster.Nodes...)}, longTTL, patient, bestEffort), job))
}

func TestBothModesGiveTheSameAdviceOnAWrongKindOfServer(t *testing.T) {
	t.Parallel()
	requireAdvice := func(t *testing.T, advice string, urls ...string) {
		for _, c := range []*redlock.Client{rig.Dial(t, urls, longTTL, patient), rig.Dial(t, urls, longTTL, patient, bestEffort)} {
			err := tryErr(t, c, job)
			requireVerdict(t, err, redlock.ErrConfig)
			require.ErrorContains(t, err, advice)
			require.Equal(t, redlock.CauseSetup, redlock.CauseOf(err))
			status, err := c.Status(t.Context())
			require.NoError(t, err)
			require.ErrorContains(t, status.Masters[0].Err, advice)
		}
	}
	t.Run("Sentinels", func(t *testing.T) {
		t.Parallel()
		requireAdvice(t, "use a redis+sentinel:// URL", testbed.FrontAddrs(bedtest.SentinelGroup(t, 0).Sentinels)...)
	})
	t.Run("a Cluster's node", func(t *testing.T) {
		t.Parallel()
		cluster := bedtest.Cluster(t, 2, 0, steady)
		owner, err := cluster.Owner(t.Context(), ledgerKey)
		require.NoError(t, err)
		requireAdvice(t, "use a redis+cluster:// URL", cluster.Without(owner).Nodes[0].Addr())
	})
}
