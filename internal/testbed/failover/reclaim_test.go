package failover

import (
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/history"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

// planOnEach does the same to n plain masters in turn.
func planOnEach(t *testing.T, n int, maxTTL time.Duration, work func(r *rig.Rig, index int)) maintenance {
	t.Parallel()
	r := rig.New(t, n, maxTTL)
	dial := func() *redlock.Client { return r.Client() }
	borrow := func() *redlock.Client {
		var borrowed []redis.UniversalClient
		for _, addr := range r.Addrs() {
			borrowed = append(borrowed, redis.NewClient(&redis.Options{Addr: addr}))
		}
		return newOnAll(t, maxTTL, borrowed)
	}
	return maintenance{r.Masters[0], []func() *redlock.Client{dial, borrow}, func() {
		for index := range r.Masters {
			work(r, index)
		}
	}}
}

func TestLeasesAreKeptWhenMastersForget(t *testing.T) {
	t.Parallel()
	const ttl = redlock.DefaultMaxTTL
	for name, n := range map[string]int{"a lone master": 1, "all of three": 3} {
		t.Run("restart of "+name, func(t *testing.T) {
			restart := func(r *rig.Rig, index int) { require.NoError(t, r.Masters[index].Restart(testbed.Empty)) }
			requireLeasesKept(t, planOnEach(t, n, ttl, restart), ttl)
		})
		t.Run("flush of "+name, func(t *testing.T) {
			flush := func(r *rig.Rig, index int) { require.NoError(t, testbed.Flush(t.Context(), r.Masters[index])) }
			requireLeasesKept(t, planOnEach(t, n, ttl, flush), ttl)
		})
	}
}

func TestLeasesAreKeptThroughARollingRestartWithNoGate(t *testing.T) {
	const ttl = redlock.DefaultMaxTTL
	down := []time.Duration{2 * time.Second, 5 * time.Second, 2 * time.Second}
	requireLeasesKept(t, planOnEach(t, len(down), ttl, func(r *rig.Rig, index int) {
		require.NoError(t, r.Masters[index].Kill())
		time.Sleep(down[index])
		require.NoError(t, r.Masters[index].Restart(testbed.Empty))
	}), ttl)
}

func TestLockingGoesOnThroughAGatedRollingRestart(t *testing.T) {
	requireLeasesKept(t, planOnEach(t, 3, shortTTL, func(r *rig.Rig, index int) {
		require.NoError(t, r.Masters[index].Restart(testbed.Empty))
		gate := r.Client(redlock.WithRoundTimeout(rig.Patience))
		awaitPaced(t, "the master votes", func() bool {
			lease, err := gate.TryLock(t.Context(), "free")
			require.NoError(t, err)
			require.NoError(t, lease.Unlock(t.Context()))
			status, err := gate.Status(t.Context())
			require.NoError(t, err)
			return status.Masters[index].State == redlock.Voting
		})
	}), shortTTL)
}

func TestLeasesAreKeptWhenTheirSlotMigrates(t *testing.T) {
	t.Parallel()
	const ttl = redlock.DefaultMaxTTL
	ctx, cluster := t.Context(), bedtest.Cluster(t, 3, 0, unhurried)
	rig.AdmitCluster(t, ttl, cluster)
	owner, err := cluster.Owner(ctx, lockName)
	require.NoError(t, err)
	target, seeds := cluster.Without(owner).Nodes[0], testbed.FrontAddrs(cluster.Nodes)
	dial := func() *redlock.Client {
		return rig.Dial(t, []string{"redis+cluster://" + strings.Join(seeds, ",")}, ttl)
	}
	borrow := func() *redlock.Client {
		return newOn(t, ttl, redis.NewClusterClient(&redis.ClusterOptions{Addrs: seeds}))
	}
	migrate := func() { require.NoError(t, cluster.MoveSlot(ctx, lockSlot, target)) }
	requireLeasesKept(t, maintenance{target, []func() *redlock.Client{dial, borrow}, migrate}, ttl)
}

func TestCrashOfALonePrimaryEndsLeasesInOrder(t *testing.T) {
	r := startPrimary(t)
	var record history.Recorder
	r.stopReplication()
	held := holdEveryKind(t, r.client(), "", shortTTL)
	stops := []func(){cycleOnLock(t, r.client(), &record, shortTTL), cycleOnLock(t, r.client(), &record, shortTTL)}
	awaitPaced(t, "the contenders have had some turns", func() bool { return len(record.Holds()) >= 10 })

	require.NoError(t, r.old.Kill())
	r.failOver()
	crashed, rival := time.Now(), r.client()
	for _, lease := range held {
		if strings.HasSuffix(lease.Name(), "at least") {
			continue // a renewal that did not count may have stored its hour on the new primary
		}
		next, err := lockRecorded(rig.Context(t), rival, history.Hold{Names: lease.entry.Names[:1]})
		require.NoError(t, err)
		require.NoError(t, next.unlock(t.Context(), &record))
		require.ErrorIs(t, lease.unlock(t.Context(), &record), redlock.ErrLost)
	}
	awaitPaced(t, "a contender has a turn", func() bool { return history.CheckProgress(record.Holds(), crashed) == nil })
	for _, stop := range stops {
		stop()
	}
	require.NoError(t, history.Check(record.Holds()))
}

// The holder has its vote on masters 0 and 1, and loses its link to 1. The rival gets 2's
// vote, which 2 then forgets, and its request reaches 1 once the holder's vote there has ended.
func TestRivalWithAForgottenVoteDoesNotWin(t *testing.T) {
	t.Parallel()
	const maxTTL, ttl = 2 * redlock.DefaultMaxTTL, 6 * time.Second
	r, ctx := rig.New(t, 3, maxTTL), rig.Context(t)
	hasVote := func(index int) bool { return r.Masters[index].Admin().Exists(ctx, lockName).Val() == 1 }
	holderLinks, rivalLinks := bedtest.Proxies(t, r.Masters), bedtest.Proxies(t, r.Masters)
	holderLinks[2].Cut()
	rivalLinks[0].Cut()
	holder, rival := r.Through(holderLinks), r.Through(rivalLinks, redlock.WithRoundTimeout(rig.Patience))
	require.NoError(t, rival.Ready(ctx))
	lease := lock(t, holder, redlock.TTL(ttl))
	holderLinks[1].Cut()

	straggler, tried := rivalLinks[1].HoldRequest("\r\na001"), make(chan error, 1)
	go func() {
		_, err := rival.TryLock(ctx, lockName)
		tried <- err
	}()
	awaitPaced(t, "the rival has master 2's vote", func() bool { return hasVote(2) })
	require.NoError(t, r.Masters[2].Restart(testbed.Empty))
	holderLinks[2].Heal()
	awaitPaced(t, "the holder's vote on master 1 has ended", func() bool { return !hasVote(1) })
	straggler.Release()

	require.Error(t, <-tried, "two holders")
	require.NoError(t, lease.Err())
}
