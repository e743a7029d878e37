package acquire

import (
	"time"

	"github.com/quorate/quorate/internal/fleet"
)

// An exclusive hold keeps its line's turn, since no call in that line could win meanwhile. So the
// writers behind it ask no master, and have no ticket. The hold passes the turn on by HandOver,
// Vacate or Engine.Release. A hold that has no turn, such as a try's, calls these methods on a nil
// line, and they do nothing.

// HeldBy tells those who give up waiting who had the lock.
func (l *Line) HeldBy(holder Lease) {
	if l == nil {
		return
	}
	l.engine.mu.Lock()
	defer l.engine.mu.Unlock()
	l.holder = holder
}

// HandOver gives a hold, with the turn, to the next call if that has the same terms. It reports
// whether it has. The hold makes the new lease in newLease, which returns nil if it is too late for
// that, and which must not use the engine.
func (l *Line) HandOver(terms *Terms, now time.Time, newLease func(*Call) Lease) bool {
	if l == nil {
		return false
	}
	l.engine.mu.Lock()
	defer l.engine.mu.Unlock()
	// Only the masters know whether a waiting reader or permit comes first.
	next := l.next(&l.writers, now)
	if next == nil || next.Terms != *terms || l.sharers.turns > 0 {
		return false
	}
	lease := newLease(next)
	if lease == nil {
		return false
	}
	l.writers.calls.Remove(next.element)
	l.serve(next, Outcome{Lease: lease})
	return true
}

// Vacate gives up the turn of a hold whose vote stays. It returns the round in which the next
// waiter takes its place on the masters, or nil.
func (l *Line) Vacate() (placing *fleet.Round) {
	next := l.succeed()
	if next == nil {
		return nil
	}
	if next.takePlace() != nil {
		placing = next.keepPlace(nil)
	}
	go next.run(asking)
	return placing
}

// succeed ends an exclusive hold's turn. It returns the next agent, which the caller must run, or nil.
func (l *Line) succeed() *agent {
	if l == nil {
		return nil
	}
	l.engine.mu.Lock()
	defer l.engine.mu.Unlock()
	return l.passTurn(&l.writers)
}
