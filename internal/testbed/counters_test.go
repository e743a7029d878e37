package testbed_test

import (
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
)

// These tests check what a roll call takes for granted about a server. Run them with
// QUORATE_SERVER before a new kind or version of server is called supported.

// writeScript writes what is there already, after a deletion that deletes nothing.
const writeScript = `redis.call('HDEL', KEYS[1], 'absent') return redis.call('HSET', KEYS[1], 'field', 'same')`

func infoNumber(t *testing.T, server testbed.Node, section, field string) int {
	t.Helper()
	text, err := testbed.Info(t.Context(), server, section, field)
	require.NoError(t, err)
	number, err := strconv.Atoi(text)
	require.NoError(t, err, field)
	return number
}

// attachments reads the count of attachments, and whether a replica is online, at one instant.
func attachments(t *testing.T, primary testbed.Node) (count int, online bool) {
	t.Helper()
	info, err := primary.Admin().InfoMap(t.Context()).Result()
	require.NoError(t, err)
	for _, field := range []string{"sync_full", "sync_partial_ok"} {
		n, err := strconv.Atoi(info["Stats"][field])
		require.NoError(t, err, field)
		count += n
	}
	return count, strings.Contains(info["Replication"]["slave0"], "state=online")
}

// answers has a script write, and returns how many replicas acknowledge that within the wait.
func answers(t *testing.T, primary testbed.Node, want int, wait time.Duration) int {
	t.Helper()
	pipe := primary.Admin().Pipeline()
	pipe.Eval(t.Context(), writeScript, []string{"hash"})
	answered := pipe.Do(t.Context(), "WAIT", want, wait.Milliseconds())
	_, err := pipe.Exec(t.Context())
	require.NoError(t, err)
	n, err := answered.Int()
	require.NoError(t, err)
	return n
}

// requireCountedFirst watches a primary with no replica while one attaches.
func requireCountedFirst(t *testing.T, primary testbed.Node, attach func()) {
	t.Helper()
	before, _ := attachments(t, primary)
	attach()
	var counted int
	require.NoError(t, testbed.Await(t.Context(), func() error {
		answered := answers(t, primary, 1, time.Millisecond) > 0
		count, online := attachments(t, primary)
		if answered || online {
			require.Greater(t, count, before, "the replica is online, and has not been counted")
		}
		if counted = count; !answered {
			return errors.New("the replica does not answer")
		}
		return nil
	}))
	t.Logf("the attachment counts %d times", counted-before)

	// This spans the replica's periodic acknowledgement, and the primary's ping.
	for range 5 {
		time.Sleep(300 * time.Millisecond)
		require.Equal(t, 1, answers(t, primary, 1, 30*time.Second))
	}
	steady, _ := attachments(t, primary)
	require.Equal(t, counted, steady, "the count rose with no attachment")
}

func TestEveryAttachmentIsCountedBeforeTheReplicaAnswers(t *testing.T) {
	t.Parallel()
	// One setting selects each kind of full sync.
	for name, setting := range map[string][2]string{
		"through the disk": {"repl-diskless-sync", "no"},
		"diskless":         {"repl-diskless-sync", "yes"},
		"diskless load":    {"repl-diskless-load", "swapdb"},
		"rdb channel":      {"repl-rdb-channel", "yes"},
		"no rdb channel":   {"repl-rdb-channel", "no"},
		"dual channel":     {"dual-channel-replication-enabled", "yes"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, servers := t.Context(), bedtest.Masters(t, 2, testbed.WithArgs("--repl-ping-replica-period", "1"))
			primary, replica, link := servers[0], servers[1], bedtest.Proxy(t, servers[0].Addr())
			for _, server := range servers {
				known, err := server.Admin().ConfigGet(ctx, setting[0]).Result()
				require.NoError(t, err)
				if len(known) == 0 {
					t.Skipf("this server has no %s", setting[0])
				}
				require.NoError(t, server.Admin().ConfigSet(ctx, setting[0], setting[1]).Err())
			}
			host, port, _ := strings.Cut(link.Addr(), ":")
			requireCountedFirst(t, primary, func() { require.NoError(t, replica.Admin().Do(ctx, "REPLICAOF", host, port).Err()) })

			link.Cut()
			require.NoError(t, primary.Admin().ClientKillByFilter(ctx, "TYPE", "replica").Err())
			fullSyncs := infoNumber(t, primary, "stats", "sync_full")
			requireCountedFirst(t, primary, link.Heal)
			require.Equal(t, fullSyncs, infoNumber(t, primary, "stats", "sync_full"), "the resync was not partial")
		})
	}
}

func TestFailoverCountsAsOneAttachmentToTheHeir(t *testing.T) {
	t.Parallel()
	g := bedtest.Group(t, 1)
	heir := g.Replicas[0]
	require.NoError(t, testbed.HandOver(t.Context(), g.Primary, heir))
	require.Equal(t, 1, answers(t, heir, 1, 30*time.Second))
	count, _ := attachments(t, heir)
	require.Equal(t, 1, count)
}

func TestUptimeIsWithinASecond(t *testing.T) {
	t.Parallel()
	before := time.Now()
	server := bedtest.Master(t)
	after := time.Now()
	// The server reads a clock that it has cached, at the latest in its last tick.
	const tick = 100 * time.Millisecond
	for range 25 {
		least := time.Since(after)
		uptime := time.Duration(infoNumber(t, server, "server", "uptime_in_seconds")) * time.Second
		require.Greater(t, uptime, least-time.Second-tick)
		require.Less(t, uptime, time.Since(before)+time.Second)
		time.Sleep(tick)
	}
}

func TestOnlyAProcessThatWasAReplicaHasReplicationInput(t *testing.T) {
	t.Parallel()
	const field = "total_net_repl_input_bytes"
	g := bedtest.Group(t, 1)
	require.Equal(t, 1, answers(t, g.Primary, 1, 30*time.Second))
	require.Zero(t, infoNumber(t, g.Primary, "stats", field), "a primary whose replica has answered")

	replica := g.Replicas[0]
	require.NoError(t, testbed.Snapshot(t.Context(), replica))
	require.NoError(t, testbed.Promote(t.Context(), replica))
	require.Positive(t, infoNumber(t, replica, "stats", field), "a promoted replica")

	require.NoError(t, testbed.Snapshot(t.Context(), g.Primary))
	for name, server := range map[string]*testbed.Process{"primary": g.Primary, "replica": replica} {
		require.NoError(t, server.Restart(testbed.FromSnapshot))
		require.EqualValues(t, 1, server.Admin().Exists(t.Context(), "hash").Val())
		require.Zero(t, infoNumber(t, server, "stats", field), "a %s that has restarted as a master", name)
	}
}

func TestWaitCountsOnlyReplicasThatFollowTheServerNow(t *testing.T) {
	t.Parallel()
	const brief = 300 * time.Millisecond
	g := bedtest.Group(t, 2)
	require.NoError(t, testbed.ReplicaOf(t.Context(), bedtest.Master(t), g.Replicas[1]))
	require.NoError(t, testbed.AwaitAnswers(t.Context(), g.Primary, 2))
	require.LessOrEqual(t, answers(t, g.Primary, 3, brief), 2, "a replica's replica answered")

	g.Links[0].Blackhole()
	require.NoError(t, testbed.Promote(t.Context(), g.Replicas[0]))
	require.Equal(t, 2, infoNumber(t, g.Primary, "replication", "connected_slaves"))
	require.Equal(t, 1, answers(t, g.Primary, 1, 30*time.Second))
	require.LessOrEqual(t, answers(t, g.Primary, 2, brief), 1, "a replica that has left answered")

	g.Isolate()
	require.Zero(t, answers(t, g.Primary, 1, brief))
}

func TestScriptThatDeletesFirstMayWriteWithNoMemoryLeft(t *testing.T) {
	t.Parallel()
	ctx, g := t.Context(), bedtest.Group(t, 1)
	require.NoError(t, g.Primary.Admin().ConfigSet(ctx, "maxmemory", "1").Err())
	err := g.Primary.Admin().Eval(ctx, `return redis.call('HSET', KEYS[1], 'field', 'same')`, []string{"hash"}).Err()
	require.True(t, redis.IsOOMError(err), "%v", err)

	require.Equal(t, 1, answers(t, g.Primary, 1, 30*time.Second))
	require.Equal(t, "same", g.Replicas[0].Admin().HGet(ctx, "hash", "field").Val())
}
