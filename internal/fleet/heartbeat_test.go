package fleet

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/bedtest"
)

func TestHeartbeatReportsEachJumpOfTheWallClockOnce(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		wall, monotonic time.Duration // how far each clock moves in one beat
		reports         int
	}{
		"a late beat":             {time.Minute, time.Minute, 0},
		"a small correction":      {pulseEvery + wallJump, pulseEvery, 0},
		"the wall clock set back": {-time.Minute, pulseEvery, 0},
		"a short suspension":      {pulseEvery + wallJump + time.Millisecond, pulseEvery, 1},
		"a long suspension":       {time.Hour, pulseEvery, 1},
	} {
		t.Run(name, func(t *testing.T) {
			before := time.Now()
			after := bedtest.Later(t, before, c.wall, c.monotonic)
			require.Equal(t, c.reports, jumpsReported(t, before.Add(-pulseEvery), before, after, after.Add(pulseEvery)))
		})
	}
}

// jumpsReported runs the heartbeat, in virtual time, until it has had these readings of the clock.
func jumpsReported(t *testing.T, readings ...time.Time) (reports int) {
	synctest.Test(t, func(t *testing.T) {
		f := &Fleet{cfg: Config{OnWallJump: func() { reports++ }, Holding: func() bool { return true }}}
		f.ctx, f.stop = context.WithCancel(t.Context())
		f.runPulse(func() time.Time {
			now := readings[0]
			readings = readings[1:]
			if len(readings) == 0 {
				f.stop()
			}
			return now
		})
	})
	return reports
}
