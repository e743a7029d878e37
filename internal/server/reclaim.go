package server

import (
	"errors"
	"os"
	"time"

	"github.com/quorate/quorate/internal/ledger"
)

// A valid lease proves that no rival holds its name. So its holder may reclaim: put its
// vote back on a ledger that forgot, and count it during the quarantine. The danger is a
// rival that has a vote from the forgotten memory, and is still collecting the others.
//
// Such a rival must win within PromptWin of its start and confirmedFor of its look-ups,
// or else have admitted ledgers confirm its votes. A reclaim counts if the lease was
// valid, as it stood, until that time is over.

// PromptWin is how long the round of a new lease may take and need no confirmation.
const PromptWin = time.Second

// Reclaim says when a renewal counts that a quarantined ledger has stored.
type Reclaim uint8

// The answers.
const (
	NoReclaim Reclaim = iota
	// ReclaimWithAll counts if every master has the vote. No rival then has one that stands.
	ReclaimWithAll
	ReclaimWithMajority
)

// forgetting is what a client knows of when a ledger's votes were lost.
type forgetting struct {
	by    time.Time // no later than this
	alone bool      // as Lane has it
}

// Reclaim judges a renewal of a lease that is valid until then.
func (v *View) Reclaim(cfg *Config, valid time.Time) Reclaim {
	// Guessed limits may yet be lowered, with no regard for leases.
	if v.Standing != ledger.Quarantined || !v.Trusted() || v.Basis == ledger.Guessed || v.OtherList > 0 {
		return NoReclaim
	}
	forgot, lag := v.forgetting, time.Duration(0)
	if v.Server.promoted || v.takeover.replicated {
		lag = v.takeover.lag
	}
	replaceable := v.Server.Replaceable || v.Server.promoted || v.takeover.replicated
	outlasts := func(window time.Duration) bool { return !valid.Before(forgot.by.Add(cfg.Drift.Quarantine(window))) }
	gotSlot := cfg.Layout.Cluster && v.Server.former == ""

	switch {
	// Another of its predecessor's replicas may be admitted by a proof, and lack this vote.
	case replaceable && !forgot.alone && !gotSlot:
		return NoReclaim
	// What it forgot may be that it was retired. Only a look-up from then on tells.
	case replaceable && v.lookUp.Since.Before(forgot.by.Add(lag)):
		return NoReclaim
	case outlasts(deposedAfter(lag)):
		return ReclaimWithMajority
	// A predecessor may run on, and give new votes until its look-ups lapse.
	case replaceable || !forgot.alone:
		return NoReclaim
	case outlasts(PromptWin):
		return ReclaimWithMajority
	}
	return ReclaimWithAll
}

// NamedLately reports whether the server's look-up was recent enough for a win at t.
func (v *View) NamedLately(t time.Time) bool { return !v.lookUp.olderThan(confirmedFor, t) }

// forgettingOf goes by the start of the quarantine, as of a reply, and by when the lane
// met its server.
func (l *Lane) forgettingOf(state ledger.State, received time.Time) forgetting {
	elapsed := state.Length - state.Left
	stamped := received.Add(l.shared.Drift.Over(elapsed) - elapsed)
	if !l.alone && stamped.Before(l.arrived) {
		return forgetting{by: l.arrived}
	}
	return forgetting{by: stamped, alone: l.alone}
}

// loss is how a lane lost touch with its server.
type loss struct {
	heard  time.Time // last
	closed bool      // the connection ended, where one to a server that runs on would fall silent
	alone  bool      // as Lane had it
}

// noteLoss keeps the first failure since the server was heard.
func (l *Lane) noteLoss(cause error) {
	closed := !errors.Is(cause, os.ErrDeadlineExceeded) && !errors.Is(cause, ErrNoConnection)
	if l.Borrowed && errors.Is(cause, errIdentityChanged) {
		closed = false // its pool may have opened another connection beside the old one
	}
	l.lost.CompareAndSwap(nil, &loss{heard: l.trust.lastHeard, closed: closed, alone: l.alone})
}

// noteArrival decides whether the server that answers now is in the place of the last
// with none between: it is the same, or was started when that one ended.
func (l *Lane) noteArrival(id *Identity) {
	l.noteLoss(errIdentityChanged) // go-redis may replace a closed connection without a word
	lost, last := l.lost.Load(), l.LastMet()
	same := id.RunID == last.RunID && id.former == last.former
	restarted := id.RunID != last.RunID && id.former == "" && lost.closed && id.started.After(lost.heard)
	l.arrived = time.Now()
	l.alone = lost.alone && (same || restarted) && l.arrived.Sub(lost.heard) < l.shared.MaxTTL
}
