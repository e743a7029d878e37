package redlock_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

func TestPrefixWithAHashTagHasOneLedgerInACluster(t *testing.T) {
	t.Parallel()
	cluster := bedtest.Cluster(t, 3, 0, steady)
	urls := []string{"redis+cluster://" + cluster.Nodes[0].Front.Addr()}
	c := connected(t, rig.Dial(t, urls, shortTTL, patient, redlock.WithPrefix("{app}:")))
	var keys int64
	for _, node := range cluster.Nodes {
		keys += node.Admin().DBSize(t.Context()).Val()
	}
	require.EqualValues(t, 1, keys)

	untilAllVote(t, c)
	mustLock(t, c, job, redlock.Together("{another tag}"))
	names, err := c.Names(t.Context())
	require.NoError(t, err)
	require.Equal(t, []string{job, "{another tag}"}, names)

	for _, prefix := range []string{"{app:", "a{}b:"} {
		_, err := redlock.Dial(t.Context(), urls, redlock.WithPrefix(prefix))
		requireVerdict(t, err, redlock.ErrConfig)
		require.ErrorContains(t, err, "hash tag")
	}
}
