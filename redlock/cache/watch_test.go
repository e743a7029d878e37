package cache_test

import (
	"context"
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

func (b *bed) awaitWaiters(n int) {
	b.t.Helper()
	watcher := b.Client()
	b.await(func() bool {
		info, err := watcher.Inspect(b.ctx, cache.LockName(key))
		return err == nil && info.Waiters == n
	})
}

// grants counts the waits for a lock that ended with a lease.
type grants struct {
	lockWaits
	leases atomic.Int64
}

func (g *grants) Waited(_ context.Context, event redlock.WaitEvent) {
	if event.Lease != nil {
		g.leases.Add(1)
	}
}

func TestDistantProcessesDoNotTakeTheLockInTurn(t *testing.T) {
	const processes, roundTrip = 40, 100 * time.Millisecond
	b := newBed(t, 1)
	finish := b.stall(b.ctx, b.cache(), "v")
	master, store := bedtest.Proxy(t, b.Masters[0].Addr()), bedtest.Proxy(t, b.store.Addr())
	master.Delay(roundTrip)
	store.Delay(roundTrip)
	var granted grants
	var readers []func() (string, error)
	for range processes {
		locks := b.Through([]*testbed.Proxy{master}, redlock.WithObserver(&granted))
		readers = append(readers, start(b.ctx, b.cacheOn(locks, b.connect(store.Addr()), neverEnough), mustNotLoad))
	}
	b.awaitWaiters(processes)
	b.requireResult(finish, "v")
	loaded := time.Now()
	for _, reader := range readers {
		b.requireResult(reader, "v")
	}
	t.Logf("the last returned %v after the load, and %d had the lock", time.Since(loaded), granted.leases.Load())
	require.Less(t, granted.leases.Load(), int64(processes/4))
}

// occupy takes the key's lock, and keeps it.
func (b *bed) occupy() *redlock.Lease {
	lease, err := b.Client().Lock(b.ctx, cache.LockName(key))
	require.NoError(b.t, err)
	return lease
}

func TestWaitingReaderNeedsNoLockOnceThereIsAValue(t *testing.T) {
	b := newBed(t, 1)
	b.occupy()
	reader := start(b.ctx, b.cache(cache.LoadWithoutQuorum()), mustNotLoad)
	b.awaitWaiters(1)
	require.NoError(t, b.rdb.Set(b.ctx, key, "qc1:v:v", 0).Err())
	b.requireResult(reader, "v")
	b.awaitWaiters(0)
}

// slowValues keeps back each reply that has a value, until resume is closed.
type slowValues struct{ read, resume chan struct{} }

func (slowValues) DialHook(next redis.DialHook) redis.DialHook { return next }
func (slowValues) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (s slowValues) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		err := next(ctx, cmd)
		if get, ok := cmd.(*redis.StringCmd); ok && get.Val() == "qc1:v:old" {
			close(s.read)
			<-s.resume
		}
		return err
	}
}

func TestGetAfterInvalidateNeverSharesWhatAWaitingReaderFound(t *testing.T) {
	b := newBed(t, 1)
	rdb, slow := b.connect(b.store.Addr()), slowValues{make(chan struct{}), make(chan struct{})}
	rdb.AddHook(slow)
	c, lease := b.cacheOn(b.Client(), rdb), b.occupy()
	before := start(b.ctx, c, returning("new"))
	b.awaitWaiters(1)
	require.NoError(t, b.rdb.Set(b.ctx, key, "qc1:v:old", 0).Err())
	select {
	case <-slow.read:
	case <-b.ctx.Done():
		t.Fatal("the waiting reader never looked")
	}
	require.NoError(t, c.Invalidate(b.ctx, key))
	after := start(b.ctx, c, returning("new"))
	b.await(func() bool { return c.Misses() == 2 })
	close(slow.resume)
	b.requireResult(before, "old")
	require.NoError(t, lease.Unlock(b.ctx))
	b.requireResult(after, "new")
}
