package redlock_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

func TestWaitersAreServedInOrderAcrossClients(t *testing.T) {
	t.Parallel()
	r := waitNewRig(t, 3, waitLongTTL)
	holder := waitHold(t, r.Client(), "job")
	var calls []*waitCall
	for i := range 5 {
		calls = append(calls, waitQueue(t, r.Client(), "job", i+1))
	}
	waitUnlock(t, holder)
	waitInOrder(t, calls...)
}

func TestWaitersAreServedInOrderInsideAClient(t *testing.T) {
	t.Parallel()
	c := waitNewRig(t, 3, waitLongTTL).Client()
	holder := waitHold(t, c, "job")
	var calls []*waitCall
	for i := range 20 {
		calls = append(calls, waitStart(t.Context(), c, "job"))
		waitForWaiters(t, c, "job", i+1)
	}
	calls[7].cancel()
	<-calls[7].done
	require.ErrorIs(t, calls[7].err, context.Canceled)
	require.ErrorIs(t, calls[7].err, redlock.ErrHeld)
	waitUnlock(t, holder)
	waitInOrder(t, append(calls[:7], calls[8:]...)...)
}

func TestWaiterInALocalLineKeepsItsPlaceAmongOtherClients(t *testing.T) {
	t.Parallel()
	r := waitNewRig(t, 3, waitLongTTL)
	a, b := r.Client(), r.Client()
	holder := waitHold(t, r.Client(), "job")
	// Labels that differ rule out a hand-over, which may overtake.
	calls := []*waitCall{
		waitQueue(t, a, "job", 1, redlock.Label("1")),
		waitQueue(t, a, "job", 2, redlock.Label("2")),
		waitQueue(t, b, "job", 2, redlock.Label("3")),
		waitQueue(t, a, "job", 4, redlock.Label("4")),
		waitQueue(t, b, "job", 3, redlock.Label("5")),
	}
	waitUnlock(t, holder)
	waitInOrder(t, calls...)
}

func TestWaiterKeepsItsPlaceLongAfterItsTicketsDeadline(t *testing.T) {
	t.Parallel()
	r := waitNewRig(t, 3, waitLongTTL)
	// A ticket lasts a second. The holder expires after five, which wakes no one.
	waitHold(t, r.Client(), "job", redlock.TTL(5*time.Second), redlock.ManualRenewal())
	var calls []*waitCall
	for i := range 3 {
		calls = append(calls, waitQueue(t, r.Client(), "job", i+1))
	}
	waitInOrder(t, calls...)
}

func TestWaitersThatDiedExpireTogether(t *testing.T) {
	t.Parallel()
	const dead = 8
	r := waitNewRig(t, 1, waitLongTTL)
	c := r.Client()
	holder := waitHold(t, r.Client(), "job")
	var links []*testbed.Proxy
	for range dead {
		doomed, own := r.Proxied()
		waitStart(t.Context(), doomed, "job")
		links = append(links, own...)
	}
	waitForWaiters(t, c, "job", dead)
	live := waitQueue(t, c, "job", dead+1)

	waitEach(links, (*testbed.Proxy).Cut)
	defer waitEach(links, (*testbed.Proxy).Heal)
	died := r.Masters[0].Admin().Time(t.Context()).Val()
	waitUnlock(t, holder)
	require.Less(t, time.UnixMicro(live.won(t).Token()).Sub(died), dead*time.Second/2, "a second for each dead waiter")
}

func TestWaiterThatCannotWinBlocksNobodyAndKeepsItsTime(t *testing.T) {
	t.Parallel()
	r := waitNewRig(t, 3, waitLongTTL)
	watcher := r.Client()
	holder := waitHold(t, watcher, "job")
	stranded, strandedLinks := r.Proxied()
	first := waitQueue(t, stranded, "job", 1)
	waitEach(strandedLinks[1:], (*testbed.Proxy).Cut)

	// The rival needs the one master that the stranded waiter still reaches.
	rival, rivalLinks := r.Proxied()
	rivalLinks[2].Cut()
	second := waitStart(t.Context(), rival, "job")
	waitUnlock(t, holder)
	overtaker := second.won(t)
	rivalLinks[2].Heal()
	waitUntil(t, "the rival's vote is everywhere", func() bool {
		require.NoError(t, overtaker.Extend(t.Context()))
		return r.Masters[2].Admin().Exists(t.Context(), "job").Val() == 1
	})

	waitForWaiters(t, watcher, "job", 0)
	third := waitQueue(t, r.Client(), "job", 1)
	waitEach(strandedLinks, (*testbed.Proxy).Heal)
	waitForWaiters(t, watcher, "job", 2)
	waitUnlock(t, overtaker)
	waitInOrder(t, first, third)
}

func TestWaitersAreNotOvertakenByTryLock(t *testing.T) {
	t.Parallel()
	r := waitNewRig(t, 3, waitLongTTL)
	c := r.Client()
	holder := waitHold(t, c, "job")
	slow, links := r.Proxied()
	waiter := waitQueue(t, slow, "job", 1)
	waitEach(links, func(link *testbed.Proxy) { link.Delay(100 * time.Millisecond) })
	waitUnlock(t, holder)
	waitRefused(t, c, "job")
	waiter.won(t)
}

func TestWaitersBeyondMaxWaitersAreRefused(t *testing.T) {
	t.Parallel()
	r := waitNewRig(t, 3, waitLongTTL)
	c := r.Client()
	for name, owner := range map[string]*redlock.Client{"held here": c, "held elsewhere": r.Client()} {
		holder := waitHold(t, owner, name)
		_, err := c.Lock(rig.Context(t), name, redlock.MaxWaiters(0))
		require.ErrorIs(t, err, redlock.ErrHeld)
		require.NotErrorIs(t, err, context.DeadlineExceeded)
		waitForWaiters(t, c, name, 0)

		two := redlock.MaxWaiters(2)
		first, second := waitQueue(t, c, name, 1, two), waitQueue(t, c, name, 2, two)
		_, err = c.Lock(rig.Context(t), name, two)
		require.ErrorIs(t, err, redlock.ErrHeld)
		require.ErrorContains(t, err, "MaxWaiters")

		second.cancel()
		<-second.done
		third := waitQueue(t, c, name, 2, two)
		waitUnlock(t, holder)
		waitInOrder(t, first, third)
	}
}
