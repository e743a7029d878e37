package docs_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/redlock"
	"github.com/quorate/quorate/redlock/redlocktest"
)

// This is the test that guides/testing.md shows.
func TestWorkStopsWhenTheLockIsLost(t *testing.T) {
	bed := redlocktest.New(t)
	err := bed.Client.Do(t.Context(), "report", func(ctx context.Context) error {
		lease, _ := redlock.FromContext(ctx)
		bed.Lose(lease)
		require.Error(t, ctx.Err())
		return nil
	})
	require.ErrorIs(t, err, redlock.ErrLost)
}
