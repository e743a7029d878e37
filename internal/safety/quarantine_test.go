package safety

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/clock"
	"github.com/quorate/quorate/internal/ledger"
)

func TestHowLongAQuarantineIs(t *testing.T) {
	t.Parallel()
	const lone, heir, lag = 11500 * time.Millisecond, 14 * time.Second, 5 * time.Second
	cfg := &Settings{MaxTTL: tenSeconds.MaxTTL, Drift: clock.DefaultDrift}
	oldAtAHostName := Arrival{HostName: true, LongRunning: true}
	for name, c := range map[string]struct {
		change func(*View)
		length time.Duration
	}{
		"a lone server":           {func(*View) {}, lone},
		"promoted":                {func(v *View) { v.Server.Promoted = true }, heir},
		"named after a failover":  {func(v *View) { v.LookUp.Promoted = true }, heir},
		"one of a counted group":  {func(v *View) { v.LookUp.Servers = 2 }, heir},
		"beside one that runs on": {func(v *View) { v.Arrival.Displacing = true }, heir},
		"retired":                 {func(v *View) { v.Standing = ledger.Retired }, heir},
		"a stated lag":            {func(v *View) { v.LookUp.Lag = lag }, heir + lag},

		"long running at an IP address": {func(v *View) { v.Arrival.LongRunning = true }, lone},
		"just started at a host name":   {func(v *View) { v.Arrival.HostName = true }, lone},
		"long running at a host name":   {func(v *View) { v.Arrival = oldAtAHostName }, lone + HostNameLag},
		"flushed there":                 {func(v *View) { v.Arrival, v.Forgetting.SameServer = oldAtAHostName, true }, lone},
		"with a stated lag there":       {func(v *View) { v.Arrival, v.LookUp.Lag = oldAtAHostName, lag }, heir + lag},
		"a new group there":             {func(v *View) { v.Arrival, v.LookUp.Servers = oldAtAHostName, 3 }, heir + HostNameLag},
		"a member's promotion there":    {func(v *View) { v.Arrival, v.LookUp.Servers, v.LookUp.Member = oldAtAHostName, 3, true }, heir},
		"a member with replicas of its own": {func(v *View) {
			v.Arrival, v.LookUp.Servers, v.LookUp.Member, v.LookUp.BroughtReplicas = oldAtAHostName, 3, true, true
		}, heir + HostNameLag},
		"beside one that runs on there": {func(v *View) { v.Arrival = Arrival{HostName: true, Displacing: true} }, heir + HostNameLag},
	} {
		v := quarantinedView(&Identity{RunID: "run"}, time.Now())
		v.Standing = ledger.Unstamped
		c.change(v)
		terms := v.QuarantineFor(cfg, cfg.MaxTTL)
		require.Equal(t, cfg.Drift.Quarantine(c.length), terms.Length, name)
		require.Equal(t, c.length > HostNameLag, terms.Stranger, name)
	}
}
