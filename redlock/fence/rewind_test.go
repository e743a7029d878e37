package fence_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
	"github.com/quorate/quorate/redlock/fence"
)

func restart(t *testing.T, server *testbed.Process, memory testbed.Memory) {
	require.NoError(t, server.Restart(memory))
	require.NoError(t, testbed.AwaitReady(t.Context(), server))
}

// holder is a lease with a context that outlives it, as for a process that is paused after its last check.
type holder struct {
	*redlock.Lease
	ctx context.Context
}

func hold(t *testing.T, locks *redlock.Client) holder {
	lease, err := locks.Lock(rig.Context(t), "lock")
	require.NoError(t, err)
	return holder{lease, context.WithoutCancel(lease.Context())}
}

func TestForgottenClaimLetsNoStaleHolderWrite(t *testing.T) {
	t.Parallel()
	for name, memory := range map[string]testbed.Memory{"snapshot": testbed.FromSnapshot, "empty": testbed.Empty} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server, locks := bedtest.Master(t), rig.New(t, 1, 10*time.Second).Client()
			r := redisResource(connect(t, server.Addr()), "key")
			stale := hold(t, locks)
			require.NoError(t, r.Set(stale.ctx, stale.Token(), "first"))
			require.NoError(t, testbed.Snapshot(t.Context(), server))
			require.NoError(t, stale.Unlock(t.Context()))
			next := hold(t, locks)
			read, err := r.Get(next.ctx, next.Token())
			require.NoError(t, err)
			restart(t, server, memory)

			// Another key has made the new server known to this process.
			require.NoError(t, redisResource(server.Admin(), "other").Set(next.ctx, next.Token(), ""))
			require.ErrorIs(t, r.Set(stale.ctx, stale.Token(), "stale"), fence.ErrStale)
			_, err = r.Get(stale.ctx, stale.Token())
			require.ErrorIs(t, err, fence.ErrStale)
			require.NoError(t, r.Set(next.ctx, next.Token(), read+" second"), "a valid lease goes on")
			r.RequireValue(t, "first second")
		})
	}
}

func TestWriteThatIsOnItsWayToAPromotedReplicaIsRefused(t *testing.T) {
	t.Parallel()
	primary, locks := bedtest.Master(t), rig.New(t, 1, 10*time.Second).Client()
	stale := hold(t, locks)
	require.NoError(t, redisResource(primary.Admin(), "key").Set(stale.ctx, stale.Token(), "first"))
	replica, replication := bedtest.Replica(t, primary)
	replication.Cut()
	require.NoError(t, testbed.Promote(t.Context(), replica))

	link := bedtest.Proxy(t, replica.Addr())
	late := redisResource(connect(t, link.Addr()), "key")
	trap, result := link.HoldRequest("payload"), make(chan error, 1)
	go func() { result <- late.Set(stale.ctx, stale.Token(), "payload") }()
	<-trap.Sprung()
	require.NoError(t, stale.Unlock(t.Context()))
	next := hold(t, locks)
	_, err := redisResource(primary.Admin(), "key").Get(next.ctx, next.Token())
	require.NoError(t, err)
	trap.Release()
	require.ErrorIs(t, <-result, fence.ErrStale)
}

func TestWithNoLeaseTheFirstTokenAfterARestartIsSpent(t *testing.T) {
	t.Parallel()
	for _, first := range []int64{tokenA, tokenB} {
		ctx, server := rig.Context(t), bedtest.Master(t)
		r := redisResource(connect(t, server.Addr()), "key")
		require.NoError(t, r.Set(ctx, tokenA, "first"))
		require.NoError(t, testbed.Snapshot(ctx, server))
		_, err := r.Get(ctx, tokenB)
		require.NoError(t, err)
		restart(t, server, testbed.FromSnapshot)

		err = r.Set(ctx, first, "unsure")
		require.ErrorIs(t, err, fence.ErrStale)
		require.ErrorContains(t, err, "pass the lease's context")
		require.ErrorIs(t, r.Set(ctx, tokenA, "stale"), fence.ErrStale)
		r.RequireValue(t, "first")
		require.NoError(t, r.Set(ctx, first+1, "next"))
	}
}

func TestAnotherLeaseVouchesForNoToken(t *testing.T) {
	t.Parallel()
	server, other := bedtest.Master(t), hold(t, rig.New(t, 1, 10*time.Second).Client())
	r := redisResource(connect(t, server.Addr()), "key")
	require.NoError(t, r.Set(other.ctx, tokenA, "first"))
	require.NoError(t, testbed.Snapshot(t.Context(), server))
	restart(t, server, testbed.FromSnapshot)
	require.ErrorIs(t, r.Set(other.ctx, tokenA, "stale"), fence.ErrStale)
}

func TestUpdateIsNotFooledByAVersionThatCameAgain(t *testing.T) {
	t.Parallel()
	ctx, server := rig.Context(t), bedtest.Master(t)
	r := redisResource(server.Admin(), "key")
	appending := func(text string) func(string) (string, error) {
		return func(old string) (string, error) { return old + text, nil }
	}
	require.NoError(t, r.Update(ctx, appending("lost")))
	require.NoError(t, r.Update(ctx, func(old string) (string, error) {
		if old == "lost" {
			restart(t, server, testbed.Empty)
			require.NoError(t, r.Update(ctx, appending("kept")))
		}
		return old + " too", nil
	}))
	r.RequireValue(t, "kept too")
}

func TestStoreThatDoesNotShowWhoItIsNeedsAPromise(t *testing.T) {
	t.Parallel()
	ctx, rdb := rig.Context(t), bedtest.Master(t, testbed.WithArgs("--rename-command", "INFO", "HIDDEN")).Admin()
	err := fence.Set(ctx, rdb, "key", tokenB, "value")
	require.ErrorIs(t, err, redlock.ErrConfig)
	require.ErrorContains(t, err, "fence.DurableStore")
	require.NoError(t, fence.Set(ctx, rdb, "key", tokenB, "value", fence.DurableStore()))
	require.ErrorIs(t, fence.Set(ctx, rdb, "key", tokenA, "stale", fence.DurableStore()), fence.ErrStale)
	require.ErrorIs(t, fence.Set(ctx, rdb, "key", tokenB, "value", nil), redlock.ErrConfig)
}
