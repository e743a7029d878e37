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

func TestValidityThatAReclaimOnALoneServerNeeds(t *testing.T) {
	t.Parallel()
	const never = 0
	cfg, forgot := &Settings{MaxTTL: 4 * time.Second, Drift: clock.DefaultDrift}, time.Now()
	for name, c := range map[string]struct {
		change func(*View)
		needs  time.Duration
	}{
		"the same process": {func(*View) {}, time.Second},
		"another process":  {func(v *View) { v.Forgetting.SameServer = false }, 2 * time.Second},

		"deposed":      {func(v *View) { v.LookUpFailure = ErrDeposed }, never},
		"unstamped":    {func(v *View) { v.Standing = ledger.Unstamped }, never},
		"retired":      {func(v *View) { v.Standing = ledger.Retired }, never},
		"another list": {func(v *View) { v.OtherList = 3 }, never},
	} {
		v := quarantinedView(&Identity{RunID: "run"}, forgot)
		v.Forgetting = Forgetting{By: forgot, SameServer: true}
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

func TestReclaimBesideAnotherServerWaitsForALookUpAfterTheWindow(t *testing.T) {
	t.Parallel()
	const window = 4 * time.Second
	cfg, forgot := &Settings{MaxTTL: 10 * time.Second, Drift: clock.DefaultDrift}, time.Now()
	valid := forgot.Add(time.Hour)
	for name, c := range map[string]struct {
		change func(*View)
		waits  time.Duration
	}{
		"promoted":       {func(v *View) { v.Server.Promoted = true }, window},
		"under Sentinel": {func(v *View) { v.LookUp.Arbitrated = true }, window},
		"in a pair":      {func(v *View) { v.LookUp.Servers = 2 }, window},
		"a stated lag":   {func(v *View) { v.LookUp.Lag = time.Minute }, window + time.Minute},
		"a stranger":     {func(v *View) { v.Stranger = true }, window + HostNameLag},
	} {
		from := forgot.Add(cfg.Drift.Quarantine(c.waits))
		v := quarantinedView(&Identity{RunID: "run"}, from)
		v.Forgetting, v.Replaced = Forgetting{By: forgot}, "-"
		c.change(v)
		require.Equal(t, ReclaimWithMajority, v.Reclaim(cfg, valid), name)

		provable := *v
		provable.Replaced = "predecessor"
		require.Equal(t, NoReclaim, provable.Reclaim(cfg, valid), "%s, with an open stamp", name)

		v.LookUp.Since = from.Add(-1)
		require.Equal(t, NoReclaim, v.Reclaim(cfg, valid), "%s, too early", name)
	}
}

func TestLookUpServesForAWinNoLongerThanAReclaimOutlasts(t *testing.T) {
	t.Parallel()
	since := time.Now()
	for replaceable, serves := range map[bool]time.Duration{false: 2 * time.Second, true: 3 * time.Second} {
		v := quarantinedView(&Identity{}, since)
		v.LookUp.Arbitrated = replaceable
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
