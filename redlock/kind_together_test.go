package redlock_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

func TestTogetherInOppositeOrdersDoesNotDeadlock(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3, longTTL)
	ctx := rig.Context(t)
	var inside, token atomic.Int64
	var group sync.WaitGroup
	for _, names := range [][]string{{"a", "b"}, {"b", "a"}, {"c", "b"}, {"b"}} {
		c := r.Client(patient)
		group.Go(func() {
			for range 15 {
				assert.NoError(t, c.Do(ctx, names[0], func(ctx context.Context) error {
					lease, _ := redlock.FromContext(ctx)
					assert.EqualValues(t, 1, inside.Add(1), "two holders of b")
					assert.Less(t, token.Swap(lease.Token()), lease.Token())
					defer inside.Add(-1)
					return lease.Extend(ctx)
				}, redlock.Together(names[1:]...)))
			}
		})
	}
	group.Wait()
}

func TestTogetherTakesAllOrNothing(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3, longTTL)
	c, other := r.Client(patient), r.Client(patient)
	lockEverywhere(t, other, "b")
	requireHeld(t, c, "a", redlock.Together("b", "c"))
	call := queueLock(t, c, "b", 1, redlock.Together("a", "c"))
	call.cancel()
	<-call.done
	require.ErrorIs(t, call.err, context.Canceled)
	for _, name := range []string{"a", "c"} {
		untilWaiters(t, other, name, 0)
		_, err := other.TryLock(t.Context(), name)
		require.NoError(t, err)
	}
}

func TestTogetherCancelledOnTheWireLeavesNoName(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3, longTTL)
	c, links := r.Proxied(patient)
	other := r.Client(patient)
	mustUnlock(t, lockEverywhere(t, c, "warm-up"))
	var traps []*testbed.Trap
	for _, link := range links {
		traps = append(traps, link.HoldReplyTo("second name"))
	}
	call := startLock(t.Context(), c, "first name", redlock.Together("second name"))
	untilHolders(t, other, "second name", 1)
	call.cancel()
	<-call.done
	require.ErrorIs(t, call.err, context.Canceled)
	for _, trap := range traps {
		trap.Release()
	}
	untilHolders(t, other, "first name", 0)
	untilHolders(t, other, "second name", 0)
}

func TestTogetherHoldsTheMostNames(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3, longTTL)
	clients := patientClients(r, 2)
	c, other := clients[0], clients[1]
	names := numberedNames("item:", redlock.MaxTogether)
	holder := lockEverywhere(t, other, names[200])
	call := queueLock(t, c, names[200], 1, redlock.Together(names...))
	mustUnlock(t, holder)
	lease := call.won(t)
	require.NoError(t, lease.Extend(t.Context()))

	listed, err := other.Names(t.Context())
	require.NoError(t, err)
	require.ElementsMatch(t, names, listed)
	for _, name := range []string{names[0], names[99], names[255]} {
		requireHeld(t, other, name)
	}
	mustUnlock(t, lease)
	pollUntil(t, "every plain key is gone", func() bool { return r.Masters[0].Admin().Exists(t.Context(), names...).Val() == 0 })
}

func TestTogetherChecksAndRaisesEveryNamesMark(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, longTTL)
	c, admin, ledger := r.Client(patient), r.Masters[0].Admin(), ledger.Layout{}.Ledger(0)
	// Put the mark of m an hour ahead, as a client with a fast clock would.
	first := lockEverywhere(t, c, "m")
	mustUnlock(t, first)
	ahead := first.Token() + time.Hour.Microseconds()
	for field := range admin.HGetAll(t.Context(), ledger).Val() {
		if mark, _ := admin.HGet(t.Context(), ledger, field).Int64(); mark == first.Token() {
			require.NoError(t, admin.HSet(t.Context(), ledger, field, ahead).Err())
		}
	}

	all := lockEverywhere(t, c, "a", redlock.Together("m", "z"))
	require.Greater(t, all.Token(), ahead)
	mustUnlock(t, all)
	for _, name := range []string{"a", "m", "z"} {
		require.Greater(t, lockEverywhere(t, c, name).Token(), all.Token(), name)
	}
}

func TestTogetherWaiterDoesNotBlockNestedLocks(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3, longTTL)
	c := r.Client(patient)
	for _, waiter := range []*redlock.Client{r.Client(patient), c} {
		outer := lockEverywhere(t, c, "a")
		both := queueLock(t, waiter, "a", 1, redlock.Together("b"))
		inner := startLock(outer.Context(), c, "b").won(t)
		mustUnlock(t, inner, outer)
		mustUnlock(t, both.won(t))
	}
}

func TestTogetherReadersShareAndKeepWritersOut(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3, longTTL)
	c, writer := r.Client(patient), r.Client(patient)
	ab := lockEverywhere(t, c, "a", redlock.Together("b"), redlock.Shared())
	lockEverywhere(t, c, "b", redlock.Together("c"), redlock.Shared())
	mustUnlock(t, ab)
	lockEverywhere(t, writer, "a")
	requireHeld(t, writer, "b")
	requireHeld(t, writer, "c")
}

func TestReentrantNeedsNoMasterAndFreesOnTheLastUnlock(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3, longTTL)
	c, links := r.Proxied(patient)
	rival := r.Client(patient)
	outer := lockEverywhere(t, c, "job")
	between := startLock(outer.Context(), c, "other").won(t)

	eachLink(links, (*testbed.Proxy).HoldRequests)
	inner := startLock(between.Context(), c, "job", redlock.Reentrant()).won(t)
	require.Equal(t, outer.Token(), inner.Token())
	eachLink(links, (*testbed.Proxy).Release)

	requireHeld(t, c, "job", redlock.Reentrant()) // the owner is the context, not the client
	mustUnlock(t, outer, outer)
	requireHeld(t, rival, "job")
	require.NoError(t, inner.Extend(t.Context()))
	mustUnlock(t, inner)
	lockEverywhere(t, rival, "job")
}

func TestReentrantLeasesAreLostTogether(t *testing.T) {
	t.Parallel()
	c := rig.New(t, 3, longTTL).Client(patient)
	outer := lockEverywhere(t, c, "job")
	inner := startLock(outer.Context(), c, "job", redlock.Reentrant()).won(t)
	rig.Revoke(t, c, "job")
	require.ErrorIs(t, outer.Extend(t.Context()), redlock.ErrLost)
	require.ErrorIs(t, context.Cause(inner.Context()), redlock.ErrLost)
	_, err := c.TryLock(context.WithoutCancel(outer.Context()), "job", redlock.Reentrant())
	require.ErrorIs(t, err, redlock.ErrHeld, "a lost lease cannot be entered")
}

func TestReentryThatCouldNotEndWellFailsAtOnce(t *testing.T) {
	t.Parallel()
	type opts = []redlock.LockOption
	c := rig.New(t, 1, longTTL).Client(patient)
	again, read := redlock.Reentrant(), redlock.Shared()
	for name, tc := range map[string]struct {
		outer, inner opts
		says         string
	}{
		"without the option":   {nil, nil, "Reentrant()"},
		"a reader writes":      {opts{read}, nil, "read lock cannot become a write lock"},
		"a reader re-enters":   {opts{read}, opts{again}, "read lock cannot become a write lock"},
		"more names":           {nil, opts{again, redlock.Together("more")}, "only some"},
		"a permit as a mutex":  {opts{redlock.Permits(2)}, opts{again}, "another kind"},
		"a permit as a reader": {opts{redlock.Permits(2)}, opts{again, read}, "another kind"},
	} {
		outer := lockEverywhere(t, c, name, tc.outer...)
		_, err := c.Lock(outer.Context(), name, append(tc.inner, redlock.WaitAtMost(time.Second))...)
		require.ErrorIs(t, err, redlock.ErrConfig, name)
		require.ErrorContains(t, err, tc.says, name)
		require.NoError(t, outer.Err())
	}
}
