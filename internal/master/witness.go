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
	runID string
}

// witness keeps a lane's endorsement fresh, and only while the lane is in use.
type witness struct {
	last    atomic.Pointer[endorsement]
	failure atomic.Pointer[error] // of the last look-up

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
	known := last != nil && last.runID == id.RunID
	if !failing && (known && !clock.Passed(now, last.since.Add(lookAgainAt)) && (last.final || !id.Promoted()) ||
		!slices.ContainsFunc(batch, (*Op).needsEndorsement)) {
		return
	}
	lapsed := !failing && (!known || clock.Passed(now, last.since.Add(vouchedFor-overdueAfter)))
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
	if err != nil {
		l.witness.failure.Store(new(fmt.Errorf("it cannot be confirmed as the master: %w", err)))
		return
	}
	found.runID = id.RunID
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
	if last == nil || last.runID != id.RunID || clock.Passed(received, last.since.Add(vouchedFor)) {
		if failure := w.failure.Load(); failure != nil {
			return *failure
		}
		return errLapsed
	}
	if unmarked && id.Promoted() && !last.final {
		return errUnconfirmed
	}
	return nil
}
