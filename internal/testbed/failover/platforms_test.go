package failover

import (
	"context"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

// These tests run the planned failovers and the chores of common platforms, none of which
// may end a lease.

// roomyTTL keeps a lease through a failover that takes seconds on a loaded machine.
const roomyTTL = 20 * time.Second

// requireKeptThrough takes a lease, and has a rival ask for its name during an event and after it.
func requireKeptThrough(t *testing.T, holder, rival *redlock.Client, event func()) {
	t.Helper()
	lease := lock(t, holder)
	stop := repeatPaced(t, 4*proofPace, func(ctx context.Context) {
		_, err := rival.TryLock(ctx, lockName)
		assert.Error(t, err, "a rival won, and the lease says: %v", lease.Err())
	})
	event()
	requireRenewedSince(t, lease, time.Now())
	stop()
}

func TestProxyDropsItsConnectionsAtAPlannedFailover(t *testing.T) {
	ways := buildEntrances(t)
	g := startGroup(t, 1, roomyTTL)
	heir, proxy := g.Replicas[0], bedtest.Proxy(t, g.Primary.Addr())
	at := atAddress(proxy.Addr())
	at.maxTTL = roomyTTL
	countGroup(t, at.dial(t), g)
	ways.requireLeasesKept(t, at, func() {
		require.NoError(t, testbed.HandOver(t.Context(), g.Primary, heir))
		proxy.Switch(heir.Addr())
	})
}

// The primary crashes when the leases are nearly due for renewal, and so have the least left.
func TestQuickFailoverJustBeforeARenewal(t *testing.T) {
	ways := buildEntrances(t)
	g := startGroup(t, 1, defaultTTL)
	proxy := bedtest.Proxy(t, g.Primary.Addr())
	at := atAddress(proxy.Addr())
	countGroup(t, at.dial(t), g)
	ways.requireLeasesKept(t, at, func() {
		time.Sleep(defaultTTL * 3 / 10)
		require.NoError(t, g.Primary.Kill())
		time.Sleep(time.Second / 2)
		proxy.Switch(elect(t, g).Addr())
	})
}

// The quarantine would outlast the test, so new locks show that there is no pause.
func TestFailoverWithTwoReplicasKeepsLeasesAndNeedsNoQuarantine(t *testing.T) {
	g := startGroup(t, 2, proofTTL)
	heir, third, proxy := g.Replicas[0], g.Replicas[1], bedtest.Proxy(t, g.Primary.Addr())
	dial := func() *redlock.Client { return rig.Dial(t, []string{proxy.Addr()}, proofTTL) }
	countGroup(t, dial(), g)
	requireLeasesKept(t, maintenance{heir, []func() *redlock.Client{dial}, func() {
		require.NoError(t, testbed.HandOver(t.Context(), g.Primary, heir))
		proxy.Retarget(heir.Addr())
		require.NoError(t, testbed.ReplicaOf(t.Context(), third, heir))
	}}, keptTTL)
}

func TestReplicaIsPromotedAndThePrimaryExitsAtOnce(t *testing.T) {
	t.Parallel()
	for name, replicas := range groupSizes {
		t.Run(name, func(t *testing.T) {
			g := startGroup(t, replicas, defaultTTL)
			dns := routeTo(g.Primary)
			holder := dns.client(t, primaryName, defaultTTL)
			countGroup(t, holder, g)
			requireKeptThrough(t, holder, dns.client(t, primaryName, defaultTTL), func() {
				require.NoError(t, g.Primary.Kill())
				dns.leadTo(elect(t, g))
			})
		})
	}
}

func TestShutdownHookPausesWritesFailsOverAndExits(t *testing.T) {
	ways := buildEntrances(t)
	t.Parallel()
	g := bedtest.SentinelGroup(t, 1)
	rig.Admit(t, "", roomyTTL, g.Servers[0])
	ways.requireLeasesKept(t, underSentinels(g, roomyTTL), func() {
		require.NoError(t, g.FailoverOnShutdown(t.Context(), g.Servers[0]))
	})
}

// The quarantine would outlast the test, so new locks show that there is no pause.
func TestCoordinatedFailoverKeepsLeasesAndNeedsNoQuarantine(t *testing.T) {
	t.Parallel()
	g := bedtest.SentinelGroup(t, 1)
	rig.Admit(t, "", proofTTL, g.Servers[0])
	dial := func() *redlock.Client { return underSentinels(g, proofTTL).dial(t) }
	requireLeasesKept(t, maintenance{g.Servers[1], []func() *redlock.Client{dial}, func() {
		require.NoError(t, g.FailoverCoordinated(t.Context(), g.Servers[0]))
	}}, keptTTL)
}

// The one shard has two replicas. In a pair the old master is the heir's only replica, so once
// it has answered a roll call, its exit stops locking as that of any only replica does.
func TestClusterMasterFailsOverAndExitsAtOnce(t *testing.T) {
	ways := buildEntrances(t)
	t.Parallel()
	for name, size := range map[string]struct{ shards, replicas int }{"one shard": {1, 2}, "three shards": {3, 1}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, cluster := t.Context(), bedtest.Cluster(t, size.shards, size.replicas, unhurried)
			rig.AdmitCluster(t, roomyTTL, cluster)
			owner, err := cluster.Owner(ctx, lockName)
			require.NoError(t, err)
			ways.requireLeasesKept(t, inCluster(cluster, roomyTTL), func() {
				// By then a look-up has found the replica, and found it older than two seconds.
				time.Sleep(deposedWithin)
				require.NoError(t, cluster.Failover(ctx, owner))
				require.NoError(t, owner.Terminate())
			})
		})
	}
}

// A backup attaches as a replica does, and leaves a backlog behind.
func TestLoneMasterRestartsAfterABackup(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, defaultTTL)
	master, holder := r.Masters[0], r.Client()
	cycle(t, holder, otherName)
	host, port, _ := strings.Cut(master.Addr(), ":")
	backup := exec.CommandContext(rig.Context(t), "redis-cli", "-h", host, "-p", port, "--rdb", filepath.Join(t.TempDir(), "backup.rdb"))
	printed, err := backup.CombinedOutput()
	require.NoError(t, err, "%s", printed)
	require.Equal(t, "1", replicationField(t, master, "repl_backlog_active"))

	requireKeptThrough(t, holder, r.Client(), func() { require.NoError(t, master.Restart(testbed.Empty)) })
}

func TestPrimaryWithAReplicaTakesNoNewConnection(t *testing.T) {
	t.Parallel()
	for name, setting := range map[string][2]string{
		"it reaches maxclients":   {"maxclients", "1"},
		"its password is rotated": {"requirepass", "new"},
	} {
		t.Run(name, func(t *testing.T) {
			g := startGroup(t, 1, defaultTTL, testbed.WithPassword("old"))
			holder := rig.Dial(t, []string{g.Primary.Addr()}, defaultTTL, redlock.WithPassword("old"))
			countGroup(t, holder, g)
			lease := lock(t, holder)
			require.NoError(t, g.Primary.Admin().ConfigSet(t.Context(), setting[0], setting[1]).Err())
			requireRenewedSince(t, lease, time.Now())
			require.NoError(t, lease.Unlock(rig.Context(t)))
		})
	}
}
