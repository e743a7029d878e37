package fence_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/fencetest"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock/fence"
)

// recorder keeps the last command that a client sent, for a test to send again.
type recorder struct{ last []any }

func (*recorder) DialHook(next redis.DialHook) redis.DialHook { return next }

func (*recorder) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (r *recorder) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		defer func() { r.last = cmd.Args() }()
		return next(ctx, cmd)
	}
}

func TestALateCopyOfAWriteChangesNothing(t *testing.T) {
	t.Parallel()
	ctx, server, sent := rig.Context(t), bedtest.Master(t), &recorder{}
	rdb := connect(t, server.Addr())
	rdb.AddHook(sent)
	r := redisResource(rdb, "key")

	require.NoError(t, r.Set(ctx, tokenA, "first"))
	first := sent.last
	require.NoError(t, r.Set(ctx, tokenA, "second"))
	second := sent.last
	require.NoError(t, server.Admin().Do(ctx, first...).Err())
	r.RequireValue(t, "second")

	_, err := r.Get(ctx, tokenB)
	require.NoError(t, err)
	reply, err := server.Admin().Do(ctx, second...).StringSlice()
	require.NoError(t, err)
	require.Equal(t, "done", reply[0], "the next holder has read this write, so it is not called stale")
	require.ErrorIs(t, r.Set(ctx, tokenA, "third"), fence.ErrStale)
}

func TestLostReplies(t *testing.T) {
	t.Parallel()
	ctx, link := rig.Context(t), bedtest.Proxy(t, bedtest.Master(t).Addr())
	rdb := connect(t, link.Addr())

	fenced := redisResource(rdb, "fenced")
	require.NoError(t, fenced.Set(ctx, tokenA, "loads the script"))
	trap := link.DropReplyTo("payload")
	require.NoError(t, fenced.Set(ctx, tokenA, "payload"))
	<-trap.Sprung()
	fenced.RequireValue(t, "payload")

	versioned := redisResource(rdb, "versioned")
	link.DropReplyTo("HINCRBY")
	require.Error(t, versioned.Update(ctx, fencetest.AppendX))
	versioned.RequireValue(t, "x")
}

func TestStoredLayout(t *testing.T) {
	t.Parallel()
	ctx, rdb := rig.Context(t), bedtest.Master(t).Admin()
	require.NoError(t, rdb.HSet(ctx, "fenced", "token", "1798778328000002", "value", "kept", "writer", "P:1798778328000002", "write", "7").Err())
	require.NoError(t, rdb.HSet(ctx, "versioned", "version", "41", "value", "kept").Err())
	require.NoError(t, rdb.Set(ctx, "plain", "kept", 0).Err())

	require.ErrorIs(t, fence.Set(ctx, rdb, "fenced", tokenA, "stale"), fence.ErrStale)
	require.ErrorContains(t, fence.Update(ctx, rdb, "fenced", fencetest.AppendX), "the key is fenced")
	redisResource(rdb, "fenced").RequireValue(t, "kept")

	require.NoError(t, fence.Update(ctx, rdb, "versioned", fencetest.AppendX))
	require.Equal(t, map[string]string{"version": "42", "value": "keptx"}, rdb.HGetAll(ctx, "versioned").Val())

	require.ErrorContains(t, fence.Set(ctx, rdb, "plain", tokenA, "new"), "WRONGTYPE")
	require.Equal(t, "kept", rdb.Get(ctx, "plain").Val())
}

func TestOnACluster(t *testing.T) {
	t.Parallel()
	rdb := redis.NewClusterClient(&redis.ClusterOptions{Addrs: testbed.Addrs(bedtest.Cluster(t, 3, 0).Nodes)})
	defer rdb.Close()
	for i := range 8 {
		fencetest.RequireFences(t, redisResource(rdb, fmt.Sprint("fenced}", i)))
		versioned := redisResource(rdb, fmt.Sprint("versioned", i))
		require.NoError(t, versioned.Update(t.Context(), fencetest.AppendX))
		versioned.RequireValue(t, "x")
	}
}
