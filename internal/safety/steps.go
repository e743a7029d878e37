package safety

import (
	"time"

	"github.com/quorate/quorate/clock"
	"github.com/quorate/quorate/internal/ledger"
)

// Clocks take small steps as a matter of course: a live migration leaves one behind, and NTP
// then sets it right. If each made a client distrust the master, a lone one would lose its
// leases. So a client allows for them instead, for one MaxTTL.
//
// A step back only makes votes stand longer, and the marks keep the tokens in order. It costs
// nothing. A step ahead ends the votes that were given before it early, by its size. So a holder
// takes that much off its validity. The holder may not have seen the step, so a rival also
// waits that long before it counts a grant.
//
// All this holds only for an admitted ledger. Quarantines, reclaims and proofs measure time
// on the master's clock, and any step makes a client distrust it for those.

// LargeStep is the least step that a client does not allow for. Steps ahead add up to it.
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

// AllowForSteps completes the view of a reply, which has its ledger's state and its look-up.
func (t *Trust) AllowForSteps(v *View, sent, received time.Time, cfg *Settings) {
	if !t.steps.matters(sent, cfg) {
		return
	}
	v.Steps = SmallSteps{Seen: true, Early: t.steps.ahead}
	if v.Standing != ledger.Admitted {
		v.Distrust = t.steps.last
	}
	// It may be this client that stood still. Its look-up is then older than it seems.
	if v.LookUp != nil && v.LookUp.Since.Before(t.steps.lastSeen) {
		aged := *v.LookUp
		aged.Since = aged.Since.Add(-t.steps.ahead)
		v.LookUp, v.LookUpOld = &aged, aged.OlderThan(ConfirmedFor, received)
	}
}
