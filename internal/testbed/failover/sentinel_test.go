package failover

import (
	"errors"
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

func startSentinels(t *testing.T) (*replicated, *testbed.SentinelGroup) {
	t.Helper()
	t.Parallel()
	group := bedtest.SentinelGroup(t, 1)
	old := group.Servers[0]
	rig.Admit(t, "", shortTTL, old)
	url := "redis+sentinel://" + strings.Join(testbed.FrontAddrs(group.Sentinels), ",") + "?master_name=" + testbed.SentinelMasterName
	return &replicated{t: t, url: url, old: old, replica: group.Servers[1], failOver: func() {
		_, err := group.AwaitFailover(t.Context(), old)
		require.NoError(t, err)
	}}, group
}

// failoverClient returns a client on a server's machine that is told of these Sentinels.
func (r *replicated) failoverClient(beside *testbed.Member, sentinels []*testbed.Member) *redlock.Client {
	options := &redis.FailoverOptions{
		MasterName: testbed.SentinelMasterName, SentinelAddrs: testbed.FrontAddrs(sentinels), Dialer: beside.Dial,
	}
	borrowed := redis.NewFailoverClient(options)
	return r.borrow(borrowed, redlock.WithSentinels(borrowed, options))
}

func TestSentinelFailover(t *testing.T) {
	t.Parallel()
	testOutages(t, func(t *testing.T) *replicated {
		r, _ := startSentinels(t)
		return r
	})
}

func TestSentinelMasterIsPartitionedWithTheHolder(t *testing.T) {
	t.Parallel()
	for name, listed := range map[string]int{"all Sentinels listed": 3, "only the one that is cut off": 1} {
		t.Run(name, func(t *testing.T) {
			r, group := startSentinels(t)
			old := group.Servers[0]
			holder := r.failoverClient(old, group.Sentinels[:listed])
			rival := r.requireSafeFailover(holder, func() {
				partition(t, group.Partition(old, group.Sentinels[0]))
				r.failOver()
			})
			r.requireShutOut(holder)
			r.requireShutOut(r.failoverClient(old, group.Sentinels[:listed]))
			// It forgets the other Sentinels, and takes itself for the whole group.
			require.NoError(t, group.Sentinels[0].Admin().Do(t.Context(), "SENTINEL", "RESET", "*").Err())
			r.requireShutOut(r.failoverClient(old, group.Sentinels[:listed]))
			group.Rejoin()
			r.requireFollows(holder, rival)
		})
	}
}

func TestSentinelGroupNeedsNoReplicaAndOnlyTwoSentinels(t *testing.T) {
	r, group := startSentinels(t)
	r.requireUndisturbed(func() error { return errors.Join(r.replica.Kill(), group.Sentinels[0].Kill()) })

	require.NoError(t, group.Sentinels[1].Kill())
	err := requireRefused(t, r.client(), redlock.ErrNoQuorum)
	require.ErrorContains(t, err, "only 1 of 3 Sentinels")
	require.Equal(t, redlock.CauseSentinels, redlock.CauseOf(err))
}

// The restart wipes out the server's own record of its promotion.
func TestSentinelPromotionIsKnownAfterARestart(t *testing.T) {
	r, group := startSentinels(t)
	require.NoError(t, r.old.Kill())
	r.failOver()
	require.NoError(t, r.replica.Restart(testbed.Empty))

	began := time.Now()
	lock(t, r.failoverClient(group.Servers[1], group.Sentinels))
	require.Greater(t, time.Since(began), shortTTL+deposedWithin, "the quarantine was too short")
}

// There is no failover, and the new server was never a replica.
func TestSentinelsArePointedAtAnotherServer(t *testing.T) {
	r, group := startSentinels(t)
	server := bedtest.Master(t, testbed.WithArgs("--protected-mode", "no")) // for the Sentinels' source addresses
	began := time.Now()
	require.NoError(t, group.Monitor(t.Context(), server))

	left := r.awaitQuarantine(r.client()).QuarantineLeft
	require.Greater(t, time.Since(began)+left, shortTTL+deposedWithin, "the quarantine is too short")
}
