package failover

import (
	"context"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

// keptTTL is that of the leases which must last through a planned failover.
const keptTTL = 10 * time.Second

func planAtAddress(t *testing.T, maxTTL time.Duration) maintenance {
	l := startLineage(t, maxTTL)
	address := bedtest.Proxy(t, l.old.Addr())
	dial := func() *redlock.Client { return rig.Dial(t, []string{address.Addr()}, maxTTL) }
	borrow := func() *redlock.Client { return newOn(t, maxTTL, redis.NewClient(&redis.Options{Addr: address.Addr()})) }
	return maintenance{l.heir, []func() *redlock.Client{dial, borrow}, func() {
		l.swapRoles()
		address.Retarget(l.heir.Addr())
	}}
}

// Dial would ask a resolver for the name, so all its clients are borrowed.
func planAtHostName(t *testing.T, maxTTL time.Duration) maintenance {
	l := startLineage(t, maxTTL)
	name := nameOf(l.old.Addr())
	borrow := func() *redlock.Client {
		return newOn(t, maxTTL, redis.NewClient(&redis.Options{
			Addr: "primary.test:6379",
			Dialer: func(ctx context.Context, network, _ string) (net.Conn, error) {
				return new(net.Dialer).DialContext(ctx, network, *name.leadsTo.Load())
			},
			// Or NewClient would resolve the name.
			MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
		}))
	}
	return maintenance{l.heir, []func() *redlock.Client{borrow, borrow}, func() {
		l.swapRoles()
		name.moveTo(l.heir.Addr())
	}}
}

func planWithSentinels(t *testing.T, maxTTL time.Duration) maintenance {
	t.Parallel()
	group := bedtest.SentinelGroup(t, 1)
	old, sentinels := group.Servers[0], testbed.FrontAddrs(group.Sentinels)
	rig.Admit(t, "", maxTTL, old)
	url := "redis+sentinel://" + strings.Join(sentinels, ",") + "?master_name=" + testbed.SentinelMasterName
	dial := func() *redlock.Client { return rig.Dial(t, []string{url}, maxTTL) }
	borrow := func() *redlock.Client {
		options := &redis.FailoverOptions{MasterName: testbed.SentinelMasterName, SentinelAddrs: testbed.FrontAddrs(group.Sentinels)}
		borrowed := redis.NewFailoverClient(options)
		return newOn(t, maxTTL, borrowed, redlock.WithSentinels(borrowed, options))
	}
	return maintenance{group.Servers[1], []func() *redlock.Client{dial, borrow}, func() {
		require.NoError(t, group.Failover(t.Context(), old))
	}}
}

func planInCluster(t *testing.T, maxTTL time.Duration) maintenance {
	t.Parallel()
	ctx, cluster := t.Context(), bedtest.Cluster(t, 3, 0, unhurried)
	rig.AdmitCluster(t, maxTTL, cluster)
	owner, err := cluster.Owner(ctx, lockName)
	require.NoError(t, err)
	heir, err := cluster.AddNode(ctx)
	require.NoError(t, err)
	require.NoError(t, cluster.Replicate(ctx, heir, owner))
	url := "redis+cluster://" + strings.Join(testbed.FrontAddrs(cluster.Nodes), ",")
	dial := func() *redlock.Client { return rig.Dial(t, []string{url}, maxTTL) }
	borrow := func() *redlock.Client {
		return newOn(t, maxTTL, redis.NewClusterClient(&redis.ClusterOptions{Addrs: testbed.FrontAddrs(cluster.Nodes)}))
	}
	return maintenance{heir, []func() *redlock.Client{dial, borrow}, func() {
		require.NoError(t, cluster.Failover(ctx, owner))
	}}
}

var plannedFailovers = map[string]func(*testing.T, time.Duration) maintenance{
	"FAILOVER":          planAtAddress,
	"CLUSTER FAILOVER":  planInCluster,
	"SENTINEL FAILOVER": planWithSentinels,
	"a host name moves": planAtHostName,
}

func TestPlannedFailoverKeepsLeasesAndNeedsNoQuarantine(t *testing.T) {
	t.Parallel()
	for name, plan := range plannedFailovers {
		t.Run(name, func(t *testing.T) { requireLeasesKept(t, plan(t, proofTTL), keptTTL) })
	}
}

func TestPlannedFailBackIsProvenAgain(t *testing.T) {
	l := startLineage(t, proofTTL)
	holder := l.prover()
	lease := holder.hold()
	l.swapRoles()
	holder.moveTo(l.heir)
	awaitStanding(t, l.heir, "admitted")
	require.NoError(t, lease.Extend(rig.Context(t)))

	failOverTo(t, l.heir, l.old)
	holder.moveTo(l.old)
	awaitStanding(t, l.old, "admitted")
	l.newcomer(l.old).requireHeld(lockName)
	require.NoError(t, lease.Extend(rig.Context(t)))
	require.NoError(t, lease.Unlock(t.Context()))
}
