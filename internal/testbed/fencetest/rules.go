package fencetest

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

// RequireFences checks that a claim before the read refuses the stale writer.
func RequireFences(t *testing.T, r Resource) {
	ctx := rig.Context(t)
	readByA, err := r.Get(ctx, TokenA)
	require.NoError(t, err)
	readByB, err := r.Get(ctx, TokenB)
	require.NoError(t, err)

	err = r.Set(ctx, TokenA, readByA+"A")
	require.ErrorIs(t, err, fence.ErrStale)
	require.ErrorContains(t, err, "1798778328000001 is below 1798778328000002")
	_, err = r.Get(ctx, TokenA)
	require.ErrorIs(t, err, fence.ErrStale)
	r.RequireValue(t, "")

	require.NoError(t, r.Set(ctx, TokenB, readByB+"B"))
	require.NoError(t, r.Set(ctx, TokenB, readByB+"BB"), "a holder may write twice")
	value, err := r.Get(ctx, TokenB)
	require.NoError(t, err)
	require.Equal(t, "BB", value)
}

// RequireWritesClaim checks that a write with no read before it is fenced too.
func RequireWritesClaim(t *testing.T, r Resource) {
	const text = `'"; DROP TABLE t; -- ]] é`
	require.NoError(t, r.Set(t.Context(), TokenB, text))
	require.ErrorIs(t, r.Set(t.Context(), TokenA, "A"), fence.ErrStale)
	for _, token := range []int64{0, -1, 1 << 53} {
		require.ErrorIs(t, r.Set(t.Context(), token, "no token"), redlock.ErrConfig)
		_, err := r.Get(t.Context(), token)
		require.ErrorIs(t, err, redlock.ErrConfig)
	}
	r.RequireValue(t, text)
}

// RequireNoLostUpdate checks that concurrent updates all count.
func RequireNoLostUpdate(t *testing.T, r Resource) {
	// Each lost attempt is another's success, so MaxAttempts updates in all cannot fail.
	const writers = 4
	var group errgroup.Group
	group.SetLimit(writers)
	for range fence.MaxAttempts {
		group.Go(func() error { return r.Update(t.Context(), AppendX) })
	}
	require.NoError(t, group.Wait())
	r.RequireValue(t, strings.Repeat("x", fence.MaxAttempts))
}

// RequireFailedUpdatesWriteNothing checks each way in which an update gives up.
func RequireFailedUpdatesWriteNothing(t *testing.T, r Resource) {
	ctx := rig.Context(t)
	overtaken := func(string) (string, error) { return "lost", r.Update(ctx, AppendX) }
	require.ErrorIs(t, r.Update(ctx, overtaken), fence.ErrConflict)

	refusal := errors.New("no")
	require.ErrorIs(t, r.Update(ctx, func(string) (string, error) { return "refused", refusal }), refusal)

	ended, cancel := context.WithCancel(ctx)
	require.ErrorIs(t, r.Update(ended, func(string) (string, error) { cancel(); return "late", nil }), context.Canceled)
	r.RequireValue(t, strings.Repeat("x", fence.MaxAttempts))
}
