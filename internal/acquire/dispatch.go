package acquire

import (
	"context"
	"time"

	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/server"
)

// What an agent learns from its line, and tells it. Each of these is one step under Engine.mu.

// review returns the call that the agent should ask for, or nil if none is left. If its present call
// has become late, and another has more time, that one takes its place.
func (a *agent) review() (*Call, priority) {
	l, now := a.line, time.Now()
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.assigned == nil {
		return nil, priority{}
	}
	l.measureMargin(a.assigned)
	if better := l.better(a, now); better != nil {
		l.assign(a, better)
	}
	return a.assigned, l.priorityOf(a.assigned, now)
}

// deliver gives a bid that has won to the call whose turn it is by now.
func (a *agent) deliver(won bid) state {
	l, now, grant := a.line, time.Now(), a.grant(won)
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.assigned == nil || a.assigned.Terms != a.call.Terms {
		// No call can use this vote any more, so agent.follow gives it back. A master that refused the
		// vote has stored the ticket instead.
		a.offered, a.stored = won.claim, true
		return asking
	}
	if better := l.better(a, now); better != nil && better.Terms == a.call.Terms {
		l.assign(a, better)
	}
	// An exclusive hold keeps the turn until it ends. A reader or permit passes it on at once, since
	// the next one may hold the name beside it.
	if grant.Kind == ledger.Exclusive {
		grant.Turn = l
	} else if next := l.passTurn(&l.sharers); next != nil {
		go next.run(asking)
	}
	a.served = a.assigned
	l.serve(a.served, Outcome{Grant: grant})
	return finished
}

// reject fails the agent's present call, and no other. The fault may lie in that call's options.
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

// priorityOf returns the rank and the life that a call's ticket should have. A late call ranks as if
// it had begun at its deadline. That puts it behind all other waiters, but it still gets a name that
// nobody else wants.
func (l *Line) priorityOf(call *Call, now time.Time) priority {
	q, _ := l.queueOf(call)
	p := priority{rankedAt: call.Began, usefulUntil: call.lateAt(l.margin), followed: q.calls.Len() > 0}
	if l.isLate(call, now) {
		p.rankedAt, p.usefulUntil = call.deadline, call.deadline
	} else if p.followed && !call.deadline.IsZero() {
		// If this call gives up, its grant can go to the newest one, so the ticket stays useful for
		// longer.
		if newest := q.calls.Back().Value.(*Call); newest.Terms == call.Terms && newest.outlasts(call) {
			p.usefulUntil = newest.lateAt(l.margin)
		}
	}
	return p
}
