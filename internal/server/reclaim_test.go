package server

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
		lookUp: &LookUp{Since: lookedUp, Final: true, Server: id},
	}
}

// The cases are the table in docs/protocol.md.
func TestValidityThatAReclaimOnAMajorityNeeds(t *testing.T) {
	t.Parallel()
	const lag, never = 30 * time.Second, 0
	cfg, forgot := &Config{MaxTTL: 4 * time.Second, Drift: clock.DefaultDrift}, time.Now()
	unseen := func(v *View) { v.Server.Replaceable, v.forgetting.sameServer = true, false }
	for name, c := range map[string]struct {
		change func(*View)
		needs  time.Duration
	}{
		"the same process":   {func(*View) {}, time.Second},
		"another process":    {func(v *View) { v.forgetting.sameServer = false }, 2 * time.Second},
		"replaceable":        {func(v *View) { v.Server.Replaceable = true }, 4 * time.Second},
		"promoted":           {func(v *View) { v.Server.promoted = true }, 3*time.Second + lag},
		"has shown replicas": {func(v *View) { v.takeover.replicated = true }, 3*time.Second + lag},
		"new in a group":     {func(v *View) { unseen(v); v.takeover.inGroup = true }, 4 * time.Second},

		"promoted in a group": {func(v *View) { unseen(v); v.takeover.inGroup, v.Server.former = true, "former" }, never},
		"new at an address":   {unseen, never},
		"early look-up":       {func(v *View) { v.Server.promoted, v.lookUp.Since = true, forgot.Add(lag-1) }, never},
		"deposed":             {func(v *View) { v.lookUpFailure = ErrDeposed }, never},
		"unstamped":           {func(v *View) { v.Standing = ledger.Unstamped }, never},
		"retired":             {func(v *View) { v.Standing = ledger.Retired }, never},
		"another list":        {func(v *View) { v.OtherList = 3 }, never},
	} {
		v := quarantinedView(&Identity{RunID: "run"}, forgot.Add(lag))
		v.takeover.lag, v.forgetting = lag, forgetting{by: forgot, sameServer: true}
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
	now, id := time.Now(), &Identity{RunID: "run", former: "former"}
	state := ledger.State{QuarantineTerms: ledger.QuarantineTerms{Length: time.Minute}, Left: time.Minute - elapsed}
	stamped := now.Add(clock.DefaultDrift.Over(elapsed) - elapsed)
	for name, c := range map[string]struct {
		admitted *Identity
		met      time.Time
		want     forgetting
	}{
		"seen admitted":        {id, now, forgetting{by: stamped, sameServer: true}},
		"met before the stamp": {nil, now.Add(-time.Hour), forgetting{by: stamped}},
		"met after the stamp":  {nil, now, forgetting{by: now}},
		"promoted since":       {&Identity{RunID: "run"}, now, forgetting{by: now}},
	} {
		l := &Lane{shared: &Shared{Config: &Config{Drift: clock.DefaultDrift}}, identified: c.met}
		l.admitted.Store(c.admitted)
		require.Equal(t, c.want, l.forgettingOf(id, state, now), name)
	}
}
