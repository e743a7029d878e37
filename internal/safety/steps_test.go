package safety

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/clock"
	"github.com/quorate/quorate/internal/ledger"
)

var stepSettings = &Settings{MaxTTL: 10 * time.Second, Drift: clock.DefaultDrift}

func stepOf(size time.Duration) clock.Step { return clock.Step{Size: size, AtMost: size.Abs()} }

// viewAfter returns the view of a reply that shows a small step, under a look-up of that age.
func viewAfter(t *testing.T, size time.Duration, standing ledger.Standing, lookUpAge time.Duration) *View {
	var trust Trust
	id, now := &Identity{RunID: "a"}, time.Now()
	v := &View{Server: id, State: ledger.State{Standing: standing}, LookUp: &LookUp{Since: now.Add(-lookUpAge), Final: true, Server: id}}
	require.True(t, v.Trusted())
	require.True(t, trust.NoteStep(stepOf(size), now, stepSettings))
	trust.AllowForSteps(v, now, now, stepSettings)
	return v
}

func TestSmallStepServesNoQuarantineOrProof(t *testing.T) {
	t.Parallel()
	for _, size := range []time.Duration{LargeStep / 5, -LargeStep / 5} {
		require.False(t, viewAfter(t, size, ledger.Quarantined, 0).Trusted(), size)
		admitted := viewAfter(t, size, ledger.Admitted, 0)
		require.True(t, admitted.Trusted(), size)
		require.False(t, admitted.SeenAdmitted(), size)
	}
}

func TestSmallStepAheadAgesALookUp(t *testing.T) {
	t.Parallel()
	const age = ConfirmedFor - LargeStep/10
	require.True(t, viewAfter(t, LargeStep/5, ledger.Admitted, age).LookUpOld)
	require.False(t, viewAfter(t, -LargeStep/5, ledger.Admitted, age).LookUpOld)
}

func TestSmallStepsAreForgottenAfterMaxTTL(t *testing.T) {
	t.Parallel()
	var trust Trust
	step, first := stepOf(LargeStep*3/5), time.Now()
	later := first.Add(stepSettings.Drift.Quarantine(stepSettings.MaxTTL))
	require.True(t, trust.NoteStep(step, first, stepSettings))
	for at, want := range map[time.Time]SmallSteps{later.Add(-1): {Seen: true, Early: step.Size}, later: {}} {
		var v View
		trust.AllowForSteps(&v, at, at, stepSettings)
		require.Equal(t, want, v.Steps)
	}
	require.True(t, trust.NoteStep(step, later, stepSettings))
}
