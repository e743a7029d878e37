package master

import (
	"errors"
	"slices"
	"strings"
	"time"
)

// View is what a lane knew of its server and one ledger when a script's reply came.
// The script's operations share it, and it is never changed.
type View struct {
	Server *Identity
	Ledger // with no Top or Seal where the script had no need to describe it

	named    *endorsement // the last look-up; may be nil
	doubt    error        // the server may have been deposed
	distrust error        // this client saw its clock step, or its address move
	refusal  error        // why the last probe found that it takes no writes
	takeover takeover
}

// look returns the view for a reply, in which the script gave this state.
func (l *lane) look(id *Identity, state string, distrust error, received time.Time) (*View, error) {
	m := l.master
	view := View{Server: id, named: l.witness.last.Load(), distrust: distrust, refusal: l.refusal}
	view.Ledger = Ledger{Standing: Admitted, Listed: true}
	view.Limits, view.Basis = Limits{m.cfg.MaxTTL, m.cfg.MaxTTL}, Set
	if state != "" {
		var err error
		if view.Ledger, err = parseLedger(state); err != nil {
			return nil, err
		}
	}
	view.doubt = l.witness.doubt(view.named, id, received, view.Standing == Unmarked)
	if view.Standing != Admitted {
		view.takeover = m.takeover(view.named)
	}
	// A busy lane sees the same again and again, and allocates nothing.
	if l.view == nil || *l.view != view {
		l.view = new(view)
	}
	if view.Standing == Admitted && (view.doubt == nil || errors.Is(view.doubt, errLapsed)) && distrust == nil {
		m.lastAdmitted.Store(l.view)
	}
	return l.view, nil
}

// Trusted reports whether the ledger is the present master's, by a sound clock.
// Only then may a client go by it, or start or end its quarantine.
func (v *View) Trusted() bool {
	// A quarantine outlasts the distrust of an address that has moved.
	return v.doubt == nil && (v.distrust == nil || v.Standing != Admitted && errors.Is(v.distrust, errMoved))
}

// objection returns why the reply to an operation does not count as a vote, or nil.
func (v *View) objection(cfg *Config, op *Op) error {
	// An idle lane lets its endorsement lapse, which is no fault for a heartbeat.
	if v.doubt != nil && (op.needsEndorsement() || !errors.Is(v.doubt, errLapsed)) {
		return v.doubt
	}
	switch {
	// Elsewhere a vote that was stored speaks for itself, and one that was not has the error.
	case v.refusal != nil && (op.verb == verbProbe || op.verb == verbAcquire && v.Standing != Admitted):
		return v.refusal
	case CauseOf(v.distrust) == CauseClockStep: // it may have cut a quarantine short
		return v.distrust
	case v.OtherList > 0 && v.Standing == Admitted:
		return otherList(cfg.Masters, v.OtherList)
	case op.needsMaxTTL() && v.refuses(cfg.MaxTTL):
		return Faultf(CauseMaxTTL, "this client's MaxTTL of %v is below the deployment's %v: set it to %[2]v "+
			"(WithMaxTTL, or REDLOCK_MAX_TTL), or lower the deployment's with `redlock init --max-ttl`", cfg.MaxTTL, v.MaxTTL)
	case v.Standing == Unmarked:
		return &QuarantineError{Left: v.QuarantineFor(cfg, max(cfg.MaxTTL, v.MaxTTL)).Length, due: true}
	case v.Standing == Quarantined:
		return &QuarantineError{Left: v.Left, due: v.Left == 0}
	}
	return v.distrust
}

// needsMaxTTL reports whether the operation asks for a new lease, or whether one could be had.
func (op *Op) needsMaxTTL() bool {
	return op.verb == verbAcquire || op.verb == verbSwap || op.verb == verbRaise || op.verb == verbProbe
}

// refuses reports whether a client with this MaxTTL would start too short a quarantine,
// were the ledger lost. Limits that are stale or guessed refuse nobody.
func (l *Ledger) refuses(maxTTL time.Duration) bool {
	return maxTTL < l.MaxTTL && l.Standing != Unmarked && l.Basis != Guessed
}

func otherList(own, other int) error {
	noun := "masters"
	if own == 1 {
		noun = "master"
	}
	return Faultf(CauseMasterList, "this client lists %d %s, and others list %d, so their majorities need not meet: "+
		"give all clients the same list, and add or remove one master at a time; "+
		"or to start over, stop all clients and delete the ledgers", own, noun, other)
}

// unwritable returns why a probed server would store no vote, or nil.
func unwritable(answer string) error {
	probed, err := ParseProbe(answer)
	// Without channels, waiters only poll.
	needed := slices.DeleteFunc(probed.Denied, func(command string) bool { return command == "PUBLISH" || command == "SUBSCRIBE" })
	switch {
	case len(needed) > 0:
		return Faultf(CauseAccess, "the ACL denies %s", strings.Join(needed, ", "))
	case probed.refusal != "":
		return explain(errors.New(probed.refusal))
	}
	return err
}

// ValidUntil returns the end of a lease that rests on this view's vote, asked for at
// start; and its TTL, which the deployment's limits may have cut.
func (v *View) ValidUntil(cfg *Config, start time.Time, ttl time.Duration) (time.Time, time.Duration) {
	ttl = min(ttl, v.TTLCap)
	until := cfg.Drift.ValidUntil(start, ttl)
	if v.Server.movable {
		// A server that has taken the address since the look-up gives no vote before this.
		limit := cfg.Drift.ValidUntil(v.named.since, v.TTLCap+lookUpMargin(v.TTLCap))
		if limit.Before(until) {
			until = limit
		}
	}
	return until, ttl
}
