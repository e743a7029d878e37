package bedtest

import (
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/require"
)

// Later returns what time.Now would, once the two clocks have moved on from start
// by different amounts. Package time offers no way to make such an instant, so this
// reaches into it, and checks the result.
func Later(t testing.TB, start time.Time, wall, monotonic time.Duration) time.Time {
	t.Helper()
	now := start.Add(wall)
	(*struct {
		_         uint64
		monotonic time.Duration
	})(unsafe.Pointer(&now)).monotonic += monotonic - wall
	require.Equal(t, monotonic, now.Sub(start))
	require.Equal(t, wall, now.Round(0).Sub(start.Round(0)))
	return now
}
