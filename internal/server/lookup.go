package server

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quorate/quorate/internal/faults"
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/safety"
)

const (
	// watchEvery is how often a server that can be replaced is looked up while it is silent. A
	// holder has about 2.5 s to reach the heir, and each call to a frozen server takes a whole timeout.
	watchEvery = 250 * time.Millisecond
	// mostLookUps bounds those of a lane that hang at the same time.
	mostLookUps = 8
	// reclaimSlack is added to the time for a reclaim, which moves a little from reply to reply.
	reclaimSlack = 20 * time.Millisecond
)

// Need is what a lane needs of a look-up, where a recent one might otherwise be shared.
type Need struct {
	Final bool
	After time.Time // it must begin no sooner
	// Identified is set if the lane is still reading its server's identity, and is closed when that is over.
	Identified <-chan struct{}
}

// lookUps keeps a lane's look-up fresh while the lane is in use. It decides when one is made, and whether a
// batch waits for it; the Topology makes it. In the comments of its fields, "one" is a look-up.
type lookUps struct {
	lane *Lane

	last       atomic.Pointer[safety.LookUp]
	failure    atomic.Pointer[error] // of the last one
	needsFinal atomic.Bool           // a quarantine waits for a final one
	took       atomic.Int64          // how long the last one that named a server did
	used       LastTime              // by a batch that needed one
	locked     LastTime              // a batch has acquired or released
	crowded    atomic.Bool           // the server took many connections between the last two
	watcher    Worker

	mu      sync.Mutex
	running int
	started time.Time     // when the newest one did
	done    chan struct{} // closed when that has ended
	decided time.Time     // the start of the newest one that has ended

	// Only the lane's goroutine touches the rest.
	reclaimAt    time.Time // from then on, one would let a renewal count
	reclaimShard int       // the one that it is for; the earliest, if several wait
	hasReplicas  bool      // as of the last reply
}

// lookUpOutcome is what a lane's look-ups have found so far.
type lookUpOutcome struct {
	last    *safety.LookUp // the last that named any server; may be nil
	failure error          // of the last one, if it failed
}

func (u *lookUps) outcome() lookUpOutcome {
	return lookUpOutcome{u.last.Load(), orNil(u.failure.Load())}
}

// ReclaimAt returns when a renewal that this view refuses should be sent again, or the zero time.
func (v *View) ReclaimAt(cfg *safety.Settings) time.Time {
	if v.AwaitsFinalLookUp() { // the window begins only with the stamp that a later renewal brings about
		return time.Now().Add(LongestBackoff)
	}
	from, awaited := v.AwaitsLookUpFrom(cfg)
	if !awaited {
		return time.Time{}
	}
	return from.Add(reclaimSlack)
}

// react arranges for the look-up that a reply has shown to be needed: a final one before a stamp, one that
// finds the heir of a retired ledger, or one that is late enough for a reclaim.
func (u *lookUps) react(view *View, ops []*Op) {
	switch {
	case view.AwaitsFinalLookUp():
		u.needsFinal.Store(true)
	case view.Standing == ledger.Retired:
		u.startUnlessRecent(view.Server)
	case view.Standing == ledger.Quarantined && slices.ContainsFunc(ops, renews):
		at := view.ReclaimAt(&u.lane.shared.Settings)
		if u.reclaimAt.IsZero() || !at.IsZero() && at.Before(u.reclaimAt) || ops[0].Shard == u.reclaimShard {
			u.reclaimAt, u.reclaimShard = at, ops[0].Shard
		}
	}
}

// refresh is called before each batch, and starts a look-up if one is due. The batch waits for it only if its
// replies would otherwise not count, or give a short lease. While look-ups are failing it never waits, so that
// they do not hold up releases.
func (u *lookUps) refresh(id *safety.Identity, batch []*Op) {
	if id.Unread {
		return
	}
	now, last := time.Now(), u.last.Load()
	needed := slices.ContainsFunc(batch, (*Op).needsLookUp)
	repeatAge, waitAge := u.ages(batch)
	stale := !last.Names(id) || last.OlderThan(repeatAge, now) || u.needsFinal.Load()
	switch {
	case u.failure.Load() != nil:
		u.startUnlessRecent(id)
	case needed && !u.reclaimAt.IsZero() && !now.Before(u.reclaimAt):
		// A holder's reclaim needs a look-up that begins at reclaimAt or later.
		u.await(id, u.reclaimAt)
		u.reclaimAt = time.Time{}
	case needed && (!last.Names(id) || last.OlderThan(waitAge, now)):
		u.await(id, time.Time{})
	// After a pause no look-up is under way, and one this old would cut the lease short.
	case needed && last.OlderThan(u.margin()+time.Duration(u.took.Load()), now) && !u.underWay():
		u.await(id, time.Time{})
	case needed && stale:
		u.startUnlessRecent(id)
	case stale && u.hasReplicas && u.lane.shared.Topology.CallsRoll():
		// Even an idle client goes on calling the roll, to keep the group's record up to date. A replica that
		// the record does not count, or that has restarted since it was written, could not safely take over.
		u.startUnlessRecent(id)
	}
	u.noteUse(batch, now)
}

// ages returns the age of a look-up at which the next begins, and that at which
// the batch waits for it.
func (u *lookUps) ages(batch []*Op) (repeatAge, waitAge time.Duration) {
	l, s := u.lane, u.lane.shared
	longest := s.longestLease()
	repeatAge, waitAge = u.repeatAge(), safety.ConfirmedFor-safety.LapseMargin-2*l.Latency()
	if s.Movable {
		// Where look-ups are slow, waiting for the next would gain nothing.
		waitAge = min(waitAge, u.margin()+longest/6+time.Duration(u.took.Load()))
	}
	if slices.ContainsFunc(batch, confirmsAWin) {
		waitAge = min(waitAge, u.last.Load().WinsWithin(longest)-safety.LapseMargin)
	}
	return repeatAge, waitAge
}

// margin returns the age from which a look-up shortens a lease.
func (u *lookUps) margin() time.Duration {
	if s := u.lane.shared; s.Movable {
		return safety.LookUpMargin(s.longestLease())
	}
	return safety.ConfirmedFor
}

// repeatAge returns the age at which a look-up is repeated. It leaves a busy lane time to have the next one
// within the margin.
func (u *lookUps) repeatAge() time.Duration { return min(safety.LookAgainAt, u.margin()*9/10) }

func (u *lookUps) underWay() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.running > 0
}

func confirmsAWin(op *Op) bool { return op.Verb == ledger.VerbRaise }
func renews(op *Op) bool       { return op.Verb == ledger.VerbRenew }

// await holds the lane up until a look-up has ended that began no sooner than after.
func (u *lookUps) await(id *safety.Identity, after time.Time) {
	u.mu.Lock()
	if u.running == 0 || u.started.Before(after) {
		u.start(id, Need{After: after})
	}
	done := u.done
	u.mu.Unlock()

	l := u.lane
	l.overdueAt.Store(int64(Monotonic(time.Now()) + OverdueAfter))
	l.connectedAt.Store(int64(Forever))
	select {
	case <-done:
	case <-l.ctx.Done():
	}
	l.noteConnected()
	l.overdueAt.Store(0)
}

// startUnlessRecent starts a look-up, unless one runs or has just begun.
func (u *lookUps) startUnlessRecent(id *safety.Identity) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.running == 0 && time.Since(u.started) >= LongestBackoff {
		u.start(id, Need{})
	}
}

// startEarly starts a look-up before the lane knows its server, unless the last will do.
func (u *lookUps) startEarly(identified <-chan struct{}) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.running == 0 && u.last.Load().OlderThan(u.margin(), time.Now()) {
		u.start(u.lane.LastMet(), Need{Identified: identified})
	}
}

// start starts a look-up in the background. It is called under mu.
func (u *lookUps) start(id *safety.Identity, need Need) {
	done, started := make(chan struct{}), time.Now()
	u.running, u.started, u.done = u.running+1, started, done
	l := u.lane
	need.Final = u.needsFinal.Load()
	l.shared.Running.Go(func() {
		defer close(done)
		found, err := l.shared.Topology.LookUp(l, id, need)
		u.finish(started, found, err)
	})
}

// finish takes the outcome of a look-up, unless a later one has overtaken it.
func (u *lookUps) finish(started time.Time, found safety.LookUp, err error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.running--
	if started.Before(u.decided) {
		return
	}
	u.decided = started
	u.needsFinal.Store(false) // the next reply says whether it still does
	if err != nil {
		u.failure.Store(new(unconfirmed(err)))
		return
	}
	u.accept(found)
}

func (u *lookUps) accept(found safety.LookUp) {
	u.took.Store(int64(time.Since(found.Since)))
	u.crowded.Store(isCrowded(u.last.Swap(&found), &found))
	u.failure.Store(nil)
	u.lane.shared.sightings.update(&found)
}

// unconfirmed explains a failed look-up, and keeps its cause if that is a particular one.
func unconfirmed(err error) error {
	cause := faults.CauseOf(err)
	if cause == faults.CauseUnreachable || cause == faults.CauseServerError {
		cause = faults.CauseUnconfirmed
	}
	return faults.Faultf(cause, "it cannot be confirmed as the master: %v", err)
}
