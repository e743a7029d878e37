package once_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

func TestFinishRefusesALeaseThatIsNotAloneOrIsOver(t *testing.T) {
	t.Parallel()
	client, ctx := rig.New(t, 1, longTTL).Client(), rig.Context(t)
	reader, err := client.Lock(ctx, key, redlock.Shared())
	require.NoError(t, err)
	require.ErrorIs(t, reader.Finish(ctx, time.Hour), redlock.ErrConfig)
	require.NoError(t, reader.Unlock(ctx))

	outer, err := client.Lock(ctx, key)
	require.NoError(t, err)
	require.ErrorIs(t, outer.Finish(ctx, 0), redlock.ErrConfig)
	inner, err := client.Lock(outer.Context(), key, redlock.Reentrant())
	require.NoError(t, err)
	require.ErrorIs(t, inner.Finish(ctx, time.Hour), redlock.ErrConfig)
	require.NoError(t, inner.Unlock(ctx))
	require.ErrorIs(t, inner.Finish(ctx, time.Hour), redlock.ErrLost)
	require.False(t, holderOf(t, client).Finished)

	require.NoError(t, outer.Finish(ctx, time.Hour))
	require.ErrorIs(t, outer.Err(), redlock.ErrReleased)
	_, err = client.TryLock(ctx, key)
	holder, _ := redlock.HolderOf(err)
	require.True(t, holder.Finished)
}
