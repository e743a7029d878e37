// Package fencetest holds the rules that package fence keeps on every store, for its own
// tests on Redis and for those of the module dbtest on SQL databases.
package fencetest

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
)

// Tokens that differ only past the 14 digits that Lua prints.
const TokenA, TokenB int64 = 1798778328000001, 1798778328000002

// Resource is one fenced or versioned value, at first empty.
type Resource struct {
	Get    func(ctx context.Context, token int64) (string, error)
	Set    func(ctx context.Context, token int64, value string) error
	Update func(ctx context.Context, change func(string) (string, error)) error
	Peek   func(ctx context.Context) (string, error)
}

// RequireValue checks the value, and claims nothing.
func (r Resource) RequireValue(t *testing.T, want string) {
	t.Helper()
	value, err := r.Peek(t.Context())
	require.NoError(t, err)
	require.Equal(t, want, value)
}

// AppendX is a change for Update.
func AppendX(old string) (string, error) { return old + "x", nil }
