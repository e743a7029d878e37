package safety

import (
	"errors"
	"time"

	"github.com/quorate/quorate/internal/faults"
	"github.com/quorate/quorate/internal/ledger"
)

// View is all that decides whether a script's replies count, and for how long. The caller has already made sure
// that Server ran the script, and was a primary as it did. A view is never changed.
type View struct {
	Server       *Identity
	ledger.State // with no Top or Version where the script had no need to describe it

	Movable       bool    // the master is whichever server a new connection reaches, as it is outside a Cluster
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

// Objection says why a result does not count as a vote, or returns nil. It reads no clock, and changes nothing.
// Only View.Reclaim overrules it, for a holder's renewal.
func (v *View) Objection(cfg *Settings, op Question, result ledger.Result) error {
	deposed := v.mayBeDeposed()
	switch {
	case result.Status == ledger.NoLock:
		return noLock(result.Text)

	// Alice could renew on a deposed primary for ever, while Bob wins on its heir. But an idle client lets its
	// look-up lapse on purpose, so a lapse alone is no fault in a heartbeat or a release.
	case deposed != nil && (op.NeedsLookUp() || !errors.Is(deposed, errLapsed)):
		return deposed
	// The server refuses writes. A request that tries one finds that out by itself. A probe stores no vote, and
	// neither does an acquire in a quarantine, so those are told what the last probe found.
	case v.Refusal != nil && (op.Verb == ledger.VerbProbe || op.Verb == ledger.VerbAcquire && v.Standing != ledger.Admitted):
		return v.Refusal
	// A step of the server's clock may have expired Alice's vote while she is still at work, or have cut a
	// quarantine short.
	case v.Distrust != nil && faults.CauseOf(v.Distrust) == faults.CauseClockStep:
		return v.Distrust

	// This client's majority need not meet that of another list which is in use.
	case v.OtherList > 0 && v.Standing == ledger.Admitted:
		return OtherList(cfg.Masters, v.OtherList)
	// A client with a MaxTTL of 10 s among others with 30 s does no harm until the masters lose their data. If
	// it then comes first, it waits only 10 s beside a lease of 30 s. So it is refused while the mistake still
	// shows.
	case cfg.MaxTTL < v.MaxTTL && v.limitsBind() && op.asksForNewLease():
		return lowMaxTTL(cfg.MaxTTL, v.MaxTTL)

	// A retired primary has left its votes to its heir, and knows nothing of those given there since.
	case v.Standing == ledger.Retired && v.Left > 0:
		return ErrDeposed
	// In the next two cases the server may lack votes that still count; ledger.lua says how that shows. Alice
	// holds on A and B, and B restarts. If B's grants counted at once, Bob would win on B and C.
	case v.Standing == ledger.Unstamped || v.Standing == ledger.Retired:
		wait := v.QuarantineFor(cfg, max(cfg.MaxTTL, v.MaxTTL))
		return &faults.QuarantineError{Left: wait.Length, Reason: v.Reason, Stranger: wait.Stranger, Due: true}
	case v.Standing == ledger.Quarantined:
		// No reclaim counts under guessed limits, so a holder has its client amend the stamp if it knows
		// better.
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

// mayBeDeposed says why another server may stand for the master by now, or returns nil.
func (v *View) mayBeDeposed() error {
	confirmed := v.LookUp.Names(v.Server) && !v.LookUpOld
	// A lone server needs no recent look-up, because ValidUntil shortens its leases by the look-up's age.
	if !v.LookUp.Replaceable() {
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

// limitsBind reports whether the ledger's limits may refuse a client. Those of an unstamped ledger may be from
// an old snapshot, and guessed ones may be another client's mistake, so neither may.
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
	// An address that has moved is no reason to leave a quarantine alone, since that outlasts the distrust.
	return v.mayBeDeposed() == nil && (v.Distrust == nil || v.Standing != ledger.Admitted && errors.Is(v.Distrust, errMoved))
}

// AwaitsFinalLookUp reports whether the ledger cannot be stamped yet, because its look-up is not LookUp.Final.
func (v *View) AwaitsFinalLookUp() bool { return errors.Is(v.mayBeDeposed(), errNotFinal) }

// SeenAdmitted reports whether the ledger is admitted, and nothing speaks against its server except that an
// idle client has not looked it up lately. Even a small step of its clock speaks against it. A later proof
// compares the clock with its last reading from such a view, and must still find that step.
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
		// A new server may have taken the address just after the look-up, while Alice goes on renewing over her
		// open connection to the old one. The new server's quarantine lasts until this limit at least, so her
		// lease has ended before Bob can win there.
		limit := cfg.Drift.ValidUntil(v.LookUp.Since, v.TTLCap+LookUpMargin(v.TTLCap))
		if limit.Before(until) {
			until = limit
		}
	}
	return until, ttl
}
