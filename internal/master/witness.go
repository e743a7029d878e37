package master

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/quorate/quorate/clock"
)

// A deposed master does not know that it is, and goes on renewing for the clients
// that still reach it. So where a server can be replaced, its votes count only for
// vouchedFor after the start of a look-up that named it. Its successor waits
// deposedWithin longer than any other master, from a look-up that names the successor.
const (
	vouchedFor    = 3 * time.Second
	deposedWithin = vouchedFor + time.Second
	lookAgainAt   = vouchedFor / 2 // so that a busy lane never waits for a look-up
	// An endorsement with less than this left, beside two round trips, is not relied
	// on: it might lapse before the reply is in.
	lapseMargin = 250 * time.Millisecond
)

var (
	errDeposed     = errors.New("another server has taken its place")
	errUnconfirmed = errors.New("promoted, and not yet confirmed by a majority of the other masters")
)

// endorsement is the result of a look-up that named a server.
type endorsement struct {
	since time.Time // no part of the look-up was sent before this
	// final is set if no later look-up can name the server's predecessor. Only then
	// may its quarantine begin.
	final bool
	// promoted is set if the look-up shows that the server may have been promoted.
	// One that has restarted since shows no sign of it.
	promoted bool
	// These say whom it names. A server that was demoted and promoted again needs a new one.
	runID, former string
}

// witness keeps a lane's endorsement fresh, and only while the lane is in use.
type witness struct {
	last    atomic.Pointer[endorsement]
	failure atomic.Pointer[error] // of the last look-up
	// unconfirmed is set while a quarantine waits for a final endorsement.
	unconfirmed atomic.Bool

	// Only the lane's goroutine touches the rest.
	looking  chan struct{} // closed when the last look-up has ended
	lookedAt time.Time
}

// seekEndorsement starts a look-up if the batch will need one. It waits for it only
// if there is nothing to go on, so a failing look-up does not hold up releases.
func (l *lane) seekEndorsement(id *Identity, batch []*Op) {
	w := &l.witness
	if !id.replaceable {
		return
	}
	now, last, failing := time.Now(), w.last.Load(), w.failure.Load() != nil
	defer l.notePromotion(id)
	fresh := last.names(id, now, lookAgainAt) && !w.unconfirmed.Load()
	if !failing && (fresh || !slices.ContainsFunc(batch, (*Op).needsEndorsement)) {
		return
	}
	lapsed := !failing && !last.names(id, now, vouchedFor-lapseMargin-2*time.Duration(l.latency.Load()))
	if w.idle() && (lapsed || now.Sub(w.lookedAt) >= lastBackoff) {
		looking := make(chan struct{})
		w.looking, w.lookedAt = looking, now
		l.master.running.Go(func() {
			defer close(looking)
			l.lookUp(id)
		})
	}
	if lapsed {
		l.overdueAt.Store(int64(Monotonic(now) + overdueAfter))
		<-w.looking
		l.overdueAt.Store(0)
	}
}

// names reports whether e, which may be nil, is of this server and younger than maxAge.
func (e *endorsement) names(id *Identity, now time.Time, maxAge time.Duration) bool {
	return e != nil && e.runID == id.RunID && e.former == id.former && !clock.Passed(now, e.since.Add(maxAge))
}

// notePromotion adds to the lane's identity a promotion that only a look-up shows.
func (l *lane) notePromotion(id *Identity) {
	if last := l.witness.last.Load(); last != nil && last.promoted && !id.promoted {
		promoted := *id
		promoted.promoted = true
		l.identity.Store(&promoted)
	}
}

func (op *Op) needsEndorsement() bool { return op.verb != verbSweep && op.verb != verbRelease }

func (w *witness) idle() bool {
	select {
	case <-w.looking:
		return true
	default:
		return w.looking == nil
	}
}

func (l *lane) lookUp(id *Identity) {
	found, err := l.master.topology.endorse(l, id)
	l.witness.unconfirmed.Store(false) // the next reply says whether it still is
	if err != nil {
		l.witness.failure.Store(new(fmt.Errorf("it cannot be confirmed as the master: %w", err)))
		return
	}
	found.runID, found.former = id.RunID, id.former
	l.witness.last.Store(&found)
	l.witness.failure.Store(nil)
}

var errLapsed = errors.New("it has not been confirmed as the master lately")

// doubt returns why a reply that came at received may be a deposed master's, or nil.
func (w *witness) doubt(id *Identity, received time.Time, unmarked bool) error {
	if !id.replaceable {
		return nil
	}
	last := w.last.Load()
	if !last.names(id, received, vouchedFor) {
		if failure := w.failure.Load(); failure != nil {
			return *failure
		}
		return errLapsed
	}
	if unmarked && id.Promoted() && !last.final {
		w.unconfirmed.Store(true)
		return errUnconfirmed
	}
	if unmarked && last.promoted && !id.Promoted() {
		return errLapsed // the look-up ended during the call, and the next call knows of it
	}
	return nil
}
