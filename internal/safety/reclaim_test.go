package safety

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/clock"
	"github.com/quorate/quorate/internal/ledger"
)

var tenSeconds = ledger.Limits{MaxTTL: 10 * time.Second, TTLCap: 10 * time.Second}

// quarantinedView is trusted, by a final look-up that began then.
func quarantinedView(id *Identity, lookedUp time.Time) *View {
	return &View{
		Server: id,
		State:  ledger.State{Standing: ledger.Quarantined, QuarantineTerms: ledger.QuarantineTerms{Limits: tenSeconds, Basis: ledger.Set}},
		LookUp: &LookUp{Since: lookedUp, Final: true, Server: id},
	}
}

// The cases are the table in docs/protocol.md.
func TestValidityThatAReclaimOnAMajorityNeeds(t *testing.T) {
	t.Parallel()
	const lag, never = 30 * time.Second, 0
	cfg, forgot := &Settings{MaxTTL: 4 * time.Second, Drift: clock.DefaultDrift}, time.Now()
	unseen := func(v *View) { v.Server.Replaceable, v.Forgetting.SameServer = true, false }
	for name, c := range map[string]struct {
		change func(*View)
		needs  time.Duration
	}{
		"the same process":   {func(*View) {}, time.Second},
		"another process":    {func(v *View) { v.Forgetting.SameServer = false }, 2 * time.Second},
		"replaceable":        {func(v *View) { v.Server.Replaceable = true }, 4 * time.Second},
		"promoted":           {func(v *View) { v.Server.Promoted = true }, 3*time.Second + lag},
		"has shown replicas": {func(v *View) { v.Takeover.Replicated = true }, 3*time.Second + lag},
		"new in a group":     {func(v *View) { unseen(v); v.Takeover.InGroup = true }, 4 * time.Second},

		"promoted in a group": {func(v *View) { unseen(v); v.Takeover.InGroup, v.Server.Former = true, "former" }, never},
		"new at an address":   {unseen, never},
		"early look-up":       {func(v *View) { v.Server.Promoted, v.LookUp.Since = true, forgot.Add(lag-1) }, never},
		"deposed":             {func(v *View) { v.LookUpFailure = ErrDeposed }, never},
		"unstamped":           {func(v *View) { v.Standing = ledger.Unstamped }, never},
		"retired":             {func(v *View) { v.Standing = ledger.Retired }, never},
		"another list":        {func(v *View) { v.OtherList = 3 }, never},
	} {
		v := quarantinedView(&Identity{RunID: "run"}, forgot.Add(lag))
		v.Takeover.Lag, v.Forgetting = lag, Forgetting{By: forgot, SameServer: true}
		c.change(v)
		if c.needs == never {
			require.Equal(t, NoReclaim, v.Reclaim(cfg, forgot.Add(time.Hour)), name)
			continue
		}
		enough := forgot.Add(cfg.Drift.Quarantine(c.needs))
		require.Equal(t, ReclaimWithMajority, v.Reclaim(cfg, enough), name)
		require.NotEqual(t, ReclaimWithMajority, v.Reclaim(cfg, enough.Add(-1)), name)
	}
}

func TestLookUpServesForAWinNoLongerThanAReclaimOutlasts(t *testing.T) {
	t.Parallel()
	since := time.Now()
	for replaceable, serves := range map[bool]time.Duration{false: 2 * time.Second, true: 3 * time.Second} {
		v := quarantinedView(&Identity{Replaceable: replaceable}, since)
		require.True(t, v.NamedLately(since.Add(serves-1)))
		require.False(t, v.NamedLately(since.Add(serves)))
	}
}

func TestForgettingIsDatedNoEarlierThanItCanHaveBeen(t *testing.T) {
	t.Parallel()
	const elapsed = 5 * time.Second
	now := time.Now()
	state := ledger.State{QuarantineTerms: ledger.QuarantineTerms{Length: time.Minute}, Left: time.Minute - elapsed}
	stamped := now.Add(clock.DefaultDrift.Over(elapsed) - elapsed)
	for name, c := range map[string]struct {
		sameServer bool
		met        time.Time
		want       Forgetting
	}{
		"seen admitted":        {true, now, Forgetting{By: stamped, SameServer: true}},
		"met before the stamp": {false, now.Add(-time.Hour), Forgetting{By: stamped}},
		"met after the stamp":  {false, now, Forgetting{By: now}},
	} {
		require.Equal(t, c.want, ForgettingOf(&Settings{Drift: clock.DefaultDrift}, state, now, c.met, c.sameServer), name)
	}
}
