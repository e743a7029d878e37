package master

import (
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/quorate/quorate/clock"
)

// A deposed master does not know that it is, and goes on renewing for the clients
// that still reach it. So where a server can be replaced, its votes count only for
// vouchedFor after the start of a look-up that named it. Its successor waits
// deposedWithin longer than any other master, from a look-up that names the successor.
//
// Any server can lose its address to a new one, which cannot tell that it had a
// predecessor. So there a lease ends within MaxTTL and a margin of the look-up's start,
// and every quarantine is that margin longer; see View.ValidUntil.
const (
	vouchedFor    = 3 * time.Second
	deposedWithin = vouchedFor + time.Second
	lookAgainAt   = vouchedFor / 2 // so that a busy lane never waits for a look-up
	// An endorsement with less than this left, beside two round trips, is not relied
	// on: it might lapse before the reply is in.
	lapseMargin = 250 * time.Millisecond
)

// lookUpMargin returns how old a look-up may be before it shortens a lease.
func lookUpMargin(maxTTL time.Duration) time.Duration {
	return min(max(maxTTL*15/100, lookAgainAt/3), lookAgainAt)
}

var (
	errDeposed     = Faultf(CauseUnconfirmed, "another server has taken its place")
	errUnconfirmed = Faultf(CauseUnconfirmed, "its quarantine cannot begin before more of the Cluster's masters answer")
	errLapsed      = Faultf(CauseUnconfirmed, "it has not been confirmed as the master lately")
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
	// peer is the IP address and port that a host name led to, if that is known.
	peer string
}

// witness keeps a lane's endorsement fresh, and only while the lane is in use.
type witness struct {
	last    atomic.Pointer[endorsement]
	failure atomic.Pointer[error] // of the last look-up
	// unconfirmed is set while a quarantine waits for a final endorsement.
	unconfirmed atomic.Bool
	took        atomic.Int64 // how long the last look-up that named a server did

	// Only the lane's goroutine touches the rest.
	looking  chan struct{} // closed when the last look-up has ended
	lookedAt time.Time
	// opening is set until the lane has an identity, if its first connection is a look-up.
	opening *opening
}

// opening is a connection that was not yet open at since.
type opening struct {
	since time.Time // zero until the lane first uses it
	found func(since time.Time) endorsement
}

// seekEndorsement starts a look-up if the batch will need one. It waits for it only
// if there is nothing to go on, so a failing look-up does not hold up releases.
func (l *lane) seekEndorsement(id *Identity, batch []*Op) {
	w := &l.witness
	now, last, failing := time.Now(), w.last.Load(), w.failure.Load() != nil
	defer l.notePromotion(id)
	renewAt, waitAt := l.lookUpAges(id)
	fresh := last.names(id, now, renewAt) && !w.unconfirmed.Load()
	if !failing && (fresh || !slices.ContainsFunc(batch, (*Op).needsEndorsement)) {
		return
	}
	lapsed := !failing && !last.names(id, now, waitAt)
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
		l.connectedAt.Store(int64(forever))
		<-w.looking
		l.connectedAt.Store(int64(Monotonic(time.Now())))
		l.overdueAt.Store(0)
	}
}

// lookUpAges returns the age of an endorsement at which the next look-up begins, and
// that at which calls wait for it.
func (l *lane) lookUpAges(id *Identity) (renewAt, waitAt time.Duration) {
	waitAt = vouchedFor - lapseMargin - 2*time.Duration(l.latency.Load())
	if !id.movable {
		return lookAgainAt, waitAt
	}
	longest := l.master.cfg.MaxTTL
	if view := l.master.lastAdmitted.Load(); view != nil {
		longest = min(longest, view.TTLCap)
	}
	margin := lookUpMargin(longest)
	// Where look-ups are slow, waiting for the next would gain nothing.
	return margin, min(waitAt, margin+longest/6+time.Duration(l.witness.took.Load()))
}

// names reports whether e, which may be nil, is of this server and younger than maxAge.
func (e *endorsement) names(id *Identity, now time.Time, maxAge time.Duration) bool {
	return e.isOf(id) && !clock.Passed(now, e.since.Add(maxAge))
}

func (e *endorsement) isOf(id *Identity) bool {
	return e != nil && e.runID == id.RunID && e.former == id.former
}

// notePromotion adds to the lane's identity a promotion that only a look-up shows.
func (l *lane) notePromotion(id *Identity) {
	if last := l.witness.last.Load(); last != nil && last.promoted && !id.promoted {
		promoted := *id
		promoted.promoted = true
		l.identity.Store(&promoted)
	}
}

func (op *Op) needsEndorsement() bool { return !op.idle && op.verb != verbRelease }

func (w *witness) idle() bool {
	select {
	case <-w.looking:
		return true
	default:
		return w.looking == nil
	}
}

func (l *lane) lookUp(id *Identity) {
	w := &l.witness
	found, err := l.master.topology.endorse(l, id)
	w.unconfirmed.Store(false) // the next reply says whether it still is
	switch {
	case err == nil:
		w.accept(found, id)
	case id.replaceable || errors.Is(err, errDeposed) || w.failure.Load() != nil:
		w.failure.Store(new(unconfirmed(err)))
	default:
		// Nothing is promoted in place of a server that never had a replica. So it may
		// go on voting while it only takes no new connection.
		w.accept(endorsement{since: time.Now(), final: true}, id)
	}
}

// accept stores an endorsement, which is of id unless it names a server itself.
func (w *witness) accept(found endorsement, id *Identity) {
	if found.runID == "" {
		found.runID, found.former = id.RunID, id.former
	}
	w.took.Store(int64(time.Since(found.since)))
	w.last.Store(&found)
	w.failure.Store(nil)
}

// unconfirmed explains a failed look-up, and keeps its cause if that is a particular one.
func unconfirmed(err error) error {
	cause := CauseOf(err)
	if cause == CauseUnreachable || cause == CauseServerError {
		cause = CauseUnconfirmed
	}
	return Faultf(cause, "it cannot be confirmed as the master: %v", err)
}

// doubt returns why a reply that came at received may be a deposed master's, or nil.
func (w *witness) doubt(last *endorsement, id *Identity, received time.Time, unmarked bool) error {
	failure := w.failure.Load()
	named := last.names(id, received, vouchedFor)
	if !id.replaceable { // the age of its look-up bounds the lease instead
		named = failure == nil && last.isOf(id)
	}
	switch {
	case !named && failure != nil:
		return *failure
	case !named:
		return errLapsed
	case unmarked && id.promoted && !last.final:
		w.unconfirmed.Store(true)
		return errUnconfirmed
	case unmarked && last.promoted && !id.promoted:
		return errLapsed // the look-up ended during the call, and the next call knows of it
	}
	return nil
}
