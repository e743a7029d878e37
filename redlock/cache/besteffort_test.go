package cache_test

import (
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
	"github.com/quorate/quorate/redlock/cache"
)

func TestWorksAtOnceOnANewOrFlushedServer(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) string{
		"miniredis": func(t *testing.T) string { return miniredis.RunT(t).Addr() },
		"Redis":     func(t *testing.T) string { return bedtest.Master(t).Addr() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b, addr := &bed{t: t, ctx: rig.Context(t)}, start(t)
			rdb := b.connect(addr)
			c := b.cacheOn(rig.Dial(t, []string{addr}, time.Hour), rdb)
			for _, value := range []string{"new", "flushed"} {
				b.requireGet(c, key, returning("old"), "old")
				require.NoError(t, c.Invalidate(b.ctx, key))
				b.requireGet(c, key, returning(value), value)
				b.requireGet(c, key, mustNotLoad, value)
				require.NoError(t, rdb.FlushAll(b.ctx).Err())
			}
		})
	}
}

func TestStrictLockWaitsForAQuarantine(t *testing.T) {
	b := newBed(t, 1)
	c := b.cache(cache.StrictLock(), cache.WithQuorumWait(time.Second))
	b.requireGet(c, "before", returning("v"), "v")
	require.NoError(t, testbed.Flush(b.ctx, b.Masters[0]))
	_, err := c.Get(b.ctx, key, mustNotLoad)
	require.ErrorIs(t, err, redlock.ErrNoQuorum)
	require.Equal(t, redlock.CauseQuarantine, redlock.CauseOf(err))
}

func TestLongTTLOfTheClientIsNotTheLoadLocks(t *testing.T) {
	b := newBed(t, 1)
	locks := b.Client(redlock.WithBestEffort(), redlock.WithTTL(30*time.Minute))
	finish := b.stall(b.ctx, b.cacheOn(locks, b.rdb), "v")
	left := b.Masters[0].Admin().PTTL(b.ctx, cache.LockName(key)).Val()
	require.Positive(t, left)
	require.LessOrEqual(t, left, redlock.DefaultMaxTTL)
	b.requireResult(finish, "v")
}

// claimedToken returns the token in the key's claim.
func (b *bed) claimedToken() int64 {
	b.t.Helper()
	found := regexp.MustCompile(`^qc1:c:(\d+):`).FindStringSubmatch(b.rdb.Get(b.ctx, key).Val())
	require.NotNil(b.t, found, "the key has no claim")
	token, err := strconv.ParseInt(found[1], 10, 64)
	require.NoError(b.t, err)
	return token
}

// The master forgets the first holder, and with its clock set back gives the second a lower token.
func TestTwoHoldersStoreNothingStale(t *testing.T) {
	t.Parallel()
	for tokens, step := range map[string]time.Duration{"rise": 0, "fall": -time.Hour} {
		for _, first := range []string{"old", "new"} {
			t.Run("tokens "+tokens+" and the "+first+" load ends first", func(t *testing.T) {
				t.Parallel()
				store := bedtest.Master(t)
				b := &bed{rig.Fresh(t, 1, time.Minute, testbed.WithSteppableClock()), t, rig.Context(t), store, store.Admin()}
				finishOld := b.stall(b.ctx, b.cache(), "old")
				oldToken := b.claimedToken()
				require.NoError(t, b.Masters[0].StepClock(step))
				require.NoError(t, testbed.Flush(b.ctx, b.Masters[0]))

				c := b.cache()
				require.NoError(t, c.Invalidate(b.ctx, key))
				finishNew := b.stall(b.ctx, c, "new")
				require.Equal(t, step < 0, b.claimedToken() < oldToken)
				if first == "old" {
					b.requireResult(finishOld, "old")
					b.requireResult(finishNew, "new")
				} else {
					b.requireResult(finishNew, "new")
					b.requireResult(finishOld, "old")
				}
				b.requireGet(c, key, mustNotLoad, "new")
			})
		}
	}
}

// Without a lock every token is 0, so only the server's time tells two claims apart.
func TestEqualTokensStoreNothingStale(t *testing.T) {
	b := newBed(t, 1)
	require.NoError(t, b.Masters[0].Admin().ConfigSet(b.ctx, "maxmemory", "1").Err())
	c := b.cache()
	finishOld := b.stall(b.ctx, b.cache(), "old")
	require.Zero(t, b.claimedToken())
	require.NoError(t, c.Invalidate(b.ctx, key))
	finishNew := b.stall(b.ctx, c, "new")
	require.Zero(t, b.claimedToken())
	b.requireResult(finishOld, "old")
	b.requireResult(finishNew, "new")
	b.requireGet(c, key, mustNotLoad, "new")
}

func TestFlushOfLockAndClaimStoresNothingStale(t *testing.T) {
	b := newBed(t, 1)
	rdb := b.Masters[0].Admin()
	finishOld := b.stall(b.ctx, b.cacheOn(b.Client(), rdb), "old")
	require.NoError(t, rdb.FlushAll(b.ctx).Err())
	c := b.cacheOn(b.Client(), rdb)
	b.requireGet(c, key, returning("new"), "new")
	b.requireResult(finishOld, "old")
	b.requireGet(c, key, mustNotLoad, "new")
}
