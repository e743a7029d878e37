package server

import (
	"time"

	"github.com/quorate/quorate/clock"
)

// trust is what one client has seen of a server that no ledger can show: a step
// of its clock, or another server in its place. It is never written to a master,
// since it may be this client that is wrong.
type trust struct {
	runID     string
	lastHeard time.Time
	clock     clock.Tracker

	distrust      error // why votes do not count until distrustUntil
	distrustUntil time.Time
}

// meet notes which server answers. If an address moves back to a server whose
// marker is intact, the votes given on the other in between are unknown to it.
func (t *trust) meet(id *Identity, cfg *Config) {
	if t.runID != "" && t.runID != id.RunID {
		t.clock = clock.Tracker{}
		t.withdraw(errMoved, t.lastHeard, cfg)
	}
	t.runID = id.RunID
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
	step, stepped := t.clock.Observe(clock.Sample{
		Sent: Monotonic(sent), Received: Monotonic(received),
		Master: serverTime, Wall: time.Duration(received.UnixNano()),
	}, cfg.Drift)
	t.lastHeard = received
	l.offset.Store(int64(t.clock.Offset()))
	if stepped {
		t.withdraw(clockStepped(step.Size), received, cfg)
		cfg.OnStep(l.shared.Index, step)
	}
	if sent.Before(t.distrustUntil) {
		return t.distrust
	}
	return nil
}
