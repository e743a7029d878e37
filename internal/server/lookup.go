package server

import (
	"cmp"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/quorate/quorate/clock"
	"github.com/quorate/quorate/internal/ledger"
)

// A deposed master does not know that it is, and goes on renewing for the clients
// that still reach it. So where a server can be replaced, its votes count only for
// confirmedFor after the start of a look-up that named it. Its successor waits
// DeposedWithin longer than MaxTTL, from a look-up that names the successor.
//
// Any server can lose its address to a new one, which cannot tell that it had a
// predecessor. So there a lease ends within MaxTTL and a margin of the look-up's start,
// and every quarantine is that margin longer; see View.ValidUntil.
const (
	confirmedFor  = 3 * time.Second
	DeposedWithin = confirmedFor + time.Second
	LookAgainAt   = confirmedFor / 2 // so that a busy lane never waits for a look-up
	// A look-up with less than this left, beside two round trips, is not relied on: it
	// might lapse before the reply is in.
	lapseMargin = 250 * time.Millisecond
)

// lookUpMargin returns how old a look-up may be before it shortens a lease.
func lookUpMargin(maxTTL time.Duration) time.Duration {
	return min(max(maxTTL*15/100, LookAgainAt/3), LookAgainAt)
}

// Why a server is not confirmed as the master.
var (
	ErrDeposed  = Faultf(CauseUnconfirmed, "another server has taken its place")
	errNotFinal = Faultf(CauseUnconfirmed, "its quarantine cannot begin before more of the Cluster's masters answer")
	errLapsed   = Faultf(CauseUnconfirmed, "it has not been confirmed as the master lately")
)

// LookUp is one that has named a server as the master.
type LookUp struct {
	Since time.Time // no part of it was sent before this
	// Final is set if no later look-up can name the server's predecessor. Only then
	// may its quarantine begin.
	Final bool
	// Promoted is set if it shows that the server may have been promoted. One that has
	// restarted since shows no sign of it.
	Promoted bool
	// Server is the one that it names. One that was demoted and promoted again needs a new look-up.
	Server *Identity
	// Peer is the IP address and port that a host name led to, if that is known.
	Peer string
}

// names reports whether a look-up, which may be nil, is of this server.
func (l *LookUp) names(id *Identity) bool {
	return l != nil && l.Server.RunID == id.RunID && l.Server.former == id.former
}

func (l *LookUp) olderThan(age time.Duration, now time.Time) bool {
	return l == nil || clock.Passed(now, l.Since.Add(age))
}

// lookUps keeps a lane's look-up fresh, and only while the lane is in use.
type lookUps struct {
	last       atomic.Pointer[LookUp]
	failure    atomic.Pointer[error] // of the last one
	running    atomic.Bool
	needsFinal atomic.Bool  // a quarantine waits for a final one
	took       atomic.Int64 // how long the last one that named a server did

	// Only the lane's goroutine touches the rest.
	done    chan struct{} // closed when the last one has ended
	started time.Time
}

// NeedsFinal reports whether a quarantine waits for a final look-up.
func (l *Lane) NeedsFinal() bool { return l.lookUps.needsFinal.Load() }

// refreshLookUp starts a look-up if the batch will need one. It waits for it only
// if there is nothing to go on, so a failing look-up does not hold up releases.
func (l *Lane) refreshLookUp(id *Identity, batch []*Op) {
	if id.unread {
		return
	}
	u := &l.lookUps
	now, last, failing := time.Now(), u.last.Load(), u.failure.Load() != nil
	defer l.notePromotion(id)
	renewAt, waitAt := l.lookUpAges()
	if slices.ContainsFunc(batch, confirmsAWin) {
		waitAt = min(waitAt, winsWithin(id, l.longestLease())-lapseMargin)
	}
	fresh := last.names(id) && !last.olderThan(renewAt, now) && !u.needsFinal.Load()
	if id.Replaceable && u.started.IsZero() {
		fresh = false // a look-up of its own leaves the connection that a proof needs
	}
	if !failing && (fresh || !slices.ContainsFunc(batch, (*Op).needsLookUp)) {
		return
	}
	lapsed := !failing && (!last.names(id) || last.olderThan(waitAt, now))
	l.startLookUp(id, lapsed)
	if lapsed {
		l.overdueAt.Store(int64(Monotonic(now) + OverdueAfter))
		l.connectedAt.Store(int64(Forever))
		<-u.done
		l.noteConnected()
		l.overdueAt.Store(0)
	}
}

// startLookUp starts one, unless one runs, or has just begun and this one is not urgent.
func (l *Lane) startLookUp(id *Identity, urgent bool) {
	u := &l.lookUps
	if u.running.Load() || !urgent && time.Since(u.started) < LongestBackoff {
		return
	}
	done := make(chan struct{})
	u.done, u.started = done, time.Now()
	u.running.Store(true)
	l.shared.Running.Go(func() {
		defer close(done)
		defer u.running.Store(false)
		l.lookUp(id)
	})
}

// lookUpAges returns the age of a look-up at which the next begins, and that at which
// calls wait for it.
func (l *Lane) lookUpAges() (renewAt, waitAt time.Duration) {
	waitAt = confirmedFor - lapseMargin - 2*l.Latency()
	if !l.shared.Movable {
		return LookAgainAt, waitAt
	}
	longest := l.longestLease()
	margin := lookUpMargin(longest)
	// Where look-ups are slow, waiting for the next would gain nothing.
	return margin, min(waitAt, margin+longest/6+time.Duration(l.lookUps.took.Load()))
}

func (l *Lane) longestLease() time.Duration {
	return min(l.shared.MaxTTL, cmp.Or(l.shared.Limits().TTLCap, Forever))
}

func confirmsAWin(op *Op) bool { return op.Verb == ledger.VerbRaise }

// notePromotion adds to the lane's identity a promotion that only a look-up shows.
func (l *Lane) notePromotion(id *Identity) {
	if last := l.lookUps.last.Load(); last != nil && last.Promoted && !id.promoted {
		promoted := *id
		promoted.promoted = true
		l.identity.Store(&promoted)
	}
}

func (l *Lane) lookUp(id *Identity) {
	u := &l.lookUps
	found, err := l.shared.Topology.LookUp(l, id)
	u.needsFinal.Store(false) // the next reply says whether it still does
	switch {
	case err == nil:
		u.accept(found)
	case id.Replaceable || errors.Is(err, ErrDeposed) || u.failure.Load() != nil:
		u.failure.Store(new(unconfirmed(err)))
	default:
		// Nothing is promoted in place of a server that never had a replica. So it may
		// go on voting while it only takes no new connection.
		u.accept(LookUp{Since: time.Now(), Final: true, Server: id})
	}
}

func (u *lookUps) accept(found LookUp) {
	u.took.Store(int64(time.Since(found.Since)))
	u.last.Store(&found)
	u.failure.Store(nil)
}

// unconfirmed explains a failed look-up, and keeps its cause if that is a particular one.
func unconfirmed(err error) error {
	cause := CauseOf(err)
	if cause == CauseUnreachable || cause == CauseServerError {
		cause = CauseUnconfirmed
	}
	return Faultf(cause, "it cannot be confirmed as the master: %v", err)
}
