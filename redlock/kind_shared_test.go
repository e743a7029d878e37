package redlock_test

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

func TestSharedReadersHaveTheirOwnDeadlines(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3, longTTL)
	a, b, writer := r.Client(patient), r.Client(patient), r.Client(patient)
	long := lockEverywhere(t, a, "doc", redlock.Shared(), redlock.ManualRenewal())
	short := lockEverywhere(t, b, "doc", redlock.Shared(), redlock.ManualRenewal(), redlock.TTL(time.Second))
	require.Greater(t, r.Masters[0].Admin().PTTL(t.Context(), "doc").Val(), time.Second, "the plain key stands for the last reader")
	require.NoError(t, long.Extend(t.Context()))

	require.Equal(t, long.Token(), untilHolders(t, writer, "doc", 1)[0].Token)
	require.ErrorIs(t, short.Err(), redlock.ErrLost)
	requireHeld(t, writer, "doc")

	mustUnlock(t, long)
	untilHolders(t, writer, "doc", 0)
	require.Zero(t, r.Masters[0].Admin().Exists(t.Context(), "doc").Val())
	require.Greater(t, lockEverywhere(t, writer, "doc").Token(), short.Token())
}

func TestKindsExcludeEachOtherAndFreeOnlyTheirOwn(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3, longTTL)
	a, b := r.Client(patient), r.Client(patient)
	kinds := map[string][]redlock.LockOption{"mutex": nil, "reader": {redlock.Shared()}, "permit": {redlock.Permits(3)}}
	for held, heldAs := range kinds {
		for other, otherAs := range kinds {
			if held == other {
				continue
			}
			name := held + " against " + other
			stale := lockEverywhere(t, b, name, append(otherAs, redlock.ManualRenewal())...)
			mustUnlock(t, stale)
			lease := lockEverywhere(t, a, name, heldAs...)
			require.Greater(t, lease.Token(), stale.Token())
			for range 2 { // the first refusal is followed by a release
				requireHeld(t, b, name, otherAs...)
			}
			require.Equal(t, lease.Token(), untilHolders(t, b, name, 1)[0].Token)
		}
	}
}

func TestSemaphoreIsResizedWhileItIsBusy(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3, longTTL)
	old, next := r.Client(patient), r.Client(patient)
	two, four := redlock.Permits(2), redlock.Permits(4)
	first := lockEverywhere(t, old, "pool", two)
	lockEverywhere(t, old, "pool", two)
	standby := queueLock(t, old, "pool", 1, two)

	third, fourth := lockEverywhere(t, next, "pool", four), lockEverywhere(t, next, "pool", four)
	requireHeld(t, next, "pool", four)
	untilHolders(t, next, "pool", 4)

	mustUnlock(t, third, fourth)
	untilHolders(t, next, "pool", 2)
	requireHeld(t, next, "pool", two)
	require.False(t, standby.returned(), "it took a seat beyond its size")
	mustUnlock(t, first)
	standby.won(t)
}

func TestPermitOfAKilledHolderReturnsWhileOthersRenew(t *testing.T) {
	t.Parallel()
	const ttl = 3 * time.Second
	r := rig.New(t, 3, ttl)
	doomed, links := r.Proxied(patient)
	c, two := r.Client(patient), redlock.Permits(2)
	dead, alive := lockEverywhere(t, doomed, "pool", two), lockEverywhere(t, c, "pool", two)
	eachLink(links, (*testbed.Proxy).Cut)
	defer eachLink(links, (*testbed.Proxy).Heal)
	for _, holder := range untilHolders(t, c, "pool", 2) {
		require.LessOrEqual(t, holder.Left, ttl)
	}

	next := lockEverywhere(t, r.Client(patient), "pool", two)
	require.ErrorIs(t, dead.Err(), redlock.ErrLost)
	require.Greater(t, next.Token(), dead.Token())
	require.NoError(t, alive.Err())
	requireHeld(t, c, "pool", two)
}

// With a count per master in place of slots, each master here would see two of the
// three holders, and grant them all.
func TestPermitsAreNotExceededAcrossDifferentMajorities(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3, longTTL)
	for unreachable := range 3 {
		links := bedtest.Proxies(t, r.Masters)
		c := r.Through(links, patient)
		links[unreachable].Cut()
		defer links[unreachable].Heal()
		if _, err := c.TryLock(rig.Context(t), "pool", redlock.Permits(2)); unreachable < 2 {
			require.NoError(t, err)
		} else {
			require.ErrorIs(t, err, redlock.ErrHeld)
		}
	}
}

// tryAtOnce makes simultaneous tries, spread over the clients, and counts the winners.
func tryAtOnce(t *testing.T, clients []*redlock.Client, name string, tries int, opts ...redlock.LockOption) int {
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

func TestPermitsAreAllWonBySimultaneousTries(t *testing.T) {
	t.Parallel()
	clients := patientClients(rig.New(t, 3, longTTL), 4)
	for _, name := range numberedNames("round", 5) {
		require.Equal(t, 1, tryAtOnce(t, clients, name, 8), "a mutex")
		for _, n := range []int{1, 2, 7} {
			pool := name + string(rune('a'+n))
			require.Equal(t, n, tryAtOnce(t, clients, pool, n, redlock.Permits(n)))
			require.Equal(t, n, tryAtOnce(t, clients, pool+"+1", n+1, redlock.Permits(n)))
		}
	}
}

func TestPermitsAtTheLimitLeaveExactlyOneTryOut(t *testing.T) {
	t.Parallel()
	const n = redlock.MaxPermits
	clients := patientClients(rig.New(t, 3, longTTL), 2)
	require.Equal(t, n, tryAtOnce(t, clients, "pool", n+1, redlock.Permits(n)))
	info, err := clients[0].Inspect(t.Context(), "pool")
	require.NoError(t, err)
	require.Len(t, info.Holders, n)
}

func TestPermitsThatAreAllTakenAreSeenToBeInAFewRounds(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3, longTTL)
	two := redlock.Permits(2)
	// Each holder misses a different master, so each slot looks free on one.
	for missed := range 2 {
		links := bedtest.Proxies(t, r.Masters)
		c := r.Through(links, patient)
		links[missed].Cut()
		defer links[missed].Heal()
		startLock(t.Context(), c, "pool", two).won(t)
	}
	scripts := func() int { return infoNumber(t, r.Masters[2], "commandstats", "cmdstat_time") }
	sweeps := func() int { return infoNumber(t, r.Masters[2], "commandstats", "cmdstat_hscan") }
	c, links := linked(t, r, redlock.WithRoundTimeout(3*time.Second))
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
