package server

import (
	"strings"
	"time"

	"github.com/quorate/quorate/internal/faults"
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/safety"
)

// Operators want to know why a master is in quarantine. Nothing in this file bears on how long
// that lasts, or on any vote.

// justStarted is how soon after a server's start a quarantine is put down to that start.
const justStarted = time.Minute

// reasonFor says why a view's ledger is not admitted. The reply came at received.
func (w *witness) reasonFor(view *View, received time.Time) faults.Reason {
	s := w.shared
	// A Cluster's lane hears of many ledgers, and what it knew of one says nothing of the next.
	if s.Layout.Cluster {
		return reasonOf(view, nil, true, received)
	}
	// Stamps and renewals overwrite the evidence, so the first sight of a quarantine tells the most.
	last := w.view
	if last != nil && last.Standing != ledger.Admitted && last.Server.Marker() == view.Server.Marker() && w.heard.Within(inSightFor) {
		return last.Reason
	}
	return reasonOf(view, s.lastAdmitted.Load(), false, received)
}

// reasonOf goes by a ledger, and by the last view in which the master was admitted, which may be nil.
func reasonOf(view, before *View, cluster bool, now time.Time) faults.Reason {
	id, found := view.Server, foundMarker(view.State)
	sawThis := before != nil && id.Wrote(before.Server.Marker())
	sawAnother := before != nil && !sawThis
	anothersLedger := found != "" && !id.Wrote(found)
	began := now.Add(view.Left - view.Length)

	switch {
	case view.Standing == ledger.Retired, found != "" && !anothersLedger:
		return faults.ReasonUnknown
	case anothersLedger && cluster && !id.Promoted:
		return faults.ReasonMigrated
	// A node that was promoted long ago may have been handed the slot since.
	case anothersLedger && cluster && view.Predecessor == nil:
		return faults.ReasonPromotedOrMigrated
	case (sawAnother || anothersLedger) && id.Promoted:
		return faults.ReasonPromoted
	case sawAnother || anothersLedger:
		return faults.ReasonRestarted
	// Replicas that return, or a change of their record, stamp a ledger that has lost nothing.
	case view.Standing == ledger.Quarantined && sawThis && (keepsRecord(view.LookUp) || keepsRecord(before.LookUp)):
		return faults.ReasonRegrouped
	case sawThis:
		return faults.ReasonFlushed
	case began.Sub(id.Started) < justStarted && !id.Promoted:
		return faults.ReasonStarted
	case id.Promoted || keepsRecord(view.LookUp):
		return faults.ReasonUnknown
	}
	return faults.ReasonUnused
}

// foundMarker returns the marker that a ledger had before its quarantine, or "" if it had none
// or no longer tells.
func foundMarker(state ledger.State) string {
	marker := state.Replaced
	if state.Standing == ledger.Unstamped {
		_, rest, _ := strings.Cut(state.Version, "/") // version in state.lua has the marker second
		marker, _, _ = strings.Cut(rest, "/")
	}
	return strings.TrimPrefix(marker, "-")
}

// keepsRecord reports whether a look-up, which may be nil, found replicas or a lag on record.
func keepsRecord(named *safety.LookUp) bool {
	return named != nil && (named.Servers > 1 || named.Lag > 0)
}
