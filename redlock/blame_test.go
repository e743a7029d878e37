package redlock_test

import (
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

var impatient = redlock.WithRoundTimeout(300 * time.Millisecond)

func sentinelURL(group *testbed.SentinelGroup) string {
	return "redis+sentinel://" + strings.Join(testbed.FrontAddrs(group.Sentinels), ",") + groupQuery
}

// requireSaid checks that a refusal, the status and the log all have a text.
func requireSaid(t *testing.T, c *redlock.Client, log *logBook, name, text string) {
	t.Helper()
	require.ErrorContains(t, tryErr(t, c, name), text)
	status, err := c.Status(t.Context())
	require.NoError(t, err)
	require.ErrorContains(t, status.Masters[0].Err, text)
	pollUntil(t, "the log has "+text, func() bool { return log.has(text) })
}

func TestFaultOfASentinelGroupNamesItsServer(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]func(*testbed.Member) error{
		"crashed": func(primary *testbed.Member) error { return primary.Kill() },
		"frozen":  func(primary *testbed.Member) error { return primary.Pause() },
		"full": func(primary *testbed.Member) error {
			return primary.Admin().ConfigSet(t.Context(), "maxmemory", "1").Err()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			group := admittedGroup(t)
			urls, primary := []string{sentinelURL(group)}, group.Servers[0]
			var log logBook
			c := connected(t, rig.Dial(t, urls, longTTL, impatient, log.option()))
			options := &redis.FailoverOptions{
				MasterName: testbed.SentinelMasterName, SentinelAddrs: testbed.FrontAddrs(group.Sentinels), Password: groupPassword,
			}
			borrowed := redis.NewFailoverClient(options)
			t.Cleanup(func() { _ = borrowed.Close() })
			borrower, err := redlock.New([]redis.UniversalClient{borrowed}, redlock.WithSentinels(borrowed, options),
				redlock.WithMaxTTL(longTTL), impatient, new(logBook).option())
			require.NoError(t, err)
			t.Cleanup(func() { _ = borrower.Close() })
			connected(t, borrower)

			require.NoError(t, fail(primary))
			blamed := "server " + primary.Front.Addr() + ": "
			requireSaid(t, c, &log, job, blamed)
			require.ErrorContains(t, tryErr(t, borrower, job), blamed)
			require.ErrorContains(t, tryErr(t, rig.Dial(t, urls, longTTL, impatient), job), blamed, "a new client")
			require.ErrorContains(t, tryErr(t, rig.Dial(t, urls, longTTL, impatient, bestEffort), job), blamed, "best effort")
		})
	}
}

func TestFaultOfTheSentinelsNamesOneOfThem(t *testing.T) {
	t.Parallel()
	group := admittedGroup(t)
	killMasters(t, group.Sentinels[1].Process, group.Sentinels[2].Process)
	err := tryErr(t, rig.Dial(t, []string{sentinelURL(group)}, longTTL, patient), job)
	require.Regexp(t, group.Sentinels[1].Front.Addr()+": |"+group.Sentinels[2].Front.Addr()+": ", err.Error())
	require.NotContains(t, err.Error(), group.Servers[0].Front.Addr())
}

func TestFaultOfAClusterNamesItsNode(t *testing.T) {
	t.Parallel()
	cluster := bedtest.Cluster(t, 3, 0, steady, testbed.WithPassword(groupPassword))
	owner, err := cluster.Owner(t.Context(), job)
	require.NoError(t, err)
	var log logBook
	c := connected(t, rig.Dial(t, []string{clusterURL(cluster.Without(owner).Nodes...)}, longTTL, patient, bestEffort, log.option()))
	killMasters(t, owner.Process)
	requireSaid(t, c, &log, job, "server "+owner.Front.Addr()+": ")
}
