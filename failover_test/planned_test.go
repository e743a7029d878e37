package failover

import (
	"context"
	"log/slog"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/history"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

// keptTTL is that of the leases which must last through a planned failover.
const keptTTL = 10 * time.Second

// plannedFailover is one way to replace a master on purpose.
type plannedFailover struct {
	heir testbed.Node
	// clients has each way to make a client of the master.
	clients  []func() *redlock.Client
	failOver func()
}

func newOn(t *testing.T, maxTTL time.Duration, borrowed redis.UniversalClient, opts ...redlock.Option) *redlock.Client {
	t.Cleanup(func() { _ = borrowed.Close() })
	opts = append(opts, redlock.WithMaxTTL(maxTTL), redlock.WithLogger(slog.New(slog.DiscardHandler)))
	client, err := redlock.New([]redis.UniversalClient{borrowed}, opts...)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, client.Close()) })
	return client
}

func planAtAddress(t *testing.T, maxTTL time.Duration) plannedFailover {
	l := startLineage(t, maxTTL)
	address := bedtest.Proxy(t, l.old.Addr())
	dial := func() *redlock.Client { return rig.Dial(t, []string{address.Addr()}, maxTTL) }
	borrow := func() *redlock.Client { return newOn(t, maxTTL, redis.NewClient(&redis.Options{Addr: address.Addr()})) }
	return plannedFailover{l.heir, []func() *redlock.Client{dial, borrow}, func() {
		l.swapRoles()
		address.Retarget(l.heir.Addr())
	}}
}

// Dial would ask a resolver for the name, so all its clients are borrowed.
func planAtHostName(t *testing.T, maxTTL time.Duration) plannedFailover {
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
	return plannedFailover{l.heir, []func() *redlock.Client{borrow, borrow}, func() {
		l.promoteHeir()
		name.moveTo(l.heir.Addr())
	}}
}

func planWithSentinels(t *testing.T, maxTTL time.Duration) plannedFailover {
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
	return plannedFailover{group.Servers[1], []func() *redlock.Client{dial, borrow}, func() {
		require.NoError(t, group.Failover(t.Context(), old))
	}}
}

func planInCluster(t *testing.T, maxTTL time.Duration) plannedFailover {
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
	return plannedFailover{heir, []func() *redlock.Client{dial, borrow}, func() {
		require.NoError(t, cluster.Failover(ctx, owner))
	}}
}

var plannedFailovers = map[string]func(*testing.T, time.Duration) plannedFailover{
	"FAILOVER":          planAtAddress,
	"CLUSTER FAILOVER":  planInCluster,
	"SENTINEL FAILOVER": planWithSentinels,
	"a host name moves": planAtHostName,
}

func TestPlannedFailoverKeepsLeasesAndNeedsNoQuarantine(t *testing.T) {
	t.Parallel()
	for name, plan := range plannedFailovers {
		t.Run(name, func(t *testing.T) { requireUnnoticed(t, plan(t, proofTTL)) })
	}
}

// recordedLease is a lease, and its entry in the history.
type recordedLease struct {
	*redlock.Lease
	entry history.Hold
}

func lockRecorded(ctx context.Context, client *redlock.Client, entry history.Hold, opts ...redlock.LockOption) (recordedLease, error) {
	entry.Began = time.Now()
	lease, err := client.Lock(ctx, entry.Names[0], append(opts, redlock.TTL(keptTTL))...)
	if err == nil {
		entry.Won, entry.Token = time.Now(), lease.Token()
	}
	return recordedLease{lease, entry}, err
}

func (r recordedLease) unlock(ctx context.Context, record *history.Recorder) error {
	r.entry.Ended = time.Now()
	if until := r.Until(); until.Before(r.entry.Ended) {
		r.entry.Ended = until
	}
	record.Add(r.entry)
	return r.Unlock(ctx)
}

// holdEveryKind takes one lease of each kind, all in the slot of lockName.
func holdEveryKind(t *testing.T, client *redlock.Client, prefix string) (held []recordedLease) {
	prefix = "{" + lockName + "}:" + prefix
	take := func(entry history.Hold, opts ...redlock.LockOption) recordedLease {
		lease, err := lockRecorded(rig.Context(t), client, entry, opts...)
		require.NoError(t, err)
		held = append(held, lease)
		return lease
	}
	take(history.Hold{Names: []string{prefix + "exclusive"}})
	for range 2 {
		take(history.Hold{Names: []string{prefix + "shared"}, Kind: history.Shared}, redlock.Shared())
		take(history.Hold{Names: []string{prefix + "permit"}, Kind: history.Permit, Limit: 2}, redlock.Permits(2))
	}
	take(history.Hold{Names: []string{prefix + "from", prefix + "to"}}, redlock.Together(prefix+"to"))
	take(history.Hold{Names: []string{prefix + "at least"}}, redlock.HoldAtLeast(time.Hour))
	manual := take(history.Hold{Names: []string{prefix + "manual"}}, redlock.ManualRenewal())
	repeatPaced(t, keptTTL/10, func(ctx context.Context) { _ = manual.Extend(ctx) }) // its validity tells
	return held
}

// tryForHeldNames has a rival ask for each name in turn, which it must never get.
func tryForHeldNames(t *testing.T, rival *redlock.Client, held []recordedLease) (stop func()) {
	return repeatPaced(t, 2*proofPace, func(ctx context.Context) {
		for _, lease := range held {
			var opts []redlock.LockOption
			if lease.entry.Kind == history.Permit {
				opts = append(opts, redlock.Permits(lease.entry.Limit))
			}
			for _, name := range lease.entry.Names {
				_, err := rival.TryLock(ctx, name, opts...)
				assert.Error(t, err, "two holders of %s", name)
			}
		}
	})
}

// cycleOnLock has a client take turns on the contended name.
func cycleOnLock(t *testing.T, client *redlock.Client, record *history.Recorder) (stop func()) {
	return repeatPaced(t, proofPace, func(ctx context.Context) {
		lease, err := lockRecorded(ctx, client, history.Hold{Names: []string{lockName}})
		if err == nil {
			time.Sleep(proofPace / 5)
			_ = lease.unlock(t.Context(), record) // one that is not confirmed goes on in the background
		}
	})
}

// requireUnnoticed runs a failover under leases, a rival and contenders. It returns their history.
func requireUnnoticed(t *testing.T, plan plannedFailover) []history.Hold {
	var record history.Recorder
	var held []recordedLease
	var stops []func()
	for i, newClient := range plan.clients {
		held = append(held, holdEveryKind(t, newClient(), strings.Repeat("+", i))...)
		stops = append(stops, cycleOnLock(t, newClient(), &record))
	}
	rival := plan.clients[0]()
	stops = append(stops, tryForHeldNames(t, rival, held))
	awaitPaced(t, "the contenders have had some turns", func() bool { return len(record.Holds()) >= 10 })

	plan.failOver()
	// A client that never knew the old master can only wait for the new one to vote.
	const newName = "{" + lockName + "}:new"
	_, err := plan.clients[0]().Lock(rig.Context(t), newName)
	require.NoError(t, err)
	require.EqualValues(t, 1, plan.heir.Admin().Exists(t.Context(), newName).Val())

	time.Sleep(keptTTL) // no validity that the old master gave is left
	lastPart := time.Now()
	awaitPaced(t, "a contender has a turn", func() bool { return history.CheckProgress(record.Holds(), lastPart) == nil })
	for _, stop := range stops {
		stop()
	}
	for _, lease := range held {
		require.NoError(t, lease.Err(), lease.Name())
		require.NoError(t, lease.unlock(rig.Context(t), &record), lease.Name())
	}
	for _, lease := range held {
		if strings.HasSuffix(lease.Name(), "at least") {
			require.Greater(t, plan.heir.Admin().PTTL(t.Context(), lease.Name()).Val(), time.Hour/2)
			continue
		}
		next, err := lockRecorded(rig.Context(t), rival, history.Hold{Names: lease.entry.Names[:1]})
		require.NoError(t, err)
		require.NoError(t, next.unlock(t.Context(), &record))
	}
	require.NoError(t, history.Check(record.Holds()))
	return record.Holds()
}

func TestPlannedFailBackIsProvenAgain(t *testing.T) {
	l := startLineage(t, proofTTL)
	holder := l.witness()
	lease := holder.hold()
	l.swapRoles()
	holder.moveTo(l.heir)
	awaitStanding(t, l.heir, "admitted")
	require.NoError(t, lease.Extend(rig.Context(t)))

	failOverTo(t, l.heir, l.old)
	holder.moveTo(l.old)
	awaitStanding(t, l.old, "admitted")
	l.stranger(l.old).requireHeld(lockName)
	require.NoError(t, lease.Extend(rig.Context(t)))
	require.NoError(t, lease.Unlock(t.Context()))
}
