package server

import (
	"time"

	"github.com/quorate/quorate/clock"
)

// trust is what one client has seen of a server that no ledger can show: a step
// of its clock, or another server in its place. It is never written to a master,
// since it may be this client that is wrong.
type trust struct {
	server    *Identity // the last that answered; may be nil
	lastHeard time.Time // or when the lane began, which errs towards a longer distrust
	clock     clock.Tracker

	distrust      error // why votes do not count until distrustUntil
	distrustUntil time.Time
}

// meet notes which server answers. If an address moves back to a server whose
// marker is intact, the votes given on the other in between are unknown to it. One that
// was promoted in place of the other can have no marker from before.
func (t *trust) meet(id *Identity, cfg *Config) {
	if t.server != nil && t.server.RunID != id.RunID {
		t.clock = clock.Tracker{}
		if id.former != t.server.history {
			t.withdraw(errMoved, t.lastHeard, cfg)
		}
	}
	t.server = id
}

func (t *trust) withdraw(why error, from time.Time, cfg *Config) {
	if until := from.Add(cfg.Drift.Quarantine(cfg.MaxTTL)); until.After(t.distrustUntil) {
		t.distrust, t.distrustUntil = why, until
	}
}

// checkClock takes a reading of the server's clock, and returns why this client
// distrusts the server now, or nil.
func (l *Lane) checkClock(serverTime time.Duration, sent, received time.Time) error {
	t, cfg := &l.trust, l.shared.Config
	step, stepped := t.clock.Observe(sampleOf(serverTime, sent, received), cfg.Drift)
	t.lastHeard = received
	l.offset.Store(int64(t.clock.Offset()))
	if stepped && !cfg.BestEffort { // which cannot tell a step from another server
		t.withdraw(clockStepped(step.Size), received, cfg)
		cfg.OnStep(l.shared.Index, step)
	}
	if sent.Before(t.distrustUntil) {
		return t.distrust
	}
	return nil
}

func sampleOf(serverTime time.Duration, sent, received time.Time) clock.Sample {
	return clock.Sample{Sent: Monotonic(sent), Received: Monotonic(received), Master: serverTime, Wall: time.Duration(received.UnixNano())}
}
