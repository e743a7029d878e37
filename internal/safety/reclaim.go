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

// WinsWithin returns how long after its start a look-up of a server still serves for a new
// lease. It is at least PromptWin, and leaves a busy lane time for the next look-up.
func WinsWithin(id *Identity, maxTTL time.Duration) time.Duration {
	if id.Replaceable {
		return ConfirmedFor
	}
	return LookUpMargin(maxTTL) + 2*LapseMargin
}

// NamedLately reports whether the server's look-up was recent enough for a win at t.
func (v *View) NamedLately(t time.Time) bool {
	return v.Server.Unread || !v.LookUp.OlderThan(WinsWithin(v.Server, v.TTLCap), t)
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
	case v.Server.Replaceable || v.Server.Promoted || v.Takeover.Replicated:
		return v.reclaimBesideReplicas(outlasts)
	// No client can tell a restart from a new server beside one that still gives votes.
	case !forgot.SameServer && !outlasts(WinsWithin(v.Server, max(cfg.MaxTTL, v.MaxTTL))):
		return NoReclaim
	case outlasts(PromptWin):
		return ReclaimWithMajority
	}
	return ReclaimWithAll
}

func (v *View) reclaimBesideReplicas(outlasts func(time.Duration) bool) Reclaim {
	var lag time.Duration
	if v.Server.Promoted || v.Takeover.Replicated {
		lag = v.Takeover.Lag
	}
	// A group turns to a server that was never promoted only as it restarts, or gets a slot.
	keptItsPlace := v.Forgetting.SameServer || v.Takeover.InGroup && v.Server.Former == ""
	switch {
	// A replica of the server before it may be admitted by a proof, and lack this vote.
	case !keptItsPlace:
		return NoReclaim
	// What it forgot may be that it was retired. Only a look-up from then on tells.
	case v.LookUp.Since.Before(v.Forgetting.By.Add(lag)):
		return NoReclaim
	case !outlasts(DeposedAfter(lag)):
		return NoReclaim
	}
	return ReclaimWithMajority
}
