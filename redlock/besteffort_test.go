package redlock_test

import (
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/alicebob/miniredis/v2/server"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

var bestEffort = redlock.WithBestEffort()

func requireBestEffortAdvice(t *testing.T, err error) {
	t.Helper()
	requireVerdict(t, err, redlock.ErrConfig)
	require.ErrorContains(t, err, "WithBestEffort")
	require.ErrorContains(t, err, "two holders")
}

// requireBestEffortWorks has both ways of asking for it work at once.
func requireBestEffortWorks(t *testing.T, url string) {
	t.Helper()
	c, strict := rig.Dial(t, []string{url}, shortTTL, patient, bestEffort, redlock.WithTTL(longTTL)), rig.Dial(t, []string{url}, longTTL, patient)
	lease, err := strict.TryLock(t.Context(), job, redlock.BestEffort(), redlock.TTL(24*time.Hour))
	require.NoError(t, err)
	require.Greater(t, time.Until(lease.Until()), 23*time.Hour)
	waiter := queueLock(t, c, job, 1)
	mustUnlock(t, lease)
	require.Greater(t, waiter.won(t).Token(), lease.Token())
	requireHeld(t, strict, job, redlock.BestEffort())
	mustUnlock(t, waiter.lease)

	require.NoError(t, c.Ready(rig.Context(t)))
	untilAllVote(t, c)
	testEveryKind(t, c, rig.Dial(t, []string{url}, longTTL, patient, bestEffort))
}

func TestBestEffortWorksAtOnce(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) string{
		"miniredis": func(t *testing.T) string { return miniredis.RunT(t).Addr() },
		"new Redis": func(t *testing.T) string { return bedtest.Master(t).Addr() },
		"Sentinel": func(t *testing.T) string {
			group := bedtest.SentinelGroup(t, 0, testbed.WithPassword(groupPassword))
			return "redis+sentinel://" + strings.Join(testbed.FrontAddrs(group.Sentinels), ",") + groupQuery
		},
		"Cluster without INFO": func(t *testing.T) string {
			cluster := bedtest.Cluster(t, 2, 0, steady, testbed.WithPassword(groupPassword))
			for _, node := range cluster.Nodes {
				require.NoError(t, node.Admin().ACLSetUser(t.Context(), "default", "-info").Err())
			}
			return clusterURL(cluster.Nodes...)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			requireBestEffortWorks(t, start(t))
		})
	}
}

// These are mocks of what each service's INFO shows, in front of miniredis.
func TestBestEffortWorksWhateverINFOSays(t *testing.T) {
	t.Parallel()
	id, zeros := strings.Repeat("a", 40), strings.Repeat("0", 40)
	for service, c := range map[string]struct {
		info   string
		strict bool
	}{
		"ElastiCache, Aiven, Memorystore, KeyDB": {"run_id:" + id + " master_replid:" + id + " repl_backlog_active:1", true},
		"Azure Cache, Redis Cloud":               {"run_id:" + id, false},
		"ElastiCache Serverless":                 {"redis_mode:cluster run_id:0", false},
		"Upstash, Dragonfly, Kvrocks":            {"master_replid:" + id, false},
		"Garnet":                                 {"garnet_version:1.0 run_id:" + id + " master_replid:" + zeros, false},
	} {
		t.Run(service, func(t *testing.T) {
			t.Parallel()
			mock := miniredis.RunT(t)
			var asked atomic.Bool
			mock.Server().SetPreHook(func(peer *server.Peer, command string, _ ...string) bool {
				if command == "INFO" {
					asked.Store(true)
					peer.WriteBulk("# Server\r\nrole:master\r\n" + strings.ReplaceAll(c.info, " ", "\r\n") + "\r\n")
				}
				return command == "INFO"
			})
			for _, client := range []*redlock.Client{
				rig.Dial(t, []string{mock.Addr()}, longTTL, patient, bestEffort), rig.Dial(t, []string{mock.Addr()}, longTTL, patient),
			} {
				lease, err := client.TryLock(t.Context(), job, redlock.BestEffort())
				require.NoError(t, err)
				require.NoError(t, lease.Extend(t.Context()))
				mustUnlock(t, lease)
			}
			require.False(t, asked.Load())

			err := tryErr(t, rig.Dial(t, []string{mock.Addr()}, longTTL, patient), job)
			if c.strict {
				requireQuarantine(t, err)
			} else {
				requireBestEffortAdvice(t, err)
			}
		})
	}
}

// traced is a user's own type around a client. Its slice makes it unfit for ==.
type traced struct {
	redis.UniversalClient
	_ []string
}

func TestBestEffortTakesAnyClient(t *testing.T) {
	t.Parallel()
	group := bedtest.SentinelGroup(t, 0)
	addr := group.Servers[0].Addr()
	for kind, client := range map[string]redis.UniversalClient{
		"wrapped":  traced{UniversalClient: redis.NewClient(&redis.Options{Addr: addr})},
		"ring":     redis.NewRing(&redis.RingOptions{Addrs: map[string]string{"only": addr}}),
		"failover": redis.NewFailoverClient(&redis.FailoverOptions{MasterName: testbed.SentinelMasterName, SentinelAddrs: testbed.FrontAddrs(group.Sentinels)}),
	} {
		t.Run(kind, func(t *testing.T) {
			t.Cleanup(func() { _ = client.Close() })
			_, err := redlock.New([]redis.UniversalClient{client})
			requireBestEffortAdvice(t, err)

			prefix := redlock.WithPrefix(kind)
			c := newOn(t, client, bestEffort, prefix)
			testEveryKind(t, c, rig.Dial(t, []string{addr}, longTTL, patient, bestEffort, prefix))
			require.NoError(t, c.Close())
			require.NoError(t, client.Ping(t.Context()).Err(), "the borrowed client stays open")
		})
	}
}

func TestBestEffortTakesSeveralWrappedClients(t *testing.T) {
	t.Parallel()
	masters := bedtest.Masters(t, 3)
	var clients []redis.UniversalClient
	for _, m := range masters {
		clients = append(clients, traced{UniversalClient: m.Admin()})
	}
	c, err := redlock.New(clients, bestEffort, patient, new(logBook).option())
	require.NoError(t, err)
	defer c.Close()
	killMasters(t, masters[0])
	require.NoError(t, tryErr(t, c, job))
	requireHeld(t, c, job)
}

func TestBestEffortOnAWrappedClusterClient(t *testing.T) {
	t.Parallel()
	client := clusterClient(t, bedtest.Cluster(t, 2, 0, steady, testbed.WithPassword(groupPassword)).Nodes...)
	require.NoError(t, tryErr(t, newOn(t, struct{ *redis.ClusterClient }{client}, bestEffort), job))

	hidden := traced{UniversalClient: client}
	err := tryErr(t, newOn(t, hidden, bestEffort), "other")
	requireVerdict(t, err, redlock.ErrConfig)
	require.ErrorContains(t, err, "hash tag")
	tagged := redlock.WithPrefix("{locks}:")
	testEveryKind(t, newOn(t, hidden, bestEffort, tagged), newOn(t, hidden, bestEffort, tagged))
}

func TestBestEffortLeavesADemotedServer(t *testing.T) {
	t.Parallel()
	old, next := bedtest.Master(t), bedtest.Master(t)
	address := bedtest.Proxy(t, old.Addr())
	c := rig.Dial(t, []string{address.Addr()}, longTTL, patient, bestEffort)
	before := nextToken(t, c)
	require.NoError(t, testbed.ReplicaOf(t.Context(), old, next))
	address.Retarget(next.Addr())
	require.Greater(t, nextToken(t, c), before)
}

func TestIdleBestEffortClientLeavesADemotedServer(t *testing.T) {
	t.Parallel()
	old, next := bedtest.Master(t), bedtest.Master(t)
	address := bedtest.Proxy(t, old.Addr())
	c := rig.Dial(t, []string{address.Addr()}, longTTL, patient, bestEffort)
	require.NoError(t, c.Ready(rig.Context(t)))
	require.NoError(t, testbed.ReplicaOf(t.Context(), old, next))
	status, err := c.Status(t.Context())
	require.NoError(t, err)
	require.Equal(t, redlock.CauseReplica, status.Masters[0].Cause)
	require.Equal(t, redlock.CauseReplica, redlock.CauseOf(tryErr(t, c, job)))

	address.Retarget(next.Addr())
	require.NoError(t, c.Ready(rig.Context(t)))
}

func TestBestEffortLeaseOutlastsAReshardingAndAFailover(t *testing.T) {
	t.Parallel()
	cluster := bedtest.Cluster(t, 2, 1, steady, testbed.WithPassword(groupPassword))
	c := rig.Dial(t, []string{clusterURL(cluster.Nodes...)}, longTTL, patient, bestEffort)
	lease, target := mustLock(t, c, "b"), cluster.Nodes[1] // from the first node
	requireServed := func() {
		pollUntil(t, "the lease is renewed", func() bool { return lease.Extend(t.Context()) == nil })
		requireHeld(t, c, "b")
	}
	require.NoError(t, cluster.MoveSlot(t.Context(), slotted.Shard("b"), target))
	requireServed()
	require.NoError(t, cluster.Failover(t.Context(), target))
	requireServed()
	mustUnlock(t, lease)
}

func TestBestEffortWeakensNoStrictLockOnAnotherName(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, longTTL)
	m, both := r.Masters[0], r.Client(patient)
	holder, links := linked(t, r)
	mustLock(t, holder, job)
	links[0].Cut()
	require.NoError(t, testbed.Flush(t.Context(), m))

	only := r.Client(patient, bestEffort)
	require.NoError(t, only.Ready(rig.Context(t)))
	requireVerdict(t, only.SetMaxTTL(t.Context(), shortTTL), redlock.ErrConfig)
	require.NoError(t, tryErr(t, only, "first"))
	require.NoError(t, tryErr(t, both, "second", redlock.BestEffort()))
	fields := slices.Collect(maps.Keys(m.Admin().HGetAll(t.Context(), ledgerKey).Val()))
	for _, field := range []string{"marker", "quarantine", "stamp", "maxttl", "ttlcap", "masters", "floor"} {
		require.NotContains(t, fields, "quorate:v1:"+field)
	}

	require.Greater(t, requireQuarantine(t, tryErr(t, both, job)), longTTL)
	stamped := storedQuarantine(t, m)
	require.NoError(t, tryErr(t, both, "third", redlock.BestEffort()))
	require.Equal(t, stamped, storedQuarantine(t, m))
	requireQuarantine(t, tryErr(t, both, job))
}

func TestBestEffortIsNeverGivenUnasked(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, longTTL)
	c, loose := r.Client(patient), redlock.BestEffort()
	lease := mustLock(t, c, job, loose)
	requireHeld(t, c, job)
	require.True(t, untilHolders(t, c, job, 1)[0].BestEffort)
	_, err := c.Lock(lease.Context(), job, redlock.Reentrant())
	requireVerdict(t, err, redlock.ErrConfig)

	detached := mustDetach(t, lease)
	_, err = c.Resume(t.Context(), detached)
	requireVerdict(t, err, redlock.ErrConfig)
	lease, err = c.Resume(t.Context(), detached, loose)
	require.NoError(t, err)

	waiter := queueLock(t, c, job, 1)
	mustUnlock(t, lease)
	strict := waiter.won(t)
	require.False(t, untilHolders(t, c, job, 1)[0].BestEffort)
	requireHeld(t, c, job, loose)
	_, err = c.Resume(t.Context(), mustDetach(t, strict), loose)
	requireVerdict(t, err, redlock.ErrConfig)

	requireVerdict(t, tryErr(t, c, "other", loose, redlock.TTL(25*time.Hour)), redlock.ErrConfig)
}

func TestCloseLeavesNoGoroutineOfBestEffortLocks(t *testing.T) {
	r := rig.Fresh(t, 3, longTTL)
	before := goleak.IgnoreCurrent()
	c := r.Client(patient)
	mustLock(t, c, job, redlock.BestEffort())
	require.NoError(t, c.Close())
	goleak.VerifyNone(t, before)
	untilFree(t, r.Masters...)
	requireVerdict(t, tryErr(t, c, job, redlock.BestEffort()), redlock.ErrClosed)
}

func TestSettingsCanBeRead(t *testing.T) {
	t.Parallel()
	addr := bedtest.Master(t).Addr()
	c := rig.Dial(t, []string{"redis://:secret@" + addr}, time.Minute, bestEffort, redlock.WithPrefix("app:"), redlock.WithTTL(time.Hour))
	require.Equal(t, redlock.Settings{
		Masters: []string{addr}, Prefix: "app:", TTL: time.Hour, MaxTTL: time.Minute, DriftFactor: 0.01, RoundTimeout: time.Second, BestEffort: true,
	}, c.Settings())
}
