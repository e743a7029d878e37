package safety

import (
	"time"

	"github.com/quorate/quorate/clock"
	"github.com/quorate/quorate/internal/ledger"
)

// Clocks take small steps as a matter of course: a live migration leaves one behind, and NTP then sets it
// right. If each made a client distrust the master, a lone master would lose its leases. So a client allows for
// them instead, for one MaxTTL.
//
// A step back only makes votes stand longer, and the marks keep the tokens in order, so it costs nothing. A
// step ahead ends Alice's vote early by its size, and Bob could win while she is still at work. So she takes
// that much off her lease. She may not have seen the step, so Bob also waits that long before he counts a
// grant.
//
// All this holds only for an admitted ledger. Quarantines, reclaims and proofs measure time on the master's
// clock, and any step makes a client distrust it for those.

// LargeStep is the least step that makes a client distrust the server for one MaxTTL, by when every lease has
// ended whose vote the step may have expired. A run of small steps ahead counts by its sum.
const LargeStep = time.Second

// SmallSteps is what a client has seen of a server's clock within the last MaxTTL.
type SmallSteps struct {
	Seen  bool          // there was a step, either way
	Early time.Duration // how long before its time a vote may have ended
}

// stepLog has a run of small steps, of which each came within MaxTTL of the one before.
type stepLog struct {
	ahead    time.Duration // the sum of those ahead
	last     error         // describes the last
	lastSeen time.Time
}

func (l *stepLog) matters(at time.Time, cfg *Settings) bool {
	return l.last != nil && at.Before(l.lastSeen.Add(cfg.Drift.Quarantine(cfg.MaxTTL)))
}

// NoteStep takes a step of the server's clock, and reports whether it is a small one.
func (t *Trust) NoteStep(step clock.Step, seen time.Time, cfg *Settings) (small bool) {
	var ahead time.Duration
	if t.steps.matters(seen, cfg) {
		ahead = t.steps.ahead
	}
	if step.Size > 0 {
		ahead += step.AtMost
	}
	if step.AtMost >= LargeStep || ahead >= LargeStep {
		t.withdraw(clockStepped(step.Size), seen, cfg)
		t.steps = stepLog{} // the distrust outlasts them
		return false
	}
	t.steps = stepLog{ahead: ahead, last: clockStepped(step.Size), lastSeen: seen}
	return true
}

// AllowForSteps adds the recent small steps to the view of a reply. The view must have its ledger's state and
// its look-up already.
func (t *Trust) AllowForSteps(v *View, sent, received time.Time, cfg *Settings) {
	if !t.steps.matters(sent, cfg) {
		return
	}
	v.Steps = SmallSteps{Seen: true, Early: t.steps.ahead}
	if v.Standing != ledger.Admitted {
		v.Distrust = t.steps.last
	}
	// What looks like the server's step ahead may be this machine having stood still. A look-up from before it
	// is then older than it seems, and may name a server that has been deposed since.
	if v.LookUp != nil && v.LookUp.Since.Before(t.steps.lastSeen) {
		aged := *v.LookUp
		aged.Since = aged.Since.Add(-t.steps.ahead)
		v.LookUp, v.LookUpOld = &aged, aged.OlderThan(ConfirmedFor, received)
	}
}
