package server

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/clock"
	"github.com/quorate/quorate/internal/faults"
	"github.com/quorate/quorate/internal/safety"
)

func TestFormerHistoryAloneChangesTheIdentity(t *testing.T) {
	t.Parallel()
	info := func(former string) string {
		return fmt.Sprintf("# Server\r\nrun_id:run\r\nrole:master\r\nmaster_replid:history\r\nmaster_replid2:%s\r\n", former)
	}
	markers := map[string]string{strings.Repeat("0", 40): "run", "a1": "run:a1", "b2": "run:b2"}
	for former, marker := range markers {
		id, err := parseIdentity(info(former), false)
		require.NoError(t, err)
		require.Equal(t, marker, id.Marker())
		for next := range markers {
			require.Equal(t, next == former, unchanged(id, info(next)), "from %s to %s", former, next)
		}
	}
}

// A test cannot move this machine's clock, so it moves the sample before instead.
func TestStepIsSharedOnlyIfTheLocalWallClockJumpedToo(t *testing.T) {
	t.Parallel()
	for _, ownJump := range []time.Duration{0, time.Hour} {
		var steps []clock.Step
		cfg := &Config{Settings: safety.Settings{MaxTTL: time.Minute, Drift: clock.DefaultDrift}, OnStep: func(_ int, s clock.Step, _ bool) { steps = append(steps, s) }}
		w, now := &witness{shared: &Shared{Config: cfg}}, time.Now()
		at, wall := Monotonic(now), time.Duration(now.UnixNano())
		w.clock.Observe(clock.Sample{Sent: at, Received: at, Master: wall - time.Hour, Wall: wall - ownJump}, cfg.Drift)

		require.Equal(t, faults.CauseClockStep, faults.CauseOf(w.checkClock(wall, now, now)))
		require.Equal(t, []clock.Step{{Size: time.Hour, AtMost: time.Hour + cfg.Drift.Over(0), Shared: ownJump != 0}}, steps)
	}
}

func FuzzIdentity(f *testing.F) {
	for _, ids := range []string{"run_id:a\r\nmaster_replid:b", "run_id:0\nmaster_replid:b", "run_id:a\nmaster_replid:000", "run_id"} {
		f.Add("#\r\nrole:master\r\n" + ids)
	}
	f.Fuzz(func(t *testing.T, info string) {
		id, err := parseIdentity(info, false)
		if err == nil {
			require.False(t, isBlank(id.RunID) || isBlank(id.History))
			require.True(t, unchanged(id, info))
		}
	})
}

// follow returns a lane that takes the place of another.
func follow(old *Lane) *Lane {
	l := &Lane{}
	l.witness.begin(old.witness.shared, LaneOptions{Follows: old})
	return l
}

// A lane may be replaced before it has had a reply, as while its server is stalled.
func TestClockSamplePassesThroughALaneThatHadNoReply(t *testing.T) {
	t.Parallel()
	cfg := &Config{Settings: safety.Settings{MaxTTL: time.Minute, Drift: clock.DefaultDrift}, OnStep: func(int, clock.Step, bool) {}}
	first, now := &Lane{}, time.Now()
	first.witness.begin(&Shared{Config: cfg}, LaneOptions{})
	first.witness.meet(&safety.Identity{RunID: "old"})
	require.NoError(t, first.witness.checkClock(time.Hour, now, now))
	first.witness.record(View{View: safety.View{Server: first.Identity()}}, now)

	third := follow(follow(first))
	third.witness.meet(&safety.Identity{RunID: "old"})
	require.Equal(t, faults.CauseClockStep, faults.CauseOf(third.witness.checkClock(2*time.Hour, now, now)))

	first.witness.meet(&safety.Identity{RunID: "new"})
	second := follow(first)
	second.witness.meet(&safety.Identity{RunID: "new"})
	require.NoError(t, second.witness.checkClock(2*time.Hour, now, now), "another server's clock may differ")
}
