package acquire

import (
	"context"
	"time"

	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/server"
)

// What an agent learns from its line, and tells it. Each of these is one step under Engine.mu.

// review passes over the agent's call if that is late, and returns the one whose turn it is, or nil.
func (a *agent) review() (*Call, standing) {
	l, now := a.line, time.Now()
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.assigned == nil {
		return nil, standing{}
	}
	l.measureMargin(a.assigned)
	if better := l.better(a, now); better != nil {
		l.assign(a, better)
	}
	return a.assigned, l.standingOf(a.assigned, now)
}

// deliver gives a bid that has won to the call whose turn it is by now.
func (a *agent) deliver(won bid) state {
	l, now, grant := a.line, time.Now(), a.grant(won)
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.assigned == nil || a.assigned.Terms != a.call.Terms {
		// Follow gives the vote back. A master that has refused it has the ticket instead.
		a.offered, a.stored = won.claim, true
		return asking
	}
	if better := l.better(a, now); better != nil && better.Terms == a.call.Terms {
		l.assign(a, better)
	}
	if grant.Kind == ledger.Exclusive {
		grant.Turn = l
	} else if next := l.passTurn(&l.sharers); next != nil {
		go next.run(asking)
	}
	a.served = a.assigned
	l.serve(a.served, Outcome{Grant: grant})
	return finished
}

// reject has the agent's call leave with a failure that is its own, and no news for the others.
func (a *agent) reject(failure *Failure) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.assigned == a.call {
		a.call.outcome.Failure = failure
		server.Signal(a.call.ready)
	}
}

// report tells the line what an attempt ran into.
func (a *agent) report(ctx context.Context, failure *Failure) {
	l := a.line
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.note(ctx, failure, l.obstacle != nil || l.holder != nil) {
		l.obstacle, l.holder = failure, nil
	}
}

// standingOf returns where a call stands among all clients' waiters. A late one has no claim to
// its place any more, but may still get a name that nobody else wants.
func (l *Line) standingOf(call *Call, now time.Time) standing {
	q, _ := l.queueOf(call)
	s := standing{rankedAt: call.Began, usefulUntil: call.lateAt(l.margin), followed: q.calls.Len() > 0}
	if l.isLate(call, now) {
		s.rankedAt, s.usefulUntil = call.deadline, call.deadline
	} else if s.followed && !call.deadline.IsZero() {
		// A grant would also serve the newest call.
		if newest := q.calls.Back().Value.(*Call); newest.Terms == call.Terms && newest.outlasts(call) {
			s.usefulUntil = newest.lateAt(l.margin)
		}
	}
	return s
}
