package redlock_test

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
	"weak"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

// waitBeatTheTimer reports whether a waiter won sooner than its timer could have
// fired. A token is the masters' time at the winning try. A busy machine can make
// this false, but nothing except a wake-up can make it true.
func waitBeatTheTimer(began time.Time, waiter *redlock.Lease) bool {
	return time.UnixMicro(waiter.Token()).Sub(began) < waitShortestPoll*8/10
}

func waitRequireWakeUps(t *testing.T, r waitRig, owner, c *redlock.Client, opts ...redlock.LockOption) {
	t.Helper()
	waitMostly(t, "a release wakes the waiter", func() bool {
		subscribed := len(waitChannels(t, r.Masters[0])) > 0
		holder := waitStart(t.Context(), owner, "bell").won(t)
		began := time.Now()
		call := waitStart(t.Context(), c, "bell", opts...)
		waitUntil(t, "the waiter has been refused", func() bool {
			info, _ := c.Inspect(t.Context(), "bell")
			return info.Masters[0].Waiters == 1 && info.Masters[len(info.Masters)/2].Waiters == 1
		})
		waitUnlock(t, holder)
		waitUnlock(t, call.won(t))
		return subscribed && waitBeatTheTimer(began, call.lease)
	})
}

func TestWaiterIsWokenByTheRelease(t *testing.T) {
	t.Parallel()
	r := waitNewRig(t, 1, waitLongTTL)
	owner, c := r.Client(), r.Client()
	waitRequireWakeUps(t, r, owner, c)
	waitRequireWakeUps(t, r, owner, c, redlock.Shared())
	waitRequireWakeUps(t, r, owner, c, redlock.Permits(2))
	waitRequireWakeUps(t, r, owner, c, redlock.Together("other"))
	require.GreaterOrEqual(t, waitStat(t, r.Masters[0], "commandstats", "cmdstat_publish"), 4)
}

func TestWaiterIsWokenByAMajority(t *testing.T) {
	t.Parallel()
	r := waitNewRig(t, 3, waitLongTTL)
	require.NoError(t, r.Masters[2].Kill())
	owner, c := r.Client(), r.Client()
	waitRequireWakeUps(t, r, owner, c)
}

func TestWaiterIsWokenByAReleaseBeforeItsSubscription(t *testing.T) {
	t.Parallel()
	r := waitNewRig(t, 1, waitLongTTL)
	owner := r.Client()
	waitMostly(t, "the subscription makes up for the missed wake-up", func() bool {
		c, links := r.Proxied()
		defer c.Close()
		require.NoError(t, c.Ready(rig.Context(t)))
		trap := links[0].HoldRequest("subscribe")
		holder := waitHold(t, owner, "job")
		began := time.Now()
		call := waitStart(t.Context(), c, "job")
		select {
		case <-trap.Sprung():
		case <-call.done:
			t.Fatalf("the waiter never subscribed: %v", call.err)
		}
		waitUnlock(t, holder)
		trap.Release()
		return waitBeatTheTimer(began, call.won(t))
	})
}

func TestWaitReleaseWakesOnlyTheNextAndNeverTheReleaser(t *testing.T) {
	t.Parallel()
	r := waitNewRig(t, 1, waitLongTTL)
	published := func() int { return waitStat(t, r.Masters[0], "commandstats", "cmdstat_publish") }
	c := r.Client()
	holder := waitHold(t, c, "job")
	local := waitQueue(t, c, "job", 1)
	next, last := waitQueue(t, r.Client(), "job", 1), waitQueue(t, r.Client(), "job", 2)

	waitUnlock(t, holder)
	lease := local.won(t)
	require.Zero(t, published(), "the next waiter was the releaser's own")
	waitUnlock(t, lease)
	next.won(t)
	require.Equal(t, 1, published())
	require.False(t, last.returned())
}

func TestWaiterFindsAReleaseThatPublishesNothing(t *testing.T) {
	t.Parallel()
	r := waitNewRig(t, 1, waitLongTTL)
	admin := r.Masters[0].Admin()
	require.NoError(t, admin.Set(t.Context(), "job", "another library", waitLongTTL).Err())
	call := waitQueue(t, r.Client(), "job", 1)
	require.NoError(t, admin.Del(t.Context(), "job").Err())
	call.won(t)
}

func TestWaitersOfOneClientCostAMasterAsMuchAsOne(t *testing.T) {
	t.Parallel()
	const waiters = 500
	r := waitNewRig(t, 3, waitLongTTL)
	c, owner := r.Client(), r.Client()
	holder := waitHold(t, owner, "job")
	var calls []*waitCall
	for range waiters {
		calls = append(calls, waitStart(t.Context(), c, "job"))
	}
	waitForWaiters(t, c, "job", waiters)
	waitForView(t, owner, "job", func(info redlock.LockInfo) bool { return info.Waiters == 1 })

	// The count includes the scripts' inner calls, and the holder's heartbeat.
	commands := func() int { return waitStat(t, r.Masters[0], "stats", "total_commands_processed") }
	began, before := time.Now(), commands()
	time.Sleep(2 * time.Second)
	rate := float64(commands()-before) / time.Since(began).Seconds()
	t.Logf("%.0f commands a second", rate)
	require.Less(t, rate, 200.0)
	require.Len(t, waitChannels(t, r.Masters[0]), 1)

	for _, call := range calls {
		go func() {
			if <-call.done; call.err == nil {
				_ = call.lease.Unlock(t.Context()) // a failure leaves the rest waiting
			}
		}()
	}
	waitUnlock(t, holder)
	tokens := map[int64]bool{}
	for _, call := range calls {
		tokens[call.won(t).Token()] = true
	}
	require.Len(t, tokens, waiters)
}

// waitCancelWave waits for names that another library holds, and gives up. It
// returns a pointer that is nil once nothing refers to those waits.
func waitCancelWave(t *testing.T, c *redlock.Client, admin *redis.Client, names []string) weak.Pointer[[64]byte] {
	t.Helper()
	_, err := admin.Pipelined(t.Context(), func(pipe redis.Pipeliner) error {
		for _, name := range names {
			pipe.Set(t.Context(), name, "another library", waitLongTTL)
		}
		return nil
	})
	require.NoError(t, err)

	type key struct{}
	value := new([64]byte)
	ctx, cancel := context.WithCancel(context.WithValue(t.Context(), key{}, value))
	defer cancel()
	var calls []*waitCall
	for _, name := range names {
		calls = append(calls, waitStart(ctx, c, name))
	}
	waitUntil(t, "every name has a ticket", func() bool {
		records, err := admin.HMGet(t.Context(), ledger.Layout{}.Ledger(0), names...).Result()
		return err == nil && !slices.Contains(records, nil)
	})
	cancel()
	for _, call := range calls {
		<-call.done
		require.ErrorIs(t, call.err, context.Canceled)
	}
	return weak.Make(value)
}

func TestWaitsThatAreCancelledLeaveNothingBehind(t *testing.T) {
	t.Parallel()
	r := waitNewRig(t, 1, 3*time.Second)
	c, node := r.Client(), r.Masters[0]
	var waves []weak.Pointer[[64]byte]
	for wave := range 40 {
		waves = append(waves, waitCancelWave(t, c, node.Admin(), waitNames(fmt.Sprint("cancelled:", wave, ":"), 250)))
	}
	require.Len(t, waitChannels(t, node), 1, "one subscription serves all names")
	waitUntil(t, "the ledger has forgotten the waits", func() bool {
		time.Sleep(100 * time.Millisecond) // each look reads the whole ledger
		fields, err := node.Admin().HKeys(t.Context(), ledger.Layout{}.Ledger(0)).Result()
		return err == nil && !slices.ContainsFunc(fields, func(field string) bool { return strings.Contains(field, "cancelled:") })
	})
	waitUntil(t, "the client has forgotten the waits", func() bool {
		runtime.GC()
		return !slices.ContainsFunc(waves, func(wave weak.Pointer[[64]byte]) bool { return wave.Value() != nil })
	})

	require.NoError(t, node.Restart(testbed.Empty))
	waitRequireWakeUps(t, r, r.Client(), c)
	require.NoError(t, c.Close())
	waitUntil(t, "the subscription is gone", func() bool { return len(waitChannels(t, node)) == 0 })
}
