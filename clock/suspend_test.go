package clock_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/clock"
	"github.com/quorate/quorate/internal/testbed/bedtest"
)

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
		now := bedtest.Later(t, start, c.wall, c.monotonic)
		require.Equal(t, c.left, clock.Left(now, until), what)
		require.Equal(t, c.left <= 0, clock.Passed(now, until), what)
	}
}
