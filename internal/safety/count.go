package safety

import (
	"errors"
	"time"

	"github.com/quorate/quorate/internal/faults"
	"github.com/quorate/quorate/internal/ledger"
)

// View is all that decides whether a script's replies count, and for how long. The
// exchange has already shown that Server ran the script, as a master. A view is never changed.
type View struct {
	Server       *Identity
	ledger.State // with no Top or Version where the script had no need to describe it

	Movable       bool    // the master is whichever server a new connection reaches
	LookUp        *LookUp // the last that named any server; may be nil
	LookUpFailure error   // of the last look-up, if it failed
	LookUpOld     bool    // it began over ConfirmedFor before the reply
	Distrust      error   // this client saw the server's clock step, or its address move
	Refusal       error   // why the last probe found that the server takes no writes
	Steps         SmallSteps

	// The rest is set only for a ledger that is not admitted.
	Arrival    Arrival
	Forgetting Forgetting
	Provable   bool          // it is time to try a proof that ends the quarantine
	Reason     faults.Reason // only for messages
}

// Question is what the rules need to know of a request.
type Question struct {
	Verb ledger.Verb
	Idle bool // it is part of the heartbeat
}

// Objection says why a result does not count as a vote, or returns nil. It reads no
// clock, and changes nothing. Only View.Reclaim overrules it, for a holder's renewal.
func (v *View) Objection(cfg *Settings, op Question, result ledger.Result) error {
	deposed := v.mayBeDeposed()
	switch {
	case result.Status == ledger.NoLock:
		return noLock(result.Text)

	// An idle lane lets its look-up lapse, which is no fault for a heartbeat.
	case deposed != nil && (op.NeedsLookUp() || !errors.Is(deposed, errLapsed)):
		return deposed
	// Elsewhere a vote that was stored speaks for itself, and one that was not has the error.
	case v.Refusal != nil && (op.Verb == ledger.VerbProbe || op.Verb == ledger.VerbAcquire && v.Standing != ledger.Admitted):
		return v.Refusal
	// A step may have cut votes short, and a quarantine too.
	case v.Distrust != nil && faults.CauseOf(v.Distrust) == faults.CauseClockStep:
		return v.Distrust

	// The client's settings would give a second holder, now or after a loss of data.
	case v.OtherList > 0 && v.Standing == ledger.Admitted:
		return OtherList(cfg.Masters, v.OtherList)
	case cfg.MaxTTL < v.MaxTTL && v.limitsBind() && op.asksForNewLease():
		return lowMaxTTL(cfg.MaxTTL, v.MaxTTL)

	// The server may lack votes that still count.
	case v.Standing == ledger.Retired && v.Left > 0:
		return ErrDeposed
	case v.Standing == ledger.Unstamped || v.Standing == ledger.Retired:
		wait := v.QuarantineFor(cfg, max(cfg.MaxTTL, v.MaxTTL))
		return &faults.QuarantineError{Left: wait.Length, Reason: v.Reason, Stranger: wait.Stranger, Due: true}
	case v.Standing == ledger.Quarantined:
		hindersReclaim := op.Verb == ledger.VerbRenew && v.Basis == ledger.Guessed
		replicated := v.LookUp != nil && v.LookUp.Servers > 1 && cfg.Lag == 0
		return &faults.QuarantineError{
			Left: v.Left, Reason: v.Reason, Stranger: v.Stranger, Replicated: replicated, Due: v.Left == 0 || v.Provable || hindersReclaim,
		}
	case v.Distrust != nil:
		return v.Distrust

	case result.Status == ledger.NotDone:
		return ledger.ErrMalformed
	}
	return nil
}

// mayBeDeposed says why another server may be the master by now, or returns nil.
func (v *View) mayBeDeposed() error {
	confirmed := v.LookUp.Names(v.Server) && !v.LookUpOld
	if !v.LookUp.Replaceable() { // the age of its look-up bounds the lease instead
		confirmed = v.LookUp.Names(v.Server) && v.LookUpFailure == nil
	}
	switch {
	case v.Server.Unread:
	case !confirmed && v.LookUpFailure != nil:
		return v.LookUpFailure
	case !confirmed:
		return errLapsed
	case v.Standing == ledger.Unstamped && !v.LookUp.Final:
		return errNotFinal
	}
	return nil
}

// named returns the last look-up if that named this server, and otherwise an empty one.
func (v *View) named() LookUp {
	if !v.LookUp.Names(v.Server) {
		return LookUp{}
	}
	return *v.LookUp
}

// limitsBind reports whether the limits may refuse a client. Stale or guessed ones may not.
func (v *View) limitsBind() bool { return v.Standing != ledger.Unstamped && v.Basis != ledger.Guessed }

// NeedsLookUp reports whether the reply is of use only from a server that a look-up has named lately.
func (op Question) NeedsLookUp() bool { return !op.Idle && op.Verb != ledger.VerbRelease }

// asksForNewLease includes a probe, which asks whether one could be had.
func (op Question) asksForNewLease() bool {
	return op.Verb == ledger.VerbAcquire || op.Verb == ledger.VerbSwap || op.Verb == ledger.VerbRaise || op.Verb == ledger.VerbProbe
}

// Trusted reports whether the ledger is the present master's, by a sound clock.
// Only then may a client go by it, or start or end its quarantine.
func (v *View) Trusted() bool {
	// A quarantine outlasts the distrust of an address that has moved.
	return v.mayBeDeposed() == nil && (v.Distrust == nil || v.Standing != ledger.Admitted && errors.Is(v.Distrust, errMoved))
}

// AwaitsFinalLookUp reports whether the ledger's quarantine cannot begin without one.
func (v *View) AwaitsFinalLookUp() bool { return errors.Is(v.mayBeDeposed(), errNotFinal) }

// SeenAdmitted reports whether the ledger is admitted, and nothing speaks against its server
// but that an idle client has not looked it up lately. Proofs build on this, so even a small step does.
func (v *View) SeenAdmitted() bool {
	deposed := v.mayBeDeposed()
	return v.Standing == ledger.Admitted && v.Distrust == nil && !v.Steps.Seen && (deposed == nil || errors.Is(deposed, errLapsed))
}

// ValidUntil returns the end of a lease that rests on this view's vote, asked for at
// start; and its TTL, which the deployment's limits may have cut.
func (v *View) ValidUntil(cfg *Settings, start time.Time, ttl time.Duration) (time.Time, time.Duration) {
	ttl = min(ttl, v.TTLCap)
	until := cfg.Drift.ValidUntil(start, ttl)
	if v.Movable {
		// A server that has taken the address since the look-up gives no vote before this.
		limit := cfg.Drift.ValidUntil(v.LookUp.Since, v.TTLCap+LookUpMargin(v.TTLCap))
		if limit.Before(until) {
			until = limit
		}
	}
	return until, ttl
}
