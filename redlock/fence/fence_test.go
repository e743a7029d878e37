package fence_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
	"github.com/quorate/quorate/redlock/fence"
)

func TestClaimBeforeTheReadRefusesTheStaleWriter(t *testing.T) {
	t.Parallel()
	onEachStore(t, requireFences)
}

func requireFences(t *testing.T, r resource) {
	ctx := rig.Context(t)
	readByA, err := r.get(ctx, tokenA)
	require.NoError(t, err)
	readByB, err := r.get(ctx, tokenB)
	require.NoError(t, err)

	err = r.set(ctx, tokenA, readByA+"A")
	require.ErrorIs(t, err, fence.ErrStale)
	require.ErrorContains(t, err, "1798778328000001 is below 1798778328000002")
	_, err = r.get(ctx, tokenA)
	require.ErrorIs(t, err, fence.ErrStale)
	r.requireValue(t, "")

	require.NoError(t, r.set(ctx, tokenB, readByB+"B"))
	require.NoError(t, r.set(ctx, tokenB, readByB+"BB"), "a holder may write twice")
	value, err := r.get(ctx, tokenB)
	require.NoError(t, err)
	require.Equal(t, "BB", value)
}

func TestAWriteClaimsToo(t *testing.T) {
	t.Parallel()
	onEachStore(t, func(t *testing.T, r resource) {
		const text = `'"; DROP TABLE t; -- ]] é`
		require.NoError(t, r.set(t.Context(), tokenB, text))
		require.ErrorIs(t, r.set(t.Context(), tokenA, "A"), fence.ErrStale)
		for _, token := range []int64{0, -1, 1 << 53} {
			require.ErrorIs(t, r.set(t.Context(), token, "no token"), redlock.ErrConfig)
			_, err := r.get(t.Context(), token)
			require.ErrorIs(t, err, redlock.ErrConfig)
		}
		r.requireValue(t, text)
	})
}

func TestConcurrentUpdatesLoseNothing(t *testing.T) {
	t.Parallel()
	onEachStore(t, func(t *testing.T, r resource) {
		// Each lost attempt is another's success, so MaxAttempts updates in all cannot fail.
		const writers = 4
		var group errgroup.Group
		group.SetLimit(writers)
		for range fence.MaxAttempts {
			group.Go(func() error { return r.update(t.Context(), appendX) })
		}
		require.NoError(t, group.Wait())
		r.requireValue(t, strings.Repeat("x", fence.MaxAttempts))
	})
}

func TestUpdateGivesUpAndWritesNothing(t *testing.T) {
	t.Parallel()
	onEachStore(t, func(t *testing.T, r resource) {
		ctx := rig.Context(t)
		overtaken := func(string) (string, error) { return "lost", r.update(ctx, appendX) }
		require.ErrorIs(t, r.update(ctx, overtaken), fence.ErrConflict)

		refusal := errors.New("no")
		require.ErrorIs(t, r.update(ctx, func(string) (string, error) { return "refused", refusal }), refusal)

		ended, cancel := context.WithCancel(ctx)
		require.ErrorIs(t, r.update(ended, func(string) (string, error) { cancel(); return "late", nil }), context.Canceled)
		r.requireValue(t, strings.Repeat("x", fence.MaxAttempts))
	})
}
