package acquire

import (
	"container/list"
	"context"
	"time"

	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/server"
)

// mostSharers is how many readers and permits of one line have an agent, and so a ticket. It bounds
// what one client adds to a master's queue. The rest wait without a ticket, and meanwhile a later
// waiter of another client may pass them.
const mostSharers = 64

// leastMargin is the part of Line.margin that is left for the caller's work.
const leastMargin = 20 * time.Millisecond

// Line is the calls of one client that wait for the same names. It exists while it has an
// agent, or an exclusive hold has its turn. All of it is under Engine.mu.
type Line struct {
	engine *Engine
	key    string

	writers, sharers queue
	waiters          int // in both queues, with or without an agent

	// A call is late once its deadline is less than margin away, and is then passed over. When more
	// callers come than a name can serve, the oldest is always about to give up. If the turn went to
	// that one, it would be wasted every time, and nobody would be served.
	margin   time.Duration
	obstacle *Failure // what an agent last ran into
	holder   Lease    // the lease of a call of this line that has won since then, or nil
}

// queue is the calls of a line that need the name alone, or those that can share it. A turn is the
// right to have an agent. Calls wait in the queue only while all its turns are taken.
type queue struct {
	calls list.List // of *Call, in the order of their coming; those that have no agent
	turns int       // that are taken, by agents or by an exclusive hold
}

func (l *Line) queueOf(call *Call) (_ *queue, mostTurns int) {
	if call.Kind == ledger.Exclusive {
		return &l.writers, 1
	}
	return &l.sharers, mostSharers
}

func (e *Engine) hasWriter(lineKey string) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	l := e.lines[lineKey]
	return l != nil && l.writers.turns > 0
}

// join puts a call into its line, and returns the line, or nil if MaxWaiters calls are in it already.
// If a turn is free, it also returns an agent, which the caller must start. The refusal is that of the
// call's own first try, or nil if it made none.
func (e *Engine) join(call *Call, refusal *Failure) (*Line, *agent) {
	key := call.lineKey()
	e.mu.Lock()
	defer e.mu.Unlock()
	l := e.lines[key]
	if l == nil {
		l = &Line{engine: e, key: key}
		e.lines[key] = l
	}
	if l.waiters >= call.MaxWaiters {
		return nil, nil
	}
	l.waiters++
	l.measureMargin(call)
	if refusal != nil {
		l.obstacle, l.holder = refusal, nil
	}
	q, mostTurns := l.queueOf(call)
	if q.turns == mostTurns {
		call.element = q.calls.PushBack(call)
		return l, nil
	}
	q.turns++
	a := l.newAgent(call, call.Began)
	a.authenticated = refusal != nil && refusal.Verdict == Held
	return l, a
}

// await returns the outcome of a call in the line, once it has one or must stop waiting.
func (l *Line) await(ctx context.Context, call *Call) *Outcome {
	e := l.engine
	e.mu.Lock()
	waits := call.outcome.Failure == nil && !call.outcome.served()
	call.ready = make(chan struct{}, 1)
	e.mu.Unlock()
	if waits {
		select {
		case <-call.ready:
		case <-ctx.Done():
		case <-call.Life.Done():
		}
	}

	rejection, stopped, left := l.leave(call)
	if !left {
		return &call.outcome
	}
	// The last call to leave waits for the agent to withdraw and end, so that no goroutine, vote or
	// ticket is left behind when the last caller has returned.
	if stopped != nil {
		<-stopped.done
		stopped.linger()
	}
	if rejection != nil {
		return &Outcome{Failure: rejection}
	}
	return &Outcome{Failure: l.lastObstacle().final()}
}

// leave takes a call out of the line, unless it has been served. Its agent goes on for the
// next call. If there is none, leave stops the agent and returns it. The rejection is the failure
// that an agent has found with this very call, or nil.
func (l *Line) leave(call *Call) (rejection *Failure, stopped *agent, left bool) {
	l.engine.mu.Lock()
	defer l.engine.mu.Unlock()
	if call.outcome.served() {
		return nil, nil, false
	}
	l.waiters--
	q, _ := l.queueOf(call)
	a := call.agent
	if a == nil {
		q.calls.Remove(call.element)
		return call.outcome.Failure, nil, true
	}
	a.assigned = nil
	if next := l.next(q, time.Now()); next != nil {
		l.assign(a, next)
		server.Signal(a.changed)
		return call.outcome.Failure, nil, true
	}
	a.stop()
	l.endTurn(q)
	return call.outcome.Failure, a, true
}

// measureMargin sets the margin to three round trips and leastMargin, so that a call which is not late
// has time to get the name and use it. A call with no deadline is never late, and skips this.
func (l *Line) measureMargin(call *Call) {
	if !call.deadline.IsZero() {
		l.margin = 3*call.Fleet.RoundTrip(call.Shard) + leastMargin
	}
}

func (l *Line) isLate(call *Call, now time.Time) bool {
	return !call.deadline.IsZero() && !now.Before(call.lateAt(l.margin))
}

// next returns the call of a queue whose turn it is, or nil. That is the first which is not
// late. If all are, it is the newest, which has the best chance.
func (l *Line) next(q *queue, now time.Time) (call *Call) {
	for element := q.calls.Front(); element != nil; element = element.Next() {
		call = element.Value.(*Call)
		if !l.isLate(call, now) {
			break
		}
	}
	return call
}

// assign has an agent ask for a call of its queue. The one that it had goes back to the front.
func (l *Line) assign(a *agent, call *Call) {
	q, _ := l.queueOf(call)
	if passed := a.assigned; passed != nil {
		passed.agent, passed.element = nil, q.calls.PushFront(passed)
	}
	if call.element != nil {
		q.calls.Remove(call.element)
	}
	a.assigned, call.agent, call.element = call, a, nil
}

// better returns the call that should have an agent's turn in place of its late one, or nil.
func (l *Line) better(a *agent, now time.Time) *Call {
	if !l.isLate(a.assigned, now) {
		return nil
	}
	q, _ := l.queueOf(a.assigned)
	if next := l.next(q, now); next != nil && next.outlasts(a.assigned) {
		return next
	}
	return nil
}

// serve ends the wait of a call that is out of its queue.
func (l *Line) serve(call *Call, outcome Outcome) {
	l.waiters--
	call.agent, call.outcome = nil, outcome
	server.Signal(call.ready)
}

// passTurn returns an agent for the next call of a queue, which the caller must run. If there
// is no such call, it ends the turn and returns nil.
func (l *Line) passTurn(q *queue) *agent {
	if q.calls.Len() == 0 {
		l.endTurn(q)
		return nil
	}
	now := time.Now()
	a := l.newAgent(l.next(q, now), now)
	a.authenticated = a.call.Fleet.TTLCap() > 0
	a.prepareToWait()
	return a
}

func (l *Line) endTurn(q *queue) {
	q.turns--
	if l.writers.turns+l.sharers.turns == 0 {
		delete(l.engine.lines, l.key)
	}
}

// lastObstacle returns why a call that gives up was not served. Most calls never ask a master
// themselves, so they are told what the line last saw.
func (l *Line) lastObstacle() *Failure {
	l.engine.mu.Lock()
	defer l.engine.mu.Unlock()
	if l.holder != nil {
		return &Failure{Verdict: Held, Holder: l.holder}
	}
	return l.obstacle
}

// Unticketed returns how many calls wait inside this client for just this key, with no agent and so
// with no ticket. Calls for several names are in other lines, and are not counted.
func (e *Engine) Unticketed(key string) int {
	e.mu.Lock()
	defer e.mu.Unlock()
	if l := e.lines[key]; l != nil {
		return l.writers.calls.Len() + l.sharers.calls.Len()
	}
	return 0
}
