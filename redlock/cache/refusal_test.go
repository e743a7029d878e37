package cache_test

import (
	"bytes"
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/redlock"
	"github.com/quorate/quorate/redlock/cache"
)

// neverEnough fails a test whose miss waits for a majority.
var neverEnough = cache.WithQuorumWait(time.Hour)

func (b *bed) configure(server *testbed.Process, name, value string) {
	b.t.Helper()
	require.NoError(b.t, server.Admin().ConfigSet(b.ctx, name, value).Err())
}

func counting(loads *atomic.Int64) cache.Loader {
	return func(context.Context) ([]byte, error) {
		loads.Add(1)
		return []byte("v"), nil
	}
}

func TestMissIsLoadedWhileRedisRefusesWrites(t *testing.T) {
	t.Parallel()
	for reply, refuse := range map[string]func(*bed, *testbed.Process){
		"OOM":        func(b *bed, server *testbed.Process) { b.configure(server, "maxmemory", "1") },
		"NOREPLICAS": func(b *bed, server *testbed.Process) { b.configure(server, "min-replicas-to-write", "1") },
		"READONLY": func(b *bed, server *testbed.Process) {
			require.NoError(b.t, testbed.ReplicaOf(b.ctx, server, bedtest.Master(b.t)))
		},
		"MISCONF": func(b *bed, server *testbed.Process) {
			admin := server.Admin()
			b.configure(server, "save", "3600 1")
			b.configure(server, "stop-writes-on-bgsave-error", "yes")
			file := admin.ConfigGet(b.ctx, "dbfilename").Val()["dbfilename"]
			inTheWay := filepath.Join(admin.ConfigGet(b.ctx, "dir").Val()["dir"], file)
			require.NoError(b.t, os.Mkdir(inTheWay, 0o700))
			require.NoError(b.t, admin.BgSave(b.ctx).Err())
			b.await(func() bool { return admin.Set(b.ctx, "any", "", 0).Err() != nil })
		},
	} {
		for _, who := range []string{"store", "master", "master that is the store"} {
			t.Run(reply+" from the "+who, func(t *testing.T) {
				b := newBed(t, 1)
				store, refusing := b.store, b.Masters[0]
				switch who {
				case "store":
					refusing = store
				case "master that is the store":
					store = refusing
				}
				var log bytes.Buffer
				var loads atomic.Int64
				c := b.cacheOn(b.Client(), store.Admin(), neverEnough, cache.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
				refuse(b, refusing)

				b.requireGet(c, key, counting(&loads), "v")
				require.EqualValues(t, 1, loads.Load())
				if store == refusing {
					require.Contains(t, log.String(), reply)
				} else {
					b.requireGet(c, key, mustNotLoad, "v")
				}
			})
		}
	}
}

func TestFullRedisServesHitsAndInvalidatesAndStoresAgainWithRoom(t *testing.T) {
	b := newBed(t, 1)
	only := b.Masters[0]
	c := b.cacheOn(b.Client(), only.Admin(), neverEnough)
	b.requireGet(c, key, returning("old"), "old")
	b.configure(only, "maxmemory", "1")
	b.requireGet(c, key, mustNotLoad, "old")
	require.NoError(t, c.Invalidate(b.ctx, key))
	b.requireGet(c, key, returning("unstored"), "unstored")
	b.configure(only, "maxmemory", "0")
	b.requireGet(c, key, returning("new"), "new")
	b.requireGet(c, key, mustNotLoad, "new")
}

func TestLoadWithNoClaimIsNeitherStoredNorSharedWithALaterGet(t *testing.T) {
	b := newBed(t, 1)
	c := b.cache()
	b.configure(b.store, "maxmemory", "1")
	finish := b.stall(b.ctx, c, "old")
	b.configure(b.store, "maxmemory", "0")
	require.NoError(t, c.Invalidate(b.ctx, key))
	after := start(b.ctx, c, returning("new"))
	b.await(func() bool { return c.Misses() == 2 })
	b.requireResult(finish, "old")
	b.requireResult(after, "new")
	b.requireGet(c, key, mustNotLoad, "new")
}

func TestReadersOfAFullRedisShareLoads(t *testing.T) {
	const readers = 50
	b := newBed(t, 1)
	c := b.cacheOn(b.Client(), b.Masters[0].Admin(), neverEnough)
	b.configure(b.Masters[0], "maxmemory", "1")
	finish := b.stall(b.ctx, c, "v")
	var loads atomic.Int64
	var results []func() (string, error)
	for range readers {
		results = append(results, start(b.ctx, c, counting(&loads)))
	}
	b.await(func() bool { return c.Misses() == 1+readers })
	b.requireResult(finish, "v")
	for _, result := range results {
		b.requireResult(result, "v")
	}
	require.EqualValues(t, 1, loads.Load())
}

func TestLoadThatCannotBeStoredKeepsNoOtherProcessWaiting(t *testing.T) {
	b := newBed(t, 1)
	b.configure(b.store, "maxmemory", "1")
	finish := b.stall(b.ctx, b.cache(), "slow")
	b.requireGet(b.cache(), key, returning("v"), "v")
	b.requireResult(finish, "slow")
}

func TestStrictLockKeepsOneLoaderOnAFullStore(t *testing.T) {
	b := newBed(t, 1)
	b.configure(b.store, "maxmemory", "1")
	finish := b.stall(b.ctx, b.cache(cache.StrictLock()), "slow")
	_, err := b.cache(cache.StrictLock(), cache.WithTimeout(300*time.Millisecond)).Get(b.ctx, key, mustNotLoad)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	b.requireResult(finish, "slow")
}

func TestFullMastersBesideOneThatIsDown(t *testing.T) {
	b := newBed(t, 3)
	require.NoError(t, b.Masters[0].Kill())
	b.configure(b.Masters[1], "maxmemory", "1")
	b.requireGet(b.cache(neverEnough), key, returning("v"), "v")

	_, err := b.cache(cache.StrictLock(), cache.WithQuorumWait(200*time.Millisecond)).Get(b.ctx, "other", mustNotLoad)
	require.ErrorIs(t, err, redlock.ErrNoQuorum)
}

func TestStoreThatDeniesWritesIsAnError(t *testing.T) {
	b := newBed(t, 1)
	require.NoError(t, b.rdb.ACLSetUser(b.ctx, "default", "-evalsha").Err())
	_, err := b.cache().Get(b.ctx, key, mustNotLoad)
	require.ErrorContains(t, err, "NOPERM")
}
