package cache_test

import (
	"context"
	"database/sql"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/redlock"
	"github.com/quorate/quorate/redlock/cache"
)

// shortLived returns a client whose leases soon end once they are revoked.
func (b *bed) shortLived() *redlock.Client { return b.Client(redlock.WithTTL(time.Second)) }

func (b *bed) revoke() {
	_, err := b.Client().Revoke(b.ctx, cache.LockName(key))
	require.NoError(b.t, err)
}

func TestLoaderThatLostItsLeaseStoresNothing(t *testing.T) {
	for name, meanwhile := range map[string]func(*bed, *cache.Cache) error{
		"stands":      func(*bed, *cache.Cache) error { return nil },
		"expired":     func(b *bed, _ *cache.Cache) error { return b.rdb.PExpireAt(b.ctx, key, time.Unix(1, 0)).Err() },
		"invalidated": func(b *bed, c *cache.Cache) error { return c.Invalidate(b.ctx, key) },
	} {
		t.Run("the newer value "+name, func(t *testing.T) {
			b := newBed(t, 1)
			finish := b.stall(b.ctx, b.cacheOn(b.shortLived(), b.rdb), "old")
			b.revoke()
			c := b.cache()
			b.requireGet(c, key, returning("new"), "new")
			require.NoError(t, meanwhile(b, c))
			b.requireResult(finish, "old")
			b.requireGet(c, key, returning("new"), "new")
		})
	}
}

func TestLateClaimDoesNotDisplaceALaterLoader(t *testing.T) {
	b := newBed(t, 1)
	link := bedtest.Proxy(t, b.store.Addr())
	patient := redis.NewClient(&redis.Options{Addr: link.Addr(), ReadTimeout: -1})
	defer patient.Close()
	claim := link.HoldRequest("evalsha")
	late := start(b.ctx, b.cacheOn(b.shortLived(), patient), returning("late"))
	<-claim.Sprung()
	b.revoke()
	c := b.cache()
	finish := b.stall(b.ctx, c, "new")
	claim.Release()
	b.requireResult(late, "late")
	b.requireResult(finish, "new")
	b.requireGet(c, key, mustNotLoad, "new")
}

func TestGetAfterInvalidateNeverSharesAnEarlierLoad(t *testing.T) {
	b := newBed(t, 1)
	c, elsewhere := b.cache(), b.cache()
	finish := b.stall(b.ctx, c, "old")
	require.NoError(t, elsewhere.Invalidate(b.ctx, key))
	after := start(b.ctx, c, returning("new"))
	b.await(func() bool { return c.Misses() == 2 })
	b.requireResult(finish, "old")
	b.requireResult(after, "new")
	b.requireGet(elsewhere, key, mustNotLoad, "new")
}

func TestLostRepliesCauseNoSecondLoad(t *testing.T) {
	b := newBed(t, 1)
	link := bedtest.Proxy(t, b.store.Addr())
	c := b.cacheOn(b.Client(), b.connect(link.Addr()))
	b.requireGet(c, "loads the scripts", returning(""), "")

	claim := link.DropReplyTo("evalsha")
	finish := b.stall(b.ctx, c, "v")
	store := link.DropReplyTo("qc1:v:")
	b.requireResult(finish, "v")
	<-claim.Sprung()
	<-store.Sprung()
	b.requireGet(c, key, mustNotLoad, "v")
}

func TestDelayedCopyOfAClaimDoesNotUndoInvalidate(t *testing.T) {
	b := newBed(t, 1)
	link := bedtest.Proxy(t, b.store.Addr())
	resending := redis.NewClient(&redis.Options{Addr: link.Addr(), ReadTimeout: time.Second})
	defer resending.Close()
	c := b.cacheOn(b.Client(), resending)
	b.requireGet(c, "loads the scripts", returning(""), "")

	straggler := link.HoldRequest("evalsha")
	finish := b.stall(b.ctx, c, "old")
	require.NoError(t, c.Invalidate(b.ctx, key))
	straggler.Release()
	b.await(func() bool { return strings.HasPrefix(b.rdb.Get(context.Background(), key).Val(), "qc1:c:") })
	b.requireResult(finish, "old")
	b.requireGet(c, key, returning("new"), "new")
}

// stallFailure is stall for a loader that has found no row, and ends with fail.
func (b *bed) stallFailure(c *cache.Cache, fail func() error) (finish func() error) {
	loading, proceed := make(chan struct{}), make(chan struct{})
	result := start(b.ctx, c, func(context.Context) ([]byte, error) {
		close(loading)
		<-proceed
		return nil, fail()
	})
	select {
	case <-loading:
	case <-b.ctx.Done():
		b.t.Fatal("the loader never ran")
	}
	return func() error {
		close(proceed)
		_, err := result()
		return err
	}
}

func TestGetAfterInvalidateNeverSharesAnEarlierFailure(t *testing.T) {
	t.Parallel()
	for want, fail := range map[error]func() error{
		sql.ErrNoRows:     func() error { return sql.ErrNoRows },
		cache.ErrNotFound: func() error { return cache.ErrNotFound },
		cache.ErrPanicked: func() error { panic("no row") },
	} {
		t.Run(want.Error(), func(t *testing.T) {
			b := newBed(t, 1)
			c := b.cache()
			finish := b.stallFailure(c, fail)
			require.NoError(t, b.cache().Invalidate(b.ctx, key))
			after := start(b.ctx, c, returning("new"))
			b.await(func() bool { return c.Misses() == 2 })
			require.ErrorIs(t, finish(), want)
			b.requireResult(after, "new")
		})
	}
}

func TestReadersShareAFailureThatNoInvalidateFollowed(t *testing.T) {
	b := newBed(t, 1)
	c := b.cache()
	finish := b.stallFailure(c, func() error { return sql.ErrNoRows })
	later := start(b.ctx, c, mustNotLoad)
	b.await(func() bool { return c.Misses() == 2 })
	require.ErrorIs(t, finish(), sql.ErrNoRows)
	_, err := later()
	require.ErrorIs(t, err, sql.ErrNoRows)
}
