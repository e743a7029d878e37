package cache_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/redlock"
	"github.com/quorate/quorate/redlock/cache"
)

func TestThousandReadersCauseOneLoadPerExpiry(t *testing.T) {
	const clients, each = 5, 200
	b := newBed(t, 3)
	var caches []*cache.Cache
	for range clients {
		caches = append(caches, b.cacheOn(b.Client(), b.connect(b.store.Addr()), cache.WithQuorumWait(time.Minute)))
	}
	var loads atomic.Int64
	for round := int64(1); round <= 2; round++ {
		allMissed := make(chan struct{})
		load := func(context.Context) ([]byte, error) {
			<-allMissed
			return fmt.Append(nil, loads.Add(1)), nil
		}
		var results []func() (string, error)
		for i := range clients * each {
			results = append(results, start(b.ctx, caches[i%clients], load))
		}
		for _, c := range caches {
			b.await(func() bool { return c.Misses() == round*each })
		}
		close(allMissed)
		for _, result := range results {
			b.requireResult(result, fmt.Sprint(round))
		}
		require.Equal(t, round, loads.Load())
		require.NoError(t, b.rdb.PExpireAt(b.ctx, key, time.Unix(1, 0)).Err())
	}
}

func TestHitIsOneGetAndNeedsNoMasters(t *testing.T) {
	b := newBed(t, 1)
	locks := b.Client()
	c := b.cacheOn(locks, b.rdb)
	b.requireGet(c, key, returning("v"), "v")
	require.NoError(t, locks.Close())

	require.NoError(t, b.rdb.ConfigResetStat(b.ctx).Err())
	b.requireGet(c, key, mustNotLoad, "v")
	stats := b.rdb.InfoMap(b.ctx, "commandstats").Val()["Commandstats"]
	delete(stats, "cmdstat_config|resetstat")
	require.Len(t, stats, 1)
	require.Regexp(t, "^calls=1,", stats["cmdstat_get"])
}

func TestStoredFormat(t *testing.T) {
	b := newBed(t, 1)
	c := b.cache()
	for _, value := range []string{"", "plain", "qc1:n:", "qc1:c:1:2.3", "\x00\xff\r\n"} {
		require.NoError(t, b.rdb.Set(b.ctx, "old", "qc1:v:"+value, 0).Err())
		b.requireGet(c, "old", mustNotLoad, value)
		b.requireGet(c, "new"+value, returning(value), value)
		require.Equal(t, "qc1:v:"+value, b.rdb.Get(b.ctx, "new"+value).Val())
	}

	finish := b.stall(b.ctx, c, "v")
	info, err := b.Client().Inspect(b.ctx, "quorate-cache:8254c329a92850f6d539dd376f4816ee2764517da5e0235514af433164480d7a")
	require.NoError(t, err)
	require.Len(t, info.Holders, 1)
	require.Regexp(t, fmt.Sprintf(`^qc1:c:%d:\d+\.\d+$`, info.Holders[0].Token), b.rdb.Get(b.ctx, key).Val())
	require.Positive(t, b.rdb.PTTL(b.ctx, key).Val())
	b.requireResult(finish, "v")
}

func TestNotFoundIsRememberedBriefly(t *testing.T) {
	b := newBed(t, 1)
	c := b.cache(cache.WithNotFoundTTL(time.Minute))
	missing := func(context.Context) ([]byte, error) { return nil, fmt.Errorf("row 7: %w", cache.ErrNotFound) }
	for _, load := range []cache.Loader{missing, mustNotLoad} {
		_, err := c.Get(b.ctx, key, load)
		require.ErrorIs(t, err, cache.ErrNotFound)
	}
	require.Equal(t, "qc1:n:", b.rdb.Get(b.ctx, key).Val())
	require.InDelta(t, 30, b.rdb.PTTL(b.ctx, key).Val().Seconds(), 30)
	require.NoError(t, c.Invalidate(b.ctx, key))
	b.requireGet(c, key, returning("v"), "v")
}

func TestTTLsAreSpreadBelowTheLimit(t *testing.T) {
	b := newBed(t, 1)
	c := b.cache()
	var ttls []time.Duration
	for i := range 50 {
		b.requireGet(c, strconv.Itoa(i), returning("v"), "v")
		ttls = append(ttls, b.rdb.PTTL(b.ctx, strconv.Itoa(i)).Val())
	}
	require.LessOrEqual(t, slices.Max(ttls), time.Hour)
	require.Greater(t, slices.Min(ttls), 53*time.Minute)
	require.Greater(t, slices.Max(ttls)-slices.Min(ttls), 3*time.Minute)
}

func TestFailedLoadIsNotStoredAndFreesTheKey(t *testing.T) {
	b := newBed(t, 1)
	c, other, broken := b.cache(), b.cache(), errors.New("broken")
	for want, load := range map[error]cache.Loader{
		broken:            func(context.Context) ([]byte, error) { return []byte("half"), broken },
		cache.ErrPanicked: func(context.Context) ([]byte, error) { panic("boom") },
		context.Canceled:  func(context.Context) ([]byte, error) { runtime.Goexit(); return nil, nil },
	} {
		_, err := c.Get(b.ctx, want.Error(), load)
		require.ErrorIs(t, err, want)
		b.requireGet(other, want.Error(), returning("v"), "v")
	}
}

func TestCancelledCallerDoesNotFailTheOthers(t *testing.T) {
	b := newBed(t, 1)
	c := b.cache()
	ctx, cancel := context.WithCancel(b.ctx)
	finish := b.stall(ctx, c, "v")
	impatient, patient := start(ctx, c, mustNotLoad), start(b.ctx, c, mustNotLoad)
	b.await(func() bool { return c.Misses() == 3 })
	cancel()
	_, err := impatient()
	require.ErrorIs(t, err, context.Canceled)
	_, err = finish()
	require.ErrorIs(t, err, context.Canceled)
	b.requireResult(patient, "v")
}

func TestHungLoaderBlocksNobodyPastTheTimeout(t *testing.T) {
	b := newBed(t, 1)
	c := b.cache(cache.WithTimeout(2 * time.Second))
	finish := b.stall(b.ctx, c, "old")
	_, err := c.Get(b.ctx, key, mustNotLoad)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	b.requireGet(b.cache(), key, returning("new"), "new")
	_, err = finish()
	require.ErrorContains(t, err, "no value was loaded within 2s")
}

func TestForeignKeyIsLeftAlone(t *testing.T) {
	b := newBed(t, 1)
	c := b.cache()
	require.NoError(t, b.rdb.MSet(b.ctx, "text", "mine", "empty", "", "later", "qc2:v:x").Err())
	require.NoError(t, b.rdb.HSet(b.ctx, "hash", "a", "b").Err())
	for _, key := range []string{"text", "empty", "later", "hash"} {
		before := b.rdb.Dump(b.ctx, key).Val()
		_, err := c.Get(b.ctx, key, mustNotLoad)
		require.ErrorIs(t, err, cache.ErrForeignKey, key)
		require.ErrorIs(t, c.Invalidate(b.ctx, key), cache.ErrForeignKey, key)
		require.Equal(t, before, b.rdb.Dump(b.ctx, key).Val())
	}

	finish := b.stall(b.ctx, c, "v")
	require.NoError(t, b.rdb.Set(b.ctx, key, "mine", 0).Err())
	b.requireResult(finish, "v")
	require.Equal(t, "mine", b.rdb.Get(b.ctx, key).Val())
}

func TestMastersDown(t *testing.T) {
	b := newBed(t, 1)
	finish := b.stall(b.ctx, b.cache(), "v")
	require.NoError(t, b.Masters[0].Kill())
	b.requireResult(finish, "v")

	brief := cache.WithQuorumWait(50 * time.Millisecond)
	strict, lenient := b.cache(brief), b.cache(brief, cache.LoadWithoutQuorum())
	b.requireGet(strict, key, mustNotLoad, "v")
	require.NoError(t, strict.Invalidate(b.ctx, key))
	_, err := strict.Get(b.ctx, key, mustNotLoad)
	require.ErrorIs(t, err, redlock.ErrNoQuorum)

	finish = b.stall(b.ctx, lenient, "old")
	require.NoError(t, strict.Invalidate(b.ctx, key))
	finishNew := b.stall(b.ctx, b.cache(brief, cache.LoadWithoutQuorum()), "new")
	b.requireResult(finish, "old")
	b.requireResult(finishNew, "new")
	b.requireGet(strict, key, mustNotLoad, "new")
}

func TestValueIsReturnedIfItCannotBeStored(t *testing.T) {
	b := newBed(t, 1)
	c := b.cache()
	finish := b.stall(b.ctx, c, "v")
	require.NoError(t, b.store.Kill())
	b.requireResult(finish, "v")
	_, err := c.Get(b.ctx, key, mustNotLoad)
	require.ErrorContains(t, err, b.store.Addr())
}

func TestAnyKeyOnAClusterOrOnAMaster(t *testing.T) {
	b := newBed(t, 1)
	cluster := redis.NewClusterClient(&redis.ClusterOptions{Addrs: testbed.FrontAddrs(bedtest.Cluster(t, 3, 0).Nodes)})
	defer cluster.Close()
	for _, rdb := range []redis.UniversalClient{cluster, b.Masters[0].Admin()} {
		c := b.cacheOn(b.Client(), rdb)
		for _, key := range []string{"a}b", "{x}y", "{}", "{", "'\x00\xff ", "quorate:v1:", strings.Repeat("k", 5000)} {
			b.requireGet(c, key, returning("one"), "one")
			b.requireGet(c, key, mustNotLoad, "one")
			require.NoError(t, c.Invalidate(b.ctx, key))
			b.requireGet(c, key, returning("two"), "two")
		}
	}
}

func TestBadArguments(t *testing.T) {
	b := newBed(t, 1)
	locks := b.Client()
	for cause, opt := range map[string]cache.Option{
		"option is nil": nil, "WithJitter": cache.WithJitter(math.NaN()), "WithTimeout": cache.WithTimeout(0),
		"WithNotFoundTTL": cache.WithNotFoundTTL(-1), "WithQuorumWait": cache.WithQuorumWait(5), "logger": cache.WithLogger(nil),
	} {
		_, err := cache.New(locks, b.rdb, time.Hour, opt)
		require.ErrorIs(t, err, redlock.ErrConfig)
		require.ErrorContains(t, err, cause)
	}
	_, err := cache.New(locks, b.rdb, 60)
	require.ErrorContains(t, err, "the TTL is 60ns")
	_, err = cache.New(nil, b.rdb, time.Hour)
	require.ErrorIs(t, err, redlock.ErrConfig)
	_, err = cache.New(b.Client(redlock.WithBestEffort()), b.rdb, time.Hour, cache.StrictLock())
	require.ErrorIs(t, err, redlock.ErrConfig)
	require.ErrorContains(t, err, "WithBestEffort")
	c := b.cache()
	_, err = c.Get(b.ctx, key, nil)
	require.ErrorIs(t, err, redlock.ErrConfig)
	require.ErrorIs(t, c.Invalidate(b.ctx, ""), redlock.ErrConfig)
}

// lockWaits counts the waits for a lock that ended with ErrHeld.
type lockWaits struct{ atomic.Int64 }

func (w *lockWaits) Waited(_ context.Context, event redlock.WaitEvent) {
	if errors.Is(event.Err, redlock.ErrHeld) {
		w.Add(1)
	}
}
func (*lockWaits) Held(context.Context, redlock.HoldEvent) {}
func (*lockWaits) MasterChanged(redlock.MasterEvent)       {}

func TestReaderOutwaitsALoadLongerThanTheQuorumWait(t *testing.T) {
	b := newBed(t, 1)
	finish := b.stall(b.ctx, b.cache(), "v")
	var waits lockWaits
	reader := start(b.ctx, b.cacheOn(b.Client(redlock.WithObserver(&waits)), b.rdb, cache.WithQuorumWait(time.Second)), mustNotLoad)
	b.await(func() bool { return waits.Load() > 1 }) // the first is its try
	b.requireResult(finish, "v")
	b.requireResult(reader, "v")
}
