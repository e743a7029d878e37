package safety

import "time"

// Trust is what one client has seen of a server that no ledger can show: a step
// of its clock, or another server in its place. It is never written to a master,
// since it may be this client that is wrong.
type Trust struct {
	Server    *Identity // the last that answered; may be nil
	LastHeard time.Time // or when the client began to ask, which errs towards a longer distrust

	distrust      error // why votes do not count until distrustUntil
	distrustUntil time.Time
	steps         stepLog
}

// Meet notes which server answers. If an address moves back to a server whose
// marker is intact, the votes given on the other in between are unknown to it. One that
// was promoted in place of the other can have no marker from before.
func (t *Trust) Meet(id *Identity, cfg *Settings) {
	if t.Server != nil && t.Server.RunID != id.RunID && id.Former != t.Server.History {
		t.withdraw(errMoved, t.LastHeard, cfg)
	}
	t.Server = id
}

func (t *Trust) withdraw(why error, from time.Time, cfg *Settings) {
	if until := from.Add(cfg.Drift.Quarantine(cfg.MaxTTL)); until.After(t.distrustUntil) {
		t.distrust, t.distrustUntil = why, until
	}
}

// Distrust returns why the reply to a request that was sent then does not count, or nil.
func (t *Trust) Distrust(sent time.Time) error {
	if sent.Before(t.distrustUntil) {
		return t.distrust
	}
	return nil
}
