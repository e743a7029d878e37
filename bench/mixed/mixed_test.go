package mixed

import (
	"context"
	"math"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-redsync/redsync/v4"
	redsyncredis "github.com/go-redsync/redsync/v4/redis"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

const name = "job"

type fleet struct {
	*rig.Rig
	ctx    context.Context
	prefix string
}

func newFleet(t *testing.T, prefix string, maxTTL time.Duration) *fleet {
	t.Parallel()
	f := &fleet{rig.Fresh(t, 3, maxTTL), rig.Context(t), prefix}
	rig.Admit(t, prefix, maxTTL, f.Masters...)
	return f
}

func (f *fleet) quorate() *redlock.Client { return f.Client(redlock.WithPrefix(f.prefix)) }

func (f *fleet) redsync(opts ...redsync.Option) *redsync.Mutex {
	var pools []redsyncredis.Pool
	for _, m := range f.Masters {
		pools = append(pools, goredis.NewPool(m.Admin()))
	}
	usual := []redsync.Option{redsync.WithExpiry(time.Minute), redsync.WithTries(math.MaxInt), redsync.WithRetryDelay(2 * time.Millisecond)}
	return redsync.New(pools...).NewMutex(f.prefix+name, append(usual, opts...)...)
}

// requireRedsyncRefused checks that redsync fails because the name is taken.
func (f *fleet) requireRedsyncRefused(t *testing.T) {
	var taken *redsync.ErrTaken
	require.ErrorAs(t, f.redsync().TryLockContext(f.ctx), &taken)
}

func forEachKind(t *testing.T, test func(t *testing.T, f *fleet, opts []redlock.LockOption)) {
	t.Parallel()
	for _, c := range []struct {
		name, prefix string
		opts         []redlock.LockOption
	}{
		{"exclusive", "", nil},
		{"prefix", "app:", nil},
		{"shared", "app:", []redlock.LockOption{redlock.Shared()}},
		{"permits", "", []redlock.LockOption{redlock.Permits(2)}},
		{"best effort, shared, a long TTL", "", []redlock.LockOption{redlock.BestEffort(), redlock.Shared(), redlock.TTL(30 * time.Minute)}},
	} {
		t.Run(c.name, func(t *testing.T) { test(t, newFleet(t, c.prefix, redlock.DefaultMaxTTL), c.opts) })
	}
}

func TestEachExcludesTheOther(t *testing.T) {
	forEachKind(t, func(t *testing.T, f *fleet, opts []redlock.LockOption) {
		client, mutex := f.quorate(), f.redsync()
		require.NoError(t, mutex.LockContext(f.ctx))
		_, err := client.TryLock(f.ctx, name, opts...)
		require.ErrorIs(t, err, redlock.ErrHeld)
		info, err := client.Inspect(f.ctx, name)
		require.NoError(t, err)
		require.True(t, info.Foreign)
		_, err = mutex.UnlockContext(f.ctx)
		require.NoError(t, err)

		lease, err := client.Lock(f.ctx, name, opts...)
		require.NoError(t, err)
		if opts != nil { // the name stays taken until its last holder leaves
			first := lease
			lease, err = f.quorate().Lock(f.ctx, name, opts...)
			require.NoError(t, err)
			require.NoError(t, first.Unlock(f.ctx))
		}
		f.requireRedsyncRefused(t)
		require.NoError(t, lease.Unlock(f.ctx))
		require.NoError(t, mutex.LockContext(f.ctx))
	})
}

func TestNoOverlapUnderContention(t *testing.T) {
	const holdsEach = 15
	forEachKind(t, func(t *testing.T, f *fleet, opts []redlock.LockOption) {
		var inQuorate, inRedsync atomic.Int64
		work := func(own, other *atomic.Int64) {
			own.Add(1)
			defer own.Add(-1)
			assert.Zero(t, other.Load())
			time.Sleep(2 * time.Millisecond)
			assert.Zero(t, other.Load())
		}
		var workers errgroup.Group
		repeat := func(hold func() error) {
			workers.Go(func() (err error) {
				for i := 0; i < holdsEach && err == nil; i++ {
					err = hold()
					time.Sleep(3 * time.Millisecond) // lets the other side in
				}
				return err
			})
		}
		for range 2 {
			client, mutex := f.quorate(), f.redsync()
			repeat(func() error {
				return client.Do(f.ctx, name, func(context.Context) error {
					work(&inQuorate, &inRedsync)
					return nil
				}, opts...)
			})
			repeat(func() error {
				if err := mutex.LockContext(f.ctx); err != nil {
					return err
				}
				work(&inRedsync, &inQuorate)
				_, err := mutex.UnlockContext(f.ctx)
				return err
			})
		}
		require.NoError(t, workers.Wait())
	})
}

func TestLongExpiriesExcludeEachOther(t *testing.T) {
	t.Parallel()
	const expiry = 30 * time.Minute
	for mode, opts := range map[string][]redlock.LockOption{
		"strict":      {redlock.HoldAtMost(expiry)},
		"best effort": {redlock.BestEffort(), redlock.TTL(expiry), redlock.ManualRenewal()},
	} {
		t.Run(mode, func(t *testing.T) {
			const maxTTL = time.Second
			f := newFleet(t, "app:", maxTTL)
			client, mutex := f.quorate(), f.redsync(redsync.WithExpiry(expiry))
			pastMaxTTL := maxTTL + 200*time.Millisecond
			require.NoError(t, mutex.LockContext(f.ctx))
			_, err := client.Lock(f.ctx, name, append(opts, redlock.WaitAtMost(pastMaxTTL))...)
			require.ErrorIs(t, err, redlock.ErrHeld)
			_, err = mutex.UnlockContext(f.ctx)
			require.NoError(t, err)

			lease, err := client.Lock(f.ctx, name, opts...)
			require.NoError(t, err)
			time.Sleep(pastMaxTTL)
			f.requireRedsyncRefused(t)
			require.NoError(t, lease.Unlock(f.ctx))
			require.NoError(t, mutex.LockContext(f.ctx))
		})
	}
}

func TestBestEffortKeyHasTheWholeExpiryOnNewMasters(t *testing.T) {
	t.Parallel()
	const expiry = 30 * time.Minute
	f := &fleet{Rig: rig.Fresh(t, 1, redlock.DefaultMaxTTL), ctx: rig.Context(t)}
	_, err := f.Client(redlock.WithBestEffort(), redlock.WithTTL(expiry)).TryLock(f.ctx, name, redlock.ManualRenewal())
	require.NoError(t, err)
	require.InDelta(t, expiry, f.Masters[0].Admin().PTTL(f.ctx, name).Val(), float64(rig.Patience))
	f.requireRedsyncRefused(t)
}

// The tests below show what a mixed fleet does not guarantee.

func (f *fleet) restartMajority(t *testing.T) {
	for _, m := range f.Masters[:2] {
		require.NoError(t, m.Restart(testbed.Empty))
	}
}

func TestRedsyncIgnoresTheQuarantine(t *testing.T) {
	f := newFleet(t, "", time.Minute)
	lease, err := f.quorate().Lock(f.ctx, name, redlock.ManualRenewal())
	require.NoError(t, err)
	f.restartMajority(t)

	require.NoError(t, f.redsync().LockContext(f.ctx))
	require.NoError(t, lease.Err(), "both hold the lock")
	_, err = f.quorate().TryLock(f.ctx, "another")
	require.ErrorIs(t, err, redlock.ErrNoQuorum, "Quorate does not trust those masters")
}

func TestQuarantineDoesNotCoverARedsyncExpiryAboveMaxTTL(t *testing.T) {
	f := newFleet(t, "", time.Second)
	mutex := f.redsync()
	require.NoError(t, mutex.LockContext(f.ctx))
	f.restartMajority(t)

	_, err := f.quorate().Lock(f.ctx, name)
	require.NoError(t, err)
	require.True(t, time.Now().Before(mutex.Until()), "both hold the lock")
}

func TestRedsyncDoesNotSeeTheLedger(t *testing.T) {
	f := newFleet(t, "", time.Minute)
	lease, err := f.quorate().Lock(f.ctx, name, redlock.ManualRenewal())
	require.NoError(t, err)
	for _, m := range f.Masters {
		require.NoError(t, m.Admin().Del(f.ctx, name).Err()) // as eviction would
	}

	_, err = f.quorate().TryLock(f.ctx, name)
	require.ErrorIs(t, err, redlock.ErrHeld)
	require.NoError(t, f.redsync().LockContext(f.ctx))
	require.NoError(t, lease.Err(), "both hold the lock")
	require.Error(t, lease.Extend(f.ctx), "but the lease is not renewed")
}

// Redisson's RLock is a hash at the lock's name, with an expiry.
func TestRedissonsKeyIsAnErrorAndNoHolder(t *testing.T) {
	f := newFleet(t, "", time.Minute)
	for _, m := range f.Masters {
		require.NoError(t, m.Admin().HSet(f.ctx, name, "client:1", 1).Err())
		require.NoError(t, m.Admin().Expire(f.ctx, name, time.Minute).Err())
	}
	_, err := f.quorate().Lock(f.ctx, name)
	require.ErrorIs(t, err, redlock.ErrConfig)
	require.Equal(t, "1", f.Masters[0].Admin().HGet(f.ctx, name, "client:1").Val())
}
