package fleet

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/clock"
	"github.com/quorate/quorate/internal/master"
	"github.com/quorate/quorate/internal/safety"
	"github.com/quorate/quorate/internal/server"
)

func TestOneStepLosesTimeOnlyIfTheLocalClockSharedIt(t *testing.T) {
	t.Parallel()
	for _, shared := range []bool{false, true} {
		var lost bool
		f := &Fleet{
			cfg:     Config{Config: server.Config{Settings: safety.Settings{MaxTTL: maxTTL}}, OnTimeLost: func() { lost = true }},
			masters: make([]*master.Master, 3),
		}
		f.noteStep(0, clock.Step{Size: time.Hour, Shared: shared}, false)
		require.Equal(t, shared, lost)
	}
}
