package failover

import (
	"context"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

// In these tests some clients are routed to a server that takes itself for the primary, and
// is not.

// shortQuarantine is that of a server with replicas, at shortTTL.
const shortQuarantine = shortTTL + deposedWithin

// Each machine routes a Kubernetes Service by itself, so one that is cut off never learns
// of the new primary.
func TestHolderIsCutOffWithItsPrimaryAndItsRoute(t *testing.T) {
	ways := buildEntrances(t)
	t.Parallel()
	for way, enter := range ways {
		t.Run(way, func(t *testing.T) {
			g := startGroup(t, 2, defaultTTL)
			stale := atAddress(g.Primary.Addr())
			beside := stale.dial(t)
			countGroup(t, beside, g)
			holds := enter(t, stale, lockName)

			g.Isolate()
			enter(t, atAddress(elect(t, g).Addr()), lockName)
			require.False(t, holds(), "two holders")
			awaitFailedRollCall(t, beside)
		})
	}
}

func TestHolderIsCutOffWithThePrimaryOfAPair(t *testing.T) {
	g := startGroup(t, 1, shortTTL)
	service, stale := g.Primary.Addr(), routeTo(g.Primary)
	holder := stale.client(t, service, shortTTL)
	countGroup(t, holder, g)
	lease := lock(t, holder)

	g.Isolate()
	heir := elect(t, g)
	next := requireSuccession(t, lease, routeTo(heir).client(t, service, shortTTL))
	awaitFailedRollCall(t, stale.client(t, service, shortTTL))

	stale.leadTo(heir)
	_ = next.Unlock(t.Context()) // it is free either way
	require.Greater(t, lockOnServer(t, holder, heir).Token(), next.Token())
}

// The balancer sends connections to any server that says that it is a master.
func TestFrozenPrimaryThawsBehindABalancer(t *testing.T) {
	t.Parallel()
	for name, replicas := range groupSizes {
		t.Run(name, func(t *testing.T) {
			g := startGroup(t, replicas, shortTTL)
			address, balancer := g.Primary.Addr(), routeTo(g.Primary)
			countGroup(t, balancer.client(t, address, shortTTL), g)
			require.NoError(t, g.Primary.Pause())
			heir := elect(t, g)
			balancer.leadTo(heir)
			lock(t, balancer.client(t, address, shortTTL))

			require.NoError(t, g.Primary.Resume())
			balancer.leadTo(heir, g.Primary)
			// At worst, it sends all of a new client's connections to the old primary.
			unlucky := routeTo(g.Primary).client(t, address, shortTTL)
			requireNeverWins(t, unlucky, time.Second)
			awaitFailedRollCall(t, unlucky)
		})
	}
}

func TestRivalsTunnelFollowsAPlannedMoveLate(t *testing.T) {
	const tunnel = "localhost:6379"
	g := startGroup(t, 1, shortTTL)
	early, late := routeTo(g.Primary), routeTo(g.Primary)
	holder, rival := early.client(t, tunnel, shortTTL), late.client(t, tunnel, shortTTL)
	countGroup(t, rival, g)
	countGroup(t, holder, g)

	heir := elect(t, g)
	early.leadTo(heir)
	lease := lockOnServer(t, holder, heir)
	// That is time to see the old primary stay, and then to wait out a quarantine there.
	requireNeverWins(t, rival, 2*shortQuarantine+2*time.Second)
	awaitFailedRollCall(t, rival)

	late.leadTo(heir)
	_ = lease.Unlock(t.Context()) // it is free either way
	require.Greater(t, lockOnServer(t, rival, heir).Token(), lease.Token())
}

func TestOldPrimaryRestartsFromItsAOFWhileAHostNameStillLeadsToIt(t *testing.T) {
	t.Parallel()
	for name, replicas := range groupSizes {
		t.Run(name, func(t *testing.T) {
			g := startGroup(t, replicas, shortTTL, testbed.WithArgs("--appendonly", "yes"))
			ctx, heir, fresh := t.Context(), g.Replicas[0], routeTo(g.Primary)
			holder := fresh.client(t, primaryName, shortTTL)
			countGroup(t, holder, g)
			require.NoError(t, testbed.HandOver(ctx, g.Primary, heir))
			for _, third := range g.Replicas[1:] {
				require.NoError(t, testbed.ReplicaOf(ctx, third, heir))
			}
			fresh.leadTo(heir)
			lockOnServer(t, holder, heir)

			require.NoError(t, testbed.AwaitAnswers(ctx, heir, replicas))
			require.NoError(t, g.Primary.Terminate())
			require.NoError(t, g.Primary.Restart(testbed.FromSnapshot))
			require.EqualValues(t, 1, g.Primary.Admin().Exists(ctx, loneLedger).Val())
			late := routeTo(g.Primary).client(t, primaryName, shortTTL)
			requireNeverWins(t, late, shortQuarantine+2*time.Second)
			awaitFailedRollCall(t, late)
		})
	}
}

func TestHostNameIsPointedAtAnEmptyServerThatHasRunForLong(t *testing.T) {
	t.Parallel()
	const holdersLag = 20 * time.Second
	old, empty := rig.New(t, 1, shortTTL).Masters[0], bedtest.Master(t, testbed.WithSteppableClock())
	age(t, empty)
	lock(t, routeTo(old).client(t, primaryName, shortTTL))

	moved, rival := time.Now(), routeTo(empty).client(t, primaryName, shortTTL)
	requireNeverWins(t, rival, shortQuarantine)
	left := quarantineSeenBy(t, rival)
	require.Greater(t, time.Since(moved)+left, holdersLag+shortQuarantine, "the holder's last lease may outlast the quarantine")
}

// The holder's look-ups are refused, so it never sees which server they reach.
func TestAddressMovesToAServerWithAnotherPassword(t *testing.T) {
	t.Parallel()
	old := rig.New(t, 1, shortTTL, testbed.WithPassword("old")).Masters[0]
	address := bedtest.Proxy(t, old.Addr())
	dial := func(password string) *redlock.Client {
		return rig.Dial(t, []string{address.Addr()}, shortTTL, redlock.WithPassword(password))
	}
	lease := lock(t, dial("old"))
	address.Retarget(bedtest.Master(t, testbed.WithPassword("new")).Addr())
	requireSuccession(t, lease, dial("new"))
}

// It has the ledger, and looks like a promoted replica, until Sentinel demotes it.
func TestReplicaRestartsAsAMasterBehindABalancer(t *testing.T) {
	g := startGroup(t, 2, defaultTTL)
	ctx, stray, address, balancer := t.Context(), g.Replicas[0], g.Primary.Addr(), routeTo(g.Primary)
	holder := balancer.client(t, address, defaultTTL)
	countGroup(t, holder, g)
	lease := lock(t, holder)
	// All new connections of this client will reach the stray.
	unlucky := routeTo(g.Primary)
	onStray := unlucky.client(t, address, defaultTTL)
	countGroup(t, onStray, g)
	unluckyLease, err := onStray.Lock(rig.Context(t), "unlucky")
	require.NoError(t, err)
	require.NoError(t, testbed.Snapshot(ctx, stray))
	require.NoError(t, stray.Restart(testbed.FromSnapshot))

	balancer.leadTo(g.Primary, stray)
	unlucky.leadTo(stray)
	strayed := time.Now()
	onPrimary := routeTo(g.Primary).client(t, address, defaultTTL)
	for range 6 {
		requireNeverWins(t, onStray, time.Second)
		require.NotEqual(t, redlock.Quarantined, masterStatus(t, onPrimary).State, "the real primary has stopped")
	}
	cycle(t, onPrimary, otherName)
	requireRenewedSince(t, unluckyLease, strayed)

	require.NoError(t, testbed.ReplicaOf(ctx, stray, g.Primary))
	balancer.leadTo(g.Primary)
	requireRenewedSince(t, lease, time.Now().Add(-deposedWithin))
	require.NoError(t, lease.Unlock(rig.Context(t)))
}

// Others go on knocking at the old server with no password, so it counts refusals all the time.
func TestRefusalsOfOthersDoNotConfirmTheOldServer(t *testing.T) {
	t.Parallel()
	old := rig.New(t, 1, shortTTL, testbed.WithPassword("old")).Masters[0]
	next := bedtest.Master(t, testbed.WithPassword("new"))
	dns := routeTo(old)
	holder := newOn(t, shortTTL, redis.NewClient(&redis.Options{Addr: old.Addr(), Password: "old", Dialer: dns.dial}))
	lease := lock(t, holder)
	knockAt(t, old)
	dns.leadTo(next)
	requireSuccession(t, lease, rig.Dial(t, []string{next.Addr()}, shortTTL, redlock.WithPassword("new")))
}

// The address keeps its IP address and port, and others knock at the old server only after the move.
func TestLaterRefusalsDoNotConfirmAServerThatHasLostItsAddress(t *testing.T) {
	t.Parallel()
	old := rig.New(t, 1, shortTTL, testbed.WithPassword("old")).Masters[0]
	address := bedtest.Proxy(t, old.Addr())
	dial := func(password string) *redlock.Client {
		return rig.Dial(t, []string{address.Addr()}, shortTTL, redlock.WithPassword(password))
	}
	stale := dial("old")
	lease := lock(t, stale)
	address.Retarget(bedtest.Master(t, testbed.WithPassword("new")).Addr())
	requireSuccession(t, lease, dial("new"))

	knockAt(t, old)
	requireNeverWins(t, stale, shortTTL)
}

// knockAt has a server count refusals for the rest of the test, as probes with no password would.
func knockAt(t *testing.T, server *testbed.Process) {
	stranger := redis.NewClient(&redis.Options{Addr: server.Addr()})
	t.Cleanup(func() { _ = stranger.Close() })
	repeatPaced(t, time.Millisecond, func(ctx context.Context) { stranger.Ping(ctx) })
}

// The holder's new connections all reach a replica, as they may behind a balancer. But it is not
// one of the holder's own group, so the address has moved.
func TestReplicaOfAnotherDeploymentDoesNotConfirmTheOldServer(t *testing.T) {
	next := startGroup(t, 1, shortTTL)
	old := rig.New(t, 1, shortTTL).Masters[0]
	route := routeTo(old)
	lease := lock(t, route.client(t, old.Addr(), shortTTL))
	route.leadTo(next.Replicas[0])
	awaitLoss(t, lease)
}
