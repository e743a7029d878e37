package safety

import (
	"time"

	"github.com/quorate/quorate/internal/ledger"
)

// A valid lease proves that no rival holds its name. So its holder may reclaim: put its
// vote back on a ledger that forgot, and count it during the quarantine. The danger is a
// rival that has a vote from the forgotten memory, or from a server that runs on beside
// this one, and is still collecting the others.
//
// Such a rival must win within PromptWin of its start and WinsWithin of its look-ups, or
// else have admitted ledgers confirm its votes. A reclaim counts if the lease was valid,
// as it stood, until that time is over.

// PromptWin is how long the round of a new lease may take and need no confirmation.
const PromptWin = time.Second

// WinsWithin returns how long after its start a look-up, which may be nil, still serves for a new
// lease. It is at least PromptWin, and leaves a busy lane time for the next look-up.
func (l *LookUp) WinsWithin(maxTTL time.Duration) time.Duration {
	if l.Replaceable() {
		return ConfirmedFor
	}
	return LookUpMargin(maxTTL) + 2*LapseMargin
}

// NamedLately reports whether the server's look-up was recent enough for a win at t.
func (v *View) NamedLately(t time.Time) bool {
	return v.Server.Unread || !v.LookUp.OlderThan(v.LookUp.WinsWithin(v.TTLCap), t)
}

// Reclaim says when a renewal counts that a quarantined ledger has stored.
type Reclaim uint8

// The answers.
const (
	NoReclaim Reclaim = iota
	// ReclaimWithAll counts if every master has the vote. No rival then has one that stands.
	ReclaimWithAll
	ReclaimWithMajority
)

// Forgetting is what a client knows of how a ledger's votes were lost.
type Forgetting struct {
	By         time.Time // no later than this
	SameServer bool      // the client saw it admitted before, and has not lost sight of it
}

// ForgettingOf goes by the start of the quarantine, as of a reply that was received then, and
// by when the client met the server.
func ForgettingOf(cfg *Settings, state ledger.State, received, met time.Time, sameServer bool) Forgetting {
	elapsed := state.Length - state.Left
	stamped := received.Add(cfg.Drift.Over(elapsed) - elapsed)
	if !sameServer && stamped.Before(met) {
		return Forgetting{By: met}
	}
	return Forgetting{By: stamped, SameServer: sameServer}
}

// Reclaim judges a renewal of a lease that is valid until then.
func (v *View) Reclaim(cfg *Settings, valid time.Time) Reclaim {
	// Guessed limits may yet be lowered, with no regard for leases.
	if v.Standing != ledger.Quarantined || !v.Trusted() || v.Basis == ledger.Guessed || v.OtherList > 0 {
		return NoReclaim
	}
	forgot := v.Forgetting
	outlasts := func(window time.Duration) bool { return !valid.Before(forgot.By.Add(cfg.Drift.Quarantine(window))) }
	switch {
	case v.sharesItsPlace():
		return v.reclaimAfterWindow(cfg)
	// No client can tell a restart from a new server beside one that still gives votes.
	case !forgot.SameServer && !outlasts(v.LookUp.WinsWithin(max(cfg.MaxTTL, v.MaxTTL))):
		return NoReclaim
	case outlasts(PromptWin):
		return ReclaimWithMajority
	}
	return ReclaimWithAll
}

// sharesItsPlace reports whether another server than this one may have given, or may yet give, the
// master's vote.
func (v *View) sharesItsPlace() bool {
	return v.LookUp.Replaceable() || v.mayHavePredecessor() || v.isStranger()
}

// reclaimAfterWindow judges a renewal on a server that shares its place. Once the holder renews
// here, its vote on the other server runs out, and a rival could win there. So the other must have
// stopped voting for good, and no proof may let a sibling vote without this vote. Both are so if
// a look-up that began a whole window after the stamp still names this server.
func (v *View) reclaimAfterWindow(cfg *Settings) Reclaim {
	if _, awaited := v.AwaitsLookUpFrom(cfg); awaited || v.MayBeProven() {
		return NoReclaim
	}
	return ReclaimWithMajority
}

// AwaitsLookUpFrom reports whether a reclaim has to wait for a look-up that begins at from or later.
func (v *View) AwaitsLookUpFrom(cfg *Settings) (from time.Time, awaited bool) {
	if v.Standing != ledger.Quarantined || !v.sharesItsPlace() {
		return from, false
	}
	from = v.Forgetting.By.Add(cfg.Drift.Quarantine(v.Window()))
	return from, v.named().Since.Before(from)
}
