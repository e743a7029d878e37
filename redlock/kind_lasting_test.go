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

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

func TestHoldAtLeastRunsAJobOnceOnManyReplicas(t *testing.T) {
	t.Parallel()
	const replicas = 20
	r := waitNewRig(t, 3, waitLongTTL)
	var runs atomic.Int64
	var group sync.WaitGroup
	for i, c := range kindClients(r, replicas) {
		group.Go(func() {
			defer c.Close()
			time.Sleep(time.Duration(i) * time.Second / replicas) // how late its clock is
			err := c.Do(t.Context(), "cron", func(context.Context) error {
				runs.Add(1)
				return nil
			}, redlock.WaitAtMost(0), redlock.HoldAtLeast(rig.Patience))
			if err != nil {
				assert.ErrorIs(t, err, redlock.ErrHeld)
			}
		})
	}
	group.Wait()
	require.EqualValues(t, 1, runs.Load())
}

func TestHoldAtLeastFreesTheNameAfterItsTimeAndNoSooner(t *testing.T) {
	t.Parallel()
	const least = 1500 * time.Millisecond
	r := waitNewRig(t, 3, waitLongTTL)
	c := r.Client()
	began := time.Now()
	waitUnlock(t, waitHold(t, c, "cron", redlock.HoldAtLeast(least)))
	waitHold(t, c, "cron")
	require.GreaterOrEqual(t, time.Since(began), least)
}

func TestHoldAtLeastOutlastsMaxTTLAndItsHolderUntilRevoked(t *testing.T) {
	t.Parallel()
	const ttl = 2 * time.Second
	r := waitNewRig(t, 3, ttl)
	doomed, links := r.Proxied()
	c := r.Client()
	waitStart(t.Context(), doomed, "cron", redlock.HoldAtLeast(time.Hour), redlock.ManualRenewal()).won(t)
	waitEach(links, (*testbed.Proxy).Cut)
	defer waitEach(links, (*testbed.Proxy).Heal)
	_, err := c.Lock(t.Context(), "cron", redlock.WaitAtMost(ttl+time.Second))
	require.ErrorIs(t, err, redlock.ErrHeld)

	_, err = c.Revoke(t.Context(), "cron")
	require.NoError(t, err)
	waitHold(t, c, "cron")
}

func TestHoldAtLeastIsNotLeftByAFailedTry(t *testing.T) {
	t.Parallel()
	r := waitNewRig(t, 3, waitLongTTL)
	for _, node := range r.Masters[1:] {
		require.NoError(t, node.Admin().Set(t.Context(), "cron", "another library", waitLongTTL).Err())
	}
	c, links := r.Proxied()
	waitUnlock(t, waitHold(t, c, "warm-up"))
	defer waitEach(links, (*testbed.Proxy).Heal)
	waitEach(links[1:], (*testbed.Proxy).HoldReplies)
	links[0].HoldReplyTo("cron")
	waitStart(t.Context(), c, "cron", redlock.HoldAtLeast(time.Hour))
	var left time.Duration
	waitUntil(t, "the minority has granted", func() bool {
		left = r.Masters[0].Admin().PTTL(t.Context(), "cron").Val()
		return left > 0
	})
	require.LessOrEqual(t, left, waitLongTTL)
}

func TestRevokeFreesTheNameOnlyOnceItsHolderIsDone(t *testing.T) {
	t.Parallel()
	r := waitNewRig(t, 3, waitLongTTL)
	c, operator := r.Client(), r.Client()
	for name, opts := range map[string][]redlock.LockOption{
		"mutex": nil, "reader": {redlock.Shared()}, "permit": {redlock.Permits(2)},
		"together": {redlock.Together("with")}, "lasting": {redlock.HoldAtLeast(time.Hour)},
	} {
		lease := waitHold(t, c, name, opts...)
		revoked, err := operator.Revoke(t.Context(), name)
		require.NoError(t, err)
		require.Len(t, revoked, 1)
		require.Equal(t, lease.Token(), revoked[0].Token)
		require.True(t, kindHolders(t, operator, name, 1)[0].Revoked)
		waitRefused(t, operator, name)

		require.ErrorIs(t, lease.Extend(t.Context()), redlock.ErrLost, name)
		waitRefused(t, operator, name)
		require.ErrorIs(t, lease.Unlock(t.Context()), redlock.ErrLost)
		require.NoError(t, waitHold(t, operator, name).Extend(t.Context()), "the next holder is not revoked")
	}
	revoked, err := operator.Revoke(t.Context(), "free")
	require.NoError(t, err)
	require.Empty(t, revoked)
}

func TestRevokeOutwaitsAHolderThatNeverUnlocks(t *testing.T) {
	t.Parallel()
	r := waitNewRig(t, 3, 2*time.Second)
	operator := r.Client()
	lease := waitHold(t, r.Client(), "job")
	promised := lease.Until()
	_, err := operator.Revoke(t.Context(), "job")
	require.NoError(t, err)
	waitHold(t, operator, "job")
	require.True(t, time.Now().After(promised))
	require.ErrorIs(t, lease.Err(), redlock.ErrLost)
}

func kindDetach(t *testing.T, lease *redlock.Lease) string {
	t.Helper()
	detached, err := lease.Detach()
	require.NoError(t, err)
	return detached
}

func TestDetachedLeaseOutlivesItsClientAndResumesOnce(t *testing.T) {
	t.Parallel()
	r := waitNewRig(t, 3, waitLongTTL)
	heir := r.Client()
	for name, opts := range map[string][]redlock.LockOption{
		"mutex \xff\x00\"": nil, "reader": {redlock.Shared()}, "permit": {redlock.Permits(9)},
		"together": {redlock.Together("a", "z")},
	} {
		c := r.Client()
		old := waitHold(t, c, name, opts...)
		before := kindHolders(t, heir, name, 1)[0]
		detached := kindDetach(t, old)
		require.ErrorIs(t, old.Err(), redlock.ErrReleased)
		waitUnlock(t, old)
		require.NoError(t, c.Close())
		waitRefused(t, heir, name)

		lease, err := heir.Resume(t.Context(), " "+detached+"\n", redlock.Label("heir"))
		require.NoError(t, err)
		require.Equal(t, name, lease.Name())
		require.Greater(t, lease.Token(), old.Token())
		_, err = heir.Resume(t.Context(), detached)
		require.ErrorIs(t, err, redlock.ErrLost)

		after := kindHolders(t, heir, name, 1)[0]
		require.Equal(t, before.Kind, after.Kind)
		require.Equal(t, "heir", after.Label)
		require.NoError(t, lease.Extend(t.Context()))
		waitUnlock(t, lease)
		waitUnlock(t, waitHold(t, heir, name, redlock.Together("a", "z")))
	}
}

func TestResumeRacesHaveAtMostOneWinner(t *testing.T) {
	t.Parallel()
	clients := kindClients(waitNewRig(t, 3, waitLongTTL), 4)
	for _, name := range waitNames("job", 10) {
		detached := kindDetach(t, waitHold(t, clients[0], name, redlock.Shared()))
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
	c := waitNewRig(t, 3, waitLongTTL).Client()
	expired := kindDetach(t, waitHold(t, c, "expired", redlock.TTL(time.Second)))
	revoked := kindDetach(t, waitHold(t, c, "revoked"))
	_, err := c.Revoke(t.Context(), "revoked")
	require.NoError(t, err)
	kindHolders(t, c, "expired", 0)
	for _, detached := range []string{expired, revoked} {
		_, err = c.Resume(t.Context(), detached)
		require.ErrorIs(t, err, redlock.ErrLost)
	}
}

func TestResumeKeepsHoldAtLeast(t *testing.T) {
	t.Parallel()
	c := waitNewRig(t, 3, waitLongTTL).Client()
	lease, err := c.Resume(t.Context(), kindDetach(t, waitHold(t, c, "cron", redlock.HoldAtLeast(time.Hour))))
	require.NoError(t, err)
	waitUnlock(t, lease)
	waitRefused(t, c, "cron")
	require.Greater(t, kindHolders(t, c, "cron", 1)[0].Left, 59*time.Minute)
}

func TestResumeRefusesBadInputAndLosesNothing(t *testing.T) {
	t.Parallel()
	r := waitNewRig(t, 1, waitLongTTL)
	c := r.Client()
	detached := kindDetach(t, waitHold(t, c, "job"))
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
	_, err := r.Client(redlock.WithPrefix("app:")).Resume(t.Context(), detached)
	require.ErrorContains(t, err, "prefix")

	_, err = c.Resume(t.Context(), detached)
	require.NoError(t, err)
}

func TestDetachIsRefusedWhileReentered(t *testing.T) {
	t.Parallel()
	c := waitNewRig(t, 1, waitLongTTL).Client()
	outer := waitHold(t, c, "job")
	inner := waitStart(outer.Context(), c, "job", redlock.Reentrant()).won(t)
	_, err := inner.Detach()
	require.ErrorIs(t, err, redlock.ErrConfig)
	require.NoError(t, outer.Err())
}

func TestDetachLeavesLocalWaitersWaiting(t *testing.T) {
	t.Parallel()
	c := waitNewRig(t, 3, waitLongTTL).Client()
	old := waitHold(t, c, "job")
	waiter := waitQueue(t, c, "job", 1)
	lease, err := c.Resume(t.Context(), kindDetach(t, old))
	require.NoError(t, err)
	require.False(t, waiter.returned())
	waitUnlock(t, lease)
	require.Greater(t, waiter.won(t).Token(), lease.Token())
}

func TestResumeWaitsForASlowMasterThatCompletesTheMajority(t *testing.T) {
	t.Parallel()
	r, ctx := rig.New(t, 3, time.Minute), rig.Context(t)
	// Another's key keeps the vote off one master, as a split does.
	require.NoError(t, r.Masters[0].Admin().Set(ctx, "job", "another's", time.Hour).Err())
	holder := r.Client(patient)
	detached := kindDetach(t, mustLock(t, holder, "job"))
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
	outer := waitHold(t, c, "job")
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
