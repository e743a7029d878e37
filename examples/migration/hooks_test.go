package migration_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

type parentKey struct{}

// tracer is a hook that counts where a tracing one would start spans.
type tracer struct{ roots, children atomic.Int64 }

func (tr *tracer) start(ctx context.Context) {
	if ctx.Value(parentKey{}) == nil {
		tr.roots.Add(1)
	} else {
		tr.children.Add(1)
	}
}

func (*tracer) DialHook(next redis.DialHook) redis.DialHook { return next }

func (tr *tracer) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		tr.start(ctx)
		return next(ctx, cmd)
	}
}

func (tr *tracer) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		tr.start(ctx)
		return next(ctx, cmds)
	}
}

func TestHooksOfABorrowedClientSeeNoCallersContext(t *testing.T) {
	t.Parallel()
	for mode, opts := range map[string][]redlock.Option{"strict": nil, "best effort": {redlock.WithBestEffort()}} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			rdb := redis.NewClient(&redis.Options{Addr: rig.New(t, 1, redlock.DefaultMaxTTL).Addrs()[0]})
			defer rdb.Close()
			var spans tracer
			rdb.AddHook(&spans)
			client, err := redlock.New([]redis.UniversalClient{rdb}, opts...)
			require.NoError(t, err)
			defer client.Close()

			_, err = client.Lock(context.WithValue(rig.Context(t), parentKey{}, true), "export", redlock.ManualRenewal())
			require.NoError(t, err)
			afterLock := spans.roots.Load()
			require.Positive(t, afterLock)
			heartbeats := func() bool { return spans.roots.Load() >= afterLock+2 }
			require.Eventually(t, heartbeats, rig.Patience, 10*time.Millisecond)
			require.Zero(t, spans.children.Load())
		})
	}
}
