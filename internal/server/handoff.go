package server

import (
	"sync"
	"time"

	"github.com/quorate/quorate/clock"
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/safety"
)

// lastReply is what a lane knew at its last reply, for other goroutines to read.
type lastReply struct {
	mu    sync.Mutex
	view  *View
	clock clock.Tracker
	trust safety.Trust
}

func (r *lastReply) store(view *View, tracked clock.Tracker, trust safety.Trust) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.view, r.clock, r.trust = view, tracked, trust
}

func (r *lastReply) load() (*View, clock.Tracker, safety.Trust) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.view, r.clock, r.trust
}

var anyAcquire = safety.Question{Verb: ledger.VerbAcquire}

// CountHandOff returns the view under which a hand-off counts as a vote, or nil. The waiter offered that vote
// after start.
//
// A hand-off is a grant that arrives as a published message, so no INFO follows it. It could come from a server
// that has restarted or been deposed, or whose clock has expired the last holder's vote early. So it counts
// only if it comes from the server of the lane's last reply, nothing has changed since, and a grant in that
// reply would have counted. One that a best-effort release has made carries no marker, and so never counts for
// a strict waiter.
func (l *Lane) CountHandOff(h *ledger.HandOff, start, now time.Time) *View {
	view, tracked, _ := l.witness.lastReply.load()
	if l.shared.BestEffort {
		return view
	}
	if view == nil || h.History != view.Server.History || h.Marker != view.Server.Marker() || h.Limits != view.Limits {
		return nil
	}
	if view.Steps.Early > 0 { // a grant would have been held back
		return nil
	}
	_, stepped := tracked.Observe(sampleOf(time.Duration(h.Time)*time.Microsecond, start, now), l.shared.Drift)
	if stepped || !view.NamedLately(now) || view.Objection(&l.shared.Settings, anyAcquire, ledger.Result{Status: ledger.Done}) != nil {
		return nil
	}
	return view
}
