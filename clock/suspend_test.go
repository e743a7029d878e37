package clock_test

import (
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/clock"
)

// later returns what time.Now would, once the two clocks have moved on from start
// by different amounts. Package time offers no way to make such an instant, so this
// reaches into it, and checks the result.
func later(t *testing.T, start time.Time, wall, monotonic time.Duration) time.Time {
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

func TestEitherClockEndsALeaseAndNeitherExtendsIt(t *testing.T) {
	const s = time.Second
	start := time.Now()
	until := start.Add(10 * s)
	for what, c := range map[string]struct{ wall, monotonic, left time.Duration }{
		"a short suspension":                 {7 * s, 1 * s, 3 * s},
		"a suspension beyond the end":        {60 * s, 1 * s, -50 * s},
		"the wall clock set back":            {-60 * s, 4 * s, 6 * s},
		"the wall clock set back at the end": {-60 * s, 10 * s, 0},
	} {
		now := later(t, start, c.wall, c.monotonic)
		require.Equal(t, c.left, clock.Left(now, until), what)
		require.Equal(t, c.left <= 0, clock.Passed(now, until), what)
	}
}
