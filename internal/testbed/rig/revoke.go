package rig

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/redlock"
)

// Revoke has a majority store the revocation of a name's holders, and returns those. Unlike
// Client.Revoke it does not wait for them to go, so the test can see what they do next.
func Revoke(t testing.TB, c *redlock.Client, name string) []redlock.Holder {
	t.Helper()
	for wait := 20 * time.Millisecond; ; wait *= 2 {
		ctx, cancel := context.WithTimeout(t.Context(), wait)
		revoked, err := c.Revoke(ctx, name)
		cancel()
		require.ErrorIs(t, err, context.DeadlineExceeded, "the holders are still there")
		if errors.Is(err, redlock.ErrHeld) {
			return revoked
		}
		require.Less(t, wait, Patience, "no majority has stored the revocation: %v", err)
	}
}
