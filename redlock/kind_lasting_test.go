package redlock_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

func TestRevokeFreesTheNameOnlyOnceItsHolderIsDone(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3, longTTL)
	c, operator := r.Client(patient), r.Client(patient)
	for name, opts := range map[string][]redlock.LockOption{
		"mutex": nil, "reader": {redlock.Shared()}, "permit": {redlock.Permits(2)},
		"together": {redlock.Together("with")}, "lasting": {redlock.HoldAtLeast(time.Hour)},
	} {
		lease := lockEverywhere(t, c, name, opts...)
		revoked := rig.Revoke(t, operator, name)
		require.Len(t, revoked, 1)
		require.Equal(t, lease.Token(), revoked[0].Token)
		require.True(t, untilHolders(t, operator, name, 1)[0].Revoked)
		requireHeld(t, operator, name)

		require.ErrorIs(t, lease.Extend(t.Context()), redlock.ErrLost, name)
		requireHeld(t, operator, name)
		require.ErrorIs(t, lease.Unlock(t.Context()), redlock.ErrLost)
		require.NoError(t, lockEverywhere(t, operator, name).Extend(t.Context()), "the next holder is not revoked")
	}
	revoked, err := operator.Revoke(t.Context(), "free")
	require.NoError(t, err)
	require.Empty(t, revoked)
}

func TestRevokeOutwaitsAHolderThatNeverUnlocks(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3, 2*time.Second)
	operator := r.Client(patient)
	lease := lockEverywhere(t, r.Client(patient), "job")
	promised := lease.Until()
	_, err := operator.Revoke(t.Context(), "job")
	require.NoError(t, err)
	require.True(t, time.Now().After(promised))
	require.ErrorIs(t, lease.Err(), redlock.ErrLost)
	lockEverywhere(t, operator, "job")
}

func TestDetachedLeaseOutlivesItsClientAndResumesOnce(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3, longTTL)
	heir := r.Client(patient)
	for name, opts := range map[string][]redlock.LockOption{
		"mutex \xff\x00\"": nil, "reader": {redlock.Shared()}, "permit": {redlock.Permits(9)},
		"together": {redlock.Together("a", "z")},
	} {
		c := r.Client(patient)
		old := lockEverywhere(t, c, name, opts...)
		before := untilHolders(t, heir, name, 1)[0]
		detached := mustDetach(t, old)
		require.ErrorIs(t, old.Err(), redlock.ErrReleased)
		mustUnlock(t, old)
		require.NoError(t, c.Close())
		requireHeld(t, heir, name)

		lease, err := heir.Resume(t.Context(), " "+detached+"\n", redlock.Label("heir"))
		require.NoError(t, err)
		require.Equal(t, name, lease.Name())
		require.Greater(t, lease.Token(), old.Token())
		_, err = heir.Resume(t.Context(), detached)
		require.ErrorIs(t, err, redlock.ErrLost)

		after := untilHolders(t, heir, name, 1)[0]
		require.Equal(t, before.Kind, after.Kind)
		require.Equal(t, "heir", after.Label)
		require.NoError(t, lease.Extend(t.Context()))
		mustUnlock(t, lease)
		mustUnlock(t, lockEverywhere(t, heir, name, redlock.Together("a", "z")))
	}
}

func TestResumeRacesHaveAtMostOneWinner(t *testing.T) {
	t.Parallel()
	clients := patientClients(rig.New(t, 3, longTTL), 4)
	for _, name := range numberedNames("job", 10) {
		detached := mustDetach(t, lockEverywhere(t, clients[0], name, redlock.Shared()))
		var winners atomic.Int64
		var group sync.WaitGroup
		for _, c := range clients {
			group.Go(func() {
				if _, err := c.Resume(t.Context(), detached); !errors.Is(err, redlock.ErrLost) {
					assert.NoError(t, err)
					winners.Add(1)
				}
			})
		}
		group.Wait()
		require.LessOrEqual(t, winners.Load(), int64(1))
	}
}

func TestResumeIsTooLateAfterExpiryOrRevoke(t *testing.T) {
	t.Parallel()
	c := rig.New(t, 3, longTTL).Client(patient)
	expired := mustDetach(t, lockEverywhere(t, c, "expired", redlock.TTL(time.Second)))
	revoked := mustDetach(t, lockEverywhere(t, c, "revoked"))
	rig.Revoke(t, c, "revoked")
	untilHolders(t, c, "expired", 0)
	for _, detached := range []string{expired, revoked} {
		_, err := c.Resume(t.Context(), detached)
		require.ErrorIs(t, err, redlock.ErrLost)
	}
}

func TestResumeKeepsHoldAtLeast(t *testing.T) {
	t.Parallel()
	c := rig.New(t, 3, longTTL).Client(patient)
	lease, err := c.Resume(t.Context(), mustDetach(t, lockEverywhere(t, c, "cron", redlock.HoldAtLeast(time.Hour))))
	require.NoError(t, err)
	mustUnlock(t, lease)
	requireHeld(t, c, "cron")
	require.Greater(t, untilHolders(t, c, "cron", 1)[0].Left, 59*time.Minute)
}

func TestResumeRefusesBadInputAndLosesNothing(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, longTTL)
	c := r.Client(patient)
	detached := mustDetach(t, lockEverywhere(t, c, "job"))
	bad := []string{"job", "quorate1.e30", "quorate1.bnVsbA", detached + "!", strings.ToUpper(detached), detached + strings.Repeat("A", 2<<20)}
	for length := range len(detached) {
		bad = append(bad, detached[:length])
	}
	for _, text := range bad {
		_, err := c.Resume(t.Context(), text)
		require.ErrorIs(t, err, redlock.ErrConfig, "%.200q", text)
	}
	for _, opt := range []redlock.LockOption{
		redlock.Shared(), redlock.Permits(2), redlock.Together("more"), redlock.HoldAtLeast(time.Second), redlock.Reentrant(), redlock.TTL(time.Hour),
	} {
		_, err := c.Resume(t.Context(), detached, opt)
		require.ErrorIs(t, err, redlock.ErrConfig)
	}
	_, err := r.Client(patient, redlock.WithPrefix("app:")).Resume(t.Context(), detached)
	require.ErrorContains(t, err, "prefix")

	_, err = c.Resume(t.Context(), detached)
	require.NoError(t, err)
}

func TestDetachIsRefusedWhileReentered(t *testing.T) {
	t.Parallel()
	c := rig.New(t, 1, longTTL).Client(patient)
	outer := lockEverywhere(t, c, "job")
	inner := startLock(outer.Context(), c, "job", redlock.Reentrant()).won(t)
	_, err := inner.Detach()
	require.ErrorIs(t, err, redlock.ErrConfig)
	require.NoError(t, outer.Err())
}

func TestDetachLeavesLocalWaitersWaiting(t *testing.T) {
	t.Parallel()
	c := rig.New(t, 3, longTTL).Client(patient)
	old := lockEverywhere(t, c, "job")
	waiter := queueLock(t, c, "job", 1)
	lease, err := c.Resume(t.Context(), mustDetach(t, old))
	require.NoError(t, err)
	require.False(t, waiter.returned())
	mustUnlock(t, lease)
	require.Greater(t, waiter.won(t).Token(), lease.Token())
}

func TestResumeWaitsForASlowMasterThatCompletesTheMajority(t *testing.T) {
	t.Parallel()
	r, ctx := rig.New(t, 3, time.Minute), rig.Context(t)
	// Another's key keeps the vote off one master, as a split does.
	require.NoError(t, r.Masters[0].Admin().Set(ctx, "job", "another's", time.Hour).Err())
	holder := r.Client(patient)
	detached := mustDetach(t, mustLock(t, holder, "job"))
	c, links := r.Proxied(patient)
	require.NoError(t, c.Ready(ctx))
	links[2].Delay(200 * time.Millisecond)

	_, err := c.Resume(ctx, detached)
	require.NoError(t, err)
	_, err = holder.TryLock(ctx, "job")
	require.ErrorIs(t, err, redlock.ErrHeld)
}

func TestCloseReleasesALeaseOnceTheDoThatReenteredItHasReturned(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3, time.Minute)
	c := r.Client(patient)
	outer := lockEverywhere(t, c, "job")
	inside, result := make(chan struct{}), make(chan error)
	go func() {
		result <- c.Do(outer.Context(), "job", func(ctx context.Context) error {
			close(inside)
			<-ctx.Done()
			return nil
		}, redlock.Reentrant())
	}()
	<-inside
	require.NoError(t, c.Close())
	require.ErrorIs(t, <-result, redlock.ErrClosed)
	require.NoError(t, tryErr(t, r.Client(patient), "job"))
}
