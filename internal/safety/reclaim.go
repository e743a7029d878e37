package safety

import (
	"time"

	"github.com/quorate/quorate/internal/ledger"
)

// A valid lease proves that no rival holds its name. So its holder may reclaim: put its vote back on a ledger
// that forgot, and count it during the quarantine. The danger is a rival who got a vote before it was
// forgotten, and is still collecting the others:
//
//	1. Alice holds on A and B, and Bob gets the vote of C.
//	2. C restarts, and Alice reclaims there. She now counts A and C.
//	3. Her vote on B expires, and Bob's delayed request arrives there. He counts B and C.
//
// Two rules prevent this together. Bob must win within PromptWin of his start and within WinsWithin of his
// look-ups, or else have admitted ledgers confirm his votes, which C cannot do; package acquire sees to that.
// And Alice's reclaim counts only if her lease, before this renewal, was valid until Bob's time had to be up.
// Her vote on B then stands for as long as Bob could win without asking again.
//
// That is the rule for a server with no replicas. Reclaim has two more cases: a shorter lease will do if
// every master has Alice's vote, and where there are replicas she must wait out the window instead.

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

// Reclaim says on what condition a renewal counts, once a ledger in quarantine has stored it.
type Reclaim uint8

// The answers.
const (
	NoReclaim Reclaim = iota
	// ReclaimWithAll counts if every master has the vote. The lease may be too short to outlast a prompt win,
	// but no master is left on which a rival could complete one.
	ReclaimWithAll
	ReclaimWithMajority
)

// Forgetting is what a client knows of how a ledger's votes were lost.
type Forgetting struct {
	By         time.Time // no later than this
	SameServer bool      // the client saw it admitted before, and has not lost sight of it
}

// ForgettingOf returns by when a ledger had lost its votes, given its state in a reply, and when the client met
// the server. The stamp came after the loss, so its time will do for a server that the client knew. Another
// server may have been stamped long before it took the address, so there the meeting counts if it is later.
func ForgettingOf(cfg *Settings, state ledger.State, received, met time.Time, sameServer bool) Forgetting {
	elapsed := state.Length - state.Left
	stamped := received.Add(cfg.Drift.Over(elapsed) - elapsed)
	if !sameServer && stamped.Before(met) {
		return Forgetting{By: met}
	}
	return Forgetting{By: stamped, SameServer: sameServer}
}

// Reclaim judges the renewal of a lease that, as it stood before, ends at valid.
func (v *View) Reclaim(cfg *Settings, valid time.Time) Reclaim {
	// Guessed limits may yet be lowered, with no regard for leases.
	if v.Standing != ledger.Quarantined || !v.Trusted() || v.Basis == ledger.Guessed || v.OtherList > 0 {
		return NoReclaim
	}
	forgot := v.Forgetting
	outlasts := func(d time.Duration) bool { return !valid.Before(forgot.By.Add(cfg.Drift.Quarantine(d))) }
	switch {
	case v.sharesItsPlace():
		return v.reclaimAfterWindow(cfg)
	// No client can tell a restart from a new server beside one that is still running. If Alice renews here,
	// her vote on the old one expires, and Bob could win there for as long as his last look-up serves. So her
	// lease must outlast that too.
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

// reclaimAfterWindow judges a renewal on a server that shares its place.
//
// Once Alice renews here, her vote on the predecessor runs out, and Bob could win there while his look-up still
// names it. Or another replica could be promoted and proven from the predecessor's votes, which lack her
// reclaim. Neither can happen if a look-up that began a whole window after the stamp still names this server.
//
// A proof on this ledger must be ruled out as well, because it would overwrite her vote with its older
// deadline. Her renewal does that in the Lua, once it is late enough.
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
