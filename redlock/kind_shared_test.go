package redlock_test

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

func kindHolders(t *testing.T, c *redlock.Client, name string, n int) []redlock.Holder {
	t.Helper()
	return waitForView(t, c, name, func(info redlock.LockInfo) bool {
		return len(info.Holders) == n && info.Masters[0].Votes == n
	}).Holders
}

func TestSharedReadersHaveTheirOwnDeadlines(t *testing.T) {
	t.Parallel()
	r := waitNewRig(t, 3, waitLongTTL)
	a, b, writer := r.Client(), r.Client(), r.Client()
	long := waitHold(t, a, "doc", redlock.Shared(), redlock.ManualRenewal())
	short := waitHold(t, b, "doc", redlock.Shared(), redlock.ManualRenewal(), redlock.TTL(time.Second))
	require.Greater(t, r.Masters[0].Admin().PTTL(t.Context(), "doc").Val(), time.Second, "the plain key stands for the last reader")
	require.NoError(t, long.Extend(t.Context()))

	require.Equal(t, long.Token(), kindHolders(t, writer, "doc", 1)[0].Token)
	require.ErrorIs(t, short.Err(), redlock.ErrLost)
	waitRefused(t, writer, "doc")

	waitUnlock(t, long)
	kindHolders(t, writer, "doc", 0)
	require.Zero(t, r.Masters[0].Admin().Exists(t.Context(), "doc").Val())
	require.Greater(t, waitHold(t, writer, "doc").Token(), short.Token())
}

func TestSharedWriterIsNotStarved(t *testing.T) {
	t.Parallel()
	r := waitNewRig(t, 3, waitLongTTL)
	a, b := r.Client(), r.Client()
	read := waitHold(t, a, "doc", redlock.Shared())
	writer := waitQueue(t, b, "doc", 1)

	again, err := a.TryLock(read.Context(), "doc", redlock.Shared(), redlock.Reentrant())
	require.NoError(t, err, "a reader re-enters ahead of the writer")
	waitRefused(t, a, "doc", redlock.Shared())
	waitRefused(t, b, "doc", redlock.Shared())
	readers := []*waitCall{
		waitQueue(t, a, "doc", 2, redlock.Shared()),
		waitQueue(t, a, "doc", 3, redlock.Shared()),
		waitQueue(t, b, "doc", 3, redlock.Shared()),
	}

	waitUnlock(t, read, again)
	write := writer.won(t)
	waitUnlock(t, write)
	for _, reader := range readers { // none unlocks, so all are inside at once
		require.Greater(t, reader.won(t).Token(), write.Token())
	}
}

func TestKindsExcludeEachOtherAndFreeOnlyTheirOwn(t *testing.T) {
	t.Parallel()
	r := waitNewRig(t, 3, waitLongTTL)
	a, b := r.Client(), r.Client()
	kinds := map[string][]redlock.LockOption{"mutex": nil, "reader": {redlock.Shared()}, "permit": {redlock.Permits(3)}}
	for held, heldAs := range kinds {
		for other, otherAs := range kinds {
			if held == other {
				continue
			}
			name := held + " against " + other
			stale := waitHold(t, b, name, append(otherAs, redlock.ManualRenewal())...)
			waitUnlock(t, stale)
			lease := waitHold(t, a, name, heldAs...)
			require.Greater(t, lease.Token(), stale.Token())
			for range 2 { // the first refusal is followed by a release
				waitRefused(t, b, name, otherAs...)
			}
			require.Equal(t, lease.Token(), kindHolders(t, b, name, 1)[0].Token)
		}
	}
}

func TestPermitsWithDifferentLimitsAreAnError(t *testing.T) {
	t.Parallel()
	r := waitNewRig(t, 3, waitLongTTL)
	a, b := r.Client(), r.Client()
	lease := waitHold(t, a, "pool", redlock.Permits(3))
	for _, c := range []*redlock.Client{a, b} {
		_, err := c.Lock(rig.Context(t), "pool", redlock.Permits(5))
		require.ErrorIs(t, err, redlock.ErrConfig)
		require.ErrorContains(t, err, "5 permits")
		require.ErrorContains(t, err, "with 3")
	}
	waitUnlock(t, lease)
	kindHolders(t, b, "pool", 0)
	waitHold(t, b, "pool", redlock.Permits(5))
}

func TestPermitOfAKilledHolderReturnsWhileOthersRenew(t *testing.T) {
	t.Parallel()
	const ttl = 3 * time.Second
	r := waitNewRig(t, 3, ttl)
	doomed, links := r.Proxied()
	c, two := r.Client(), redlock.Permits(2)
	dead, alive := waitHold(t, doomed, "pool", two), waitHold(t, c, "pool", two)
	waitEach(links, (*testbed.Proxy).Cut)
	defer waitEach(links, (*testbed.Proxy).Heal)
	for _, holder := range kindHolders(t, c, "pool", 2) {
		require.LessOrEqual(t, holder.Left, ttl)
	}

	next := waitHold(t, r.Client(), "pool", two)
	require.ErrorIs(t, dead.Err(), redlock.ErrLost)
	require.Greater(t, next.Token(), dead.Token())
	require.NoError(t, alive.Err())
	waitRefused(t, c, "pool", two)
}

// With a count per master in place of slots, each master here would see two of the
// three holders, and grant them all.
func TestPermitsAreNotExceededAcrossDifferentMajorities(t *testing.T) {
	t.Parallel()
	r := waitNewRig(t, 3, waitLongTTL)
	for unreachable := range 3 {
		c, links := r.Proxied()
		links[unreachable].Cut()
		defer links[unreachable].Heal()
		if _, err := c.TryLock(rig.Context(t), "pool", redlock.Permits(2)); unreachable < 2 {
			require.NoError(t, err)
		} else {
			require.ErrorIs(t, err, redlock.ErrHeld)
		}
	}
}

func TestPermitsServeWaitersInOrder(t *testing.T) {
	t.Parallel()
	r := waitNewRig(t, 3, waitLongTTL)
	c, two := r.Client(), redlock.Permits(2)
	waitHold(t, c, "pool", two)
	holder := waitHold(t, c, "pool", two)
	var calls []*waitCall
	for i := range 3 {
		calls = append(calls, waitQueue(t, r.Client(), "pool", i+1, two))
	}
	waitUnlock(t, holder)
	waitInOrder(t, calls...)
}

// kindRush makes simultaneous tries, spread over the clients, and counts the winners.
func kindRush(t *testing.T, clients []*redlock.Client, name string, tries int, opts ...redlock.LockOption) int {
	t.Helper()
	ctx, start, won := rig.Context(t), make(chan struct{}), make(chan struct{}, tries)
	var group sync.WaitGroup
	for i := range tries {
		group.Go(func() {
			<-start
			if _, err := clients[i%len(clients)].TryLock(ctx, name, opts...); err == nil {
				won <- struct{}{}
			} else {
				assert.ErrorIs(t, err, redlock.ErrHeld)
			}
		})
	}
	close(start)
	group.Wait()
	return len(won)
}

func kindClients(r waitRig, n int) (clients []*redlock.Client) {
	for range n {
		clients = append(clients, r.Client())
	}
	return clients
}

func TestPermitsAreAllWonBySimultaneousTries(t *testing.T) {
	t.Parallel()
	clients := kindClients(waitNewRig(t, 3, waitLongTTL), 4)
	for _, name := range waitNames("round", 5) {
		require.Equal(t, 1, kindRush(t, clients, name, 8), "a mutex")
		for _, n := range []int{1, 2, 7} {
			pool := name + string(rune('a'+n))
			require.Equal(t, n, kindRush(t, clients, pool, n, redlock.Permits(n)))
			require.Equal(t, n, kindRush(t, clients, pool+"+1", n+1, redlock.Permits(n)))
		}
	}
}

func TestPermitsAtTheLimitLeaveExactlyOneTryOut(t *testing.T) {
	t.Parallel()
	const n = redlock.MaxPermits
	clients := kindClients(waitNewRig(t, 3, waitLongTTL), 2)
	require.Equal(t, n, kindRush(t, clients, "pool", n+1, redlock.Permits(n)))
	info, err := clients[0].Inspect(t.Context(), "pool")
	require.NoError(t, err)
	require.Len(t, info.Holders, n)
}

func TestPermitsThatAreAllTakenAreSeenToBeInAFewRounds(t *testing.T) {
	t.Parallel()
	r := waitNewRig(t, 3, waitLongTTL)
	two := redlock.Permits(2)
	// Each holder misses a different master, so each slot looks free on one.
	for missed := range 2 {
		c, links := r.Proxied()
		links[missed].Cut()
		defer links[missed].Heal()
		waitStart(t.Context(), c, "pool", two).won(t)
	}
	scripts := func() int { return waitStat(t, r.Masters[2], "commandstats", "cmdstat_time") }
	sweeps := func() int { return waitStat(t, r.Masters[2], "commandstats", "cmdstat_hscan") }
	c, links := linked(t, r.Rig, redlock.WithRoundTimeout(3*time.Second))
	for range 20 {
		before := scripts() - sweeps()
		try := inBackground(func() error { return tryErr(t, c, "pool", two) })
		// The two masters with a free slot take turns to answer too late for the round.
		for slow := 0; len(try) == 0; slow = 1 - slow {
			links[slow].Delay(3 * time.Millisecond)
			links[1-slow].Delay(0)
			time.Sleep(10 * time.Millisecond)
		}
		require.ErrorIs(t, <-try, redlock.ErrHeld)
		require.Less(t, scripts()-sweeps()-before, 30, "the try went from slot to slot until its time was up")
	}
}
