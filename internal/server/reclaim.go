package server

import (
	"time"

	"github.com/quorate/quorate/internal/ledger"
)

// A valid lease proves that no rival holds its name. So its holder may reclaim: put its
// vote back on a ledger that forgot, and count it during the quarantine. The danger is a
// rival that has a vote from the forgotten memory, or from a server that runs on beside
// this one, and is still collecting the others.
//
// Such a rival must win within PromptWin of its start and winsWithin of its look-ups, or
// else have admitted ledgers confirm its votes. A reclaim counts if the lease was valid,
// as it stood, until that time is over.

// PromptWin is how long the round of a new lease may take and need no confirmation.
const PromptWin = time.Second

// winsWithin returns how long after its start a look-up of a server still serves for a new
// lease. It is at least PromptWin, and leaves a busy lane time for the next look-up.
func winsWithin(id *Identity, maxTTL time.Duration) time.Duration {
	if id.Replaceable {
		return confirmedFor
	}
	return lookUpMargin(maxTTL) + 2*lapseMargin
}

// NamedLately reports whether the server's look-up was recent enough for a win at t.
func (v *View) NamedLately(t time.Time) bool {
	return v.Server.unread || !v.lookUp.olderThan(winsWithin(v.Server, v.TTLCap), t)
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

// forgetting is what a client knows of how a ledger's votes were lost.
type forgetting struct {
	by         time.Time // no later than this
	sameServer bool      // the client saw it admitted before, and has not lost sight of it
}

// forgettingOf goes by the start of the quarantine, as of a reply, and by when the lane
// met its server.
func (l *Lane) forgettingOf(id *Identity, state ledger.State, received time.Time) forgetting {
	elapsed := state.Length - state.Left
	stamped := received.Add(l.shared.Drift.Over(elapsed) - elapsed)
	sameServer := l.sawAdmitted(id)
	if !sameServer && stamped.Before(l.identified) {
		return forgetting{by: l.identified}
	}
	return forgetting{by: stamped, sameServer: sameServer}
}

func (l *Lane) sawAdmitted(id *Identity) bool {
	admitted := l.admitted.Load()
	return admitted != nil && admitted.Marker() == id.Marker()
}

// Reclaim judges a renewal of a lease that is valid until then.
func (v *View) Reclaim(cfg *Config, valid time.Time) Reclaim {
	// Guessed limits may yet be lowered, with no regard for leases.
	if v.Standing != ledger.Quarantined || !v.Trusted() || v.Basis == ledger.Guessed || v.OtherList > 0 {
		return NoReclaim
	}
	forgot := v.forgetting
	outlasts := func(window time.Duration) bool { return !valid.Before(forgot.by.Add(cfg.Drift.Quarantine(window))) }
	switch {
	case v.Server.Replaceable || v.Server.promoted || v.takeover.replicated:
		return v.reclaimBesideReplicas(outlasts)
	// No client can tell a restart from a new server beside one that still gives votes.
	case !forgot.sameServer && !outlasts(winsWithin(v.Server, max(cfg.MaxTTL, v.MaxTTL))):
		return NoReclaim
	case outlasts(PromptWin):
		return ReclaimWithMajority
	}
	return ReclaimWithAll
}

func (v *View) reclaimBesideReplicas(outlasts func(time.Duration) bool) Reclaim {
	var lag time.Duration
	if v.Server.promoted || v.takeover.replicated {
		lag = v.takeover.lag
	}
	// A group turns to a server that was never promoted only as it restarts, or gets a slot.
	keptItsPlace := v.forgetting.sameServer || v.takeover.inGroup && v.Server.former == ""
	switch {
	// A replica of the server before it may be admitted by a proof, and lack this vote.
	case !keptItsPlace:
		return NoReclaim
	// What it forgot may be that it was retired. Only a look-up from then on tells.
	case v.lookUp.Since.Before(v.forgetting.by.Add(lag)):
		return NoReclaim
	case !outlasts(deposedAfter(lag)):
		return NoReclaim
	}
	return ReclaimWithMajority
}
