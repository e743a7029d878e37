package server

import (
	"cmp"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/quorate/quorate/internal/faults"
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/safety"
)

// lookUps keeps a lane's look-up fresh, and only while the lane is in use.
type lookUps struct {
	lane *Lane

	last       atomic.Pointer[safety.LookUp]
	failure    atomic.Pointer[error] // of the last one
	running    atomic.Bool
	needsFinal atomic.Bool  // a quarantine waits for a final one
	took       atomic.Int64 // how long the last one that named a server did

	// Only the lane's goroutine touches the rest.
	done    chan struct{} // closed when the last one has ended
	started time.Time
}

// lookUpOutcome is what a lane's look-ups have found so far.
type lookUpOutcome struct {
	last    *safety.LookUp // the last that named any server; may be nil
	failure error          // of the last one, if it failed
}

func (u *lookUps) outcome() lookUpOutcome {
	return lookUpOutcome{u.last.Load(), orNil(u.failure.Load())}
}

// react asks for the look-up that a reply has shown to be needed.
func (u *lookUps) react(view *View) {
	switch {
	case view.AwaitsFinalLookUp():
		u.needsFinal.Store(true)
	case view.Standing == ledger.Retired:
		u.start(view.Server, false)
	}
}

// NeedsFinal reports whether a quarantine waits for a final look-up.
func (l *Lane) NeedsFinal() bool { return l.lookUps.needsFinal.Load() }

// refresh starts a look-up if the batch will need one. It waits for it only
// if there is nothing to go on, so a failing look-up does not hold up releases.
func (u *lookUps) refresh(id *safety.Identity, batch []*Op) {
	if id.Unread {
		return
	}
	l := u.lane
	now, last, failing := time.Now(), u.last.Load(), u.failure.Load() != nil
	defer u.notePromotion(id)
	renewAt, waitAt := u.ages()
	if slices.ContainsFunc(batch, confirmsAWin) {
		waitAt = min(waitAt, safety.WinsWithin(id, u.longestLease())-safety.LapseMargin)
	}
	fresh := last.Names(id) && !last.OlderThan(renewAt, now) && !u.needsFinal.Load()
	if id.Replaceable && u.started.IsZero() {
		fresh = false // a look-up of its own leaves the connection that a proof needs
	}
	if !failing && (fresh || !slices.ContainsFunc(batch, (*Op).needsLookUp)) {
		return
	}
	lapsed := !failing && (!last.Names(id) || last.OlderThan(waitAt, now))
	u.start(id, lapsed)
	if lapsed {
		l.overdueAt.Store(int64(Monotonic(now) + OverdueAfter))
		l.connectedAt.Store(int64(Forever))
		<-u.done
		l.noteConnected()
		l.overdueAt.Store(0)
	}
}

// start starts one, unless one runs, or has just begun and this one is not urgent.
func (u *lookUps) start(id *safety.Identity, urgent bool) {
	if u.running.Load() || !urgent && time.Since(u.started) < LongestBackoff {
		return
	}
	done := make(chan struct{})
	u.done, u.started = done, time.Now()
	u.running.Store(true)
	u.lane.shared.Running.Go(func() {
		defer close(done)
		defer u.running.Store(false)
		u.lookUp(id)
	})
}

// ages returns the age of a look-up at which the next begins, and that at which
// calls wait for it.
func (u *lookUps) ages() (renewAt, waitAt time.Duration) {
	l := u.lane
	waitAt = safety.ConfirmedFor - safety.LapseMargin - 2*l.Latency()
	if !l.shared.Movable {
		return safety.LookAgainAt, waitAt
	}
	longest := u.longestLease()
	margin := safety.LookUpMargin(longest)
	// Where look-ups are slow, waiting for the next would gain nothing.
	return margin, min(waitAt, margin+longest/6+time.Duration(u.took.Load()))
}

func (u *lookUps) longestLease() time.Duration {
	s := u.lane.shared
	return min(s.MaxTTL, cmp.Or(s.Limits().TTLCap, Forever))
}

func confirmsAWin(op *Op) bool { return op.Verb == ledger.VerbRaise }

// notePromotion adds to the lane's identity a promotion that only a look-up shows.
func (u *lookUps) notePromotion(id *safety.Identity) {
	if last := u.last.Load(); last != nil && last.Promoted && !id.Promoted {
		promoted := *id
		promoted.Promoted = true
		u.lane.witness.identity.Store(&promoted)
	}
}

func (u *lookUps) lookUp(id *safety.Identity) {
	found, err := u.lane.shared.Topology.LookUp(u.lane, id)
	u.needsFinal.Store(false) // the next reply says whether it still does
	switch {
	case err == nil:
		u.accept(found)
	case id.Replaceable || errors.Is(err, safety.ErrDeposed) || u.failure.Load() != nil:
		u.failure.Store(new(unconfirmed(err)))
	default:
		// Nothing is promoted in place of a server that never had a replica. So it may
		// go on voting while it only takes no new connection.
		u.accept(safety.LookUp{Since: time.Now(), Final: true, Server: id})
	}
}

func (u *lookUps) accept(found safety.LookUp) {
	u.took.Store(int64(time.Since(found.Since)))
	u.last.Store(&found)
	u.failure.Store(nil)
}

// unconfirmed explains a failed look-up, and keeps its cause if that is a particular one.
func unconfirmed(err error) error {
	cause := faults.CauseOf(err)
	if cause == faults.CauseUnreachable || cause == faults.CauseServerError {
		cause = faults.CauseUnconfirmed
	}
	return faults.Faultf(cause, "it cannot be confirmed as the master: %v", err)
}
