package master

import (
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/faults"
	"github.com/quorate/quorate/internal/server"
	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
)

func TestReplacedSentinelsCallForAReset(t *testing.T) {
	t.Parallel()
	ctx, bed := t.Context(), bedtest.SentinelGroup(t, 0)
	var group *sentinels
	m := Start(Source{open: func(m *Master) topology {
		group = newSentinels(m, testbed.SentinelMasterName, testbed.FrontAddrs(bed.Sentinels[:2]), redis.Options{})
		return nil
	}}, 0, &server.Config{Timeout: 10 * time.Second})
	t.Cleanup(m.Stop)
	requireAdvice := func(err error) {
		t.Helper()
		require.Equal(t, faults.CauseSentinels, faults.CauseOf(err))
		require.ErrorContains(t, err, "SENTINEL RESET "+testbed.SentinelMasterName)
	}

	replaced := bed.Sentinels[2].Front.Addr()
	for range 2 {
		require.NoError(t, bed.ReplaceSentinel(ctx, 2))
		_, err := group.locate()
		require.NoError(t, err)
		requireAdvice(group.warning())
		require.ErrorContains(t, group.warning(), replaced)
	}
	require.NoError(t, bed.ReplaceSentinel(ctx, 2))
	_, err := group.locate()
	require.ErrorContains(t, err, "only 3 of 6 Sentinels")
	requireAdvice(err)

	for _, sentinel := range bed.Sentinels {
		require.NoError(t, sentinel.Admin().Do(ctx, "SENTINEL", "RESET", testbed.SentinelMasterName).Err())
	}
	require.Eventually(t, func() bool {
		_, err := group.locate()
		return err == nil && group.warning() == nil
	}, 30*time.Second, 100*time.Millisecond)
}
