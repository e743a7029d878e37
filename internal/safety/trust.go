package safety

import "time"

// Trust is what one client has seen of a server that no ledger can show: a step of its clock, or another server
// in its place. It is never written to a master, since it may be this client that was paused or misrouted, and
// it must not stop all the others.
type Trust struct {
	Server    *Identity // the last that answered; may be nil
	LastHeard time.Time // or when the client began to ask, which errs towards a longer distrust

	distrust      error // why votes do not count until distrustUntil
	distrustUntil time.Time
	steps         stepLog
}

// Meet records which server answers, and distrusts it for one MaxTTL if it has taken another's place.
//
// Suppose that an address moves from one server to a second, where Alice wins, and then back. The first one's
// marker is intact, so it has no quarantine, and would grant her name to Bob. A server that was promoted in
// place of the last is exempt: the promotion has changed its marker, so it gets a quarantine in any case.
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

// Distrust returns why the reply to a request does not count, or nil. It goes by when the request was sent,
// because the server may have run it at any time since.
func (t *Trust) Distrust(sent time.Time) error {
	if sent.Before(t.distrustUntil) {
		return t.distrust
	}
	return nil
}
