// Package acquire takes a call such as Lock or TryLock from its start to a vote that has won a
// majority. What becomes of that vote afterwards is the business of packages hold and redlock.
// docs/explanation/waiting.md gives the order that a user can rely on. The heuristics behind that
// order are explained here, each beside its code.
//
// # How it works
//
// A thousand goroutines of one client may want the same name, and only one can have it. If each asked
// the masters, all but one would add nothing but load. So they queue inside the client, and only the
// first is represented on the masters. There are three layers:
//
//	Line    the calls of one client that wait for the same names, and whose turn it is
//	agent   asks the masters on behalf of a line, in the states that agent.go names
//	bidder  makes one attempt after another, and keeps the call's place in between
//
// An attempt asks every master for a vote, and that vote with its rounds is called a bid. A master
// that refuses it stores a ticket, which keeps the waiter's place among the waiters of all clients.
// Tickets are ordered by rank, which is the cluster time at which the call began. Cluster time is the
// time that a majority of the masters' clocks has reached. The masters' side of the queue is in
// internal/ledger/lua/queue.lua. A try and a resumption wait in no line, and use a bidder directly.
//
// Two ways to save a round trip have similar names. In a hand-off, the masters grant the name to the
// next waiter, of any client, while they run the release (handoff.go). In a hand-over, a client passes
// its own vote to its next caller, and no master is asked (turn.go).
//
// # Invariants
//
//   - Only bid.go and handoff.go decide that a vote has won, and turn.go passes one on only under
//     the same terms. The rest decides who asks when. A fault there can make a caller wait too long,
//     but cannot let two hold a name.
//   - A winner's token is above all that its majority has recorded, and above all that this client
//     had before the bid.
//   - Every vote that was asked for either reaches a caller as a Grant, or is given back.
//   - A line has one turn for writers, which an agent or an exclusive hold has. Whoever has it must
//     pass it on, or the calls behind would wait for ever.
//
// # Reading order
//
//   - call.go, failure.go and grant.go: what goes in, and what comes out.
//   - bidder.go and bid.go: one attempt, with the safety rules.
//   - try.go, rival.go and split.go: TryLock, and how a holder is told from split votes.
//   - Engine.Wait in this file, line.go, agent.go and dispatch.go: waiting inside the client.
//   - ticket.go and pause.go: the place on the masters, and when to ask again.
//   - handoff.go, turn.go and resume.go: the ways in which a name changes hands.
package acquire

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quorate/quorate/clock"
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/waitq"
)

// Config is what an engine needs of its client.
type Config struct {
	IDs          *ledger.IDs
	Inboxes      *waitq.Inboxes
	Drift        clock.Drift
	RoundTimeout time.Duration
	DefaultTTL   func() time.Duration
	// OnStranded is called when a call goes on waiting although no majority can vote, so that the
	// client can log why. It must not block.
	OnStranded func(*Call, *Failure)
}

// Engine serves all calls of one client. It is safe for concurrent use.
type Engine struct {
	Config
	calls       atomic.Int64  // under way
	rounds      chan struct{} // an entry per acquire in flight, while there are many calls
	tieBreakers chan struct{} // an entry per try that has a ticket
	seats       atomic.Uint32 // spreads simultaneous calls over a semaphore's seats

	// mu guards the lines, and what they know of their calls and agents. No other mutex is locked
	// under it.
	mu    sync.Mutex
	lines map[string]*Line
}

// New returns an engine. It runs goroutines only while calls wait, so it needs no closing.
func New(config Config) *Engine {
	e := &Engine{Config: config, rounds: make(chan struct{}, maxRounds), tieBreakers: make(chan struct{}, maxTieBreakers), lines: map[string]*Line{}}
	e.seats.Store(rand.Uint32())
	return e
}

// Try takes the names if they are free, and waits for no holder.
func (e *Engine) Try(ctx context.Context, call *Call) *Outcome {
	e.calls.Add(1)
	defer e.calls.Add(-1)
	b := e.newBidder(call)
	b.try(ctx, true)
	if call.outcome.Failure != nil {
		b.linger()
	}
	return &call.outcome
}

// Wait takes the names when it is the call's turn, unless ctx or the call's life ends first.
func (e *Engine) Wait(ctx context.Context, call *Call) *Outcome {
	e.calls.Add(1)
	defer e.calls.Add(-1)
	// Readers and permits can hold a name together, so each first tries by itself, with no ticket, and
	// joins the line only if that fails. If a writer of this client holds the names or waits for them,
	// the try would be in vain, so the call joins at once.
	var refusal *Failure
	if call.Kind != ledger.Exclusive && !e.hasWriter(call.lineKey()) {
		b := e.newBidder(call)
		b.try(ctx, false)
		refusal = call.outcome.Failure
		if refusal == nil {
			return &call.outcome
		}
		if refusal.Verdict == Misconfigured || b.interrupted(ctx) {
			b.linger()
			return &call.outcome
		}
		call.outcome = Outcome{}
	}

	call.deadline, _ = ctx.Deadline()
	line, first := e.join(call, refusal)
	if line == nil {
		return &Outcome{Failure: &Failure{Verdict: Held, Detail: "MaxWaiters goroutines are waiting for it already"}}
	}
	// Most calls win at the first attempt, so the caller makes that one itself, which saves a
	// goroutine. If it fails, the agent goes on in a goroutine of its own.
	if first != nil {
		next := first.ask(ctx)
		if next != finished {
			go first.run(next)
		} else if first.served == call {
			*first = agent{}
			spareAgents.Put(first)
			return &call.outcome
		}
	}
	return line.await(ctx, call)
}

// interrupted reports whether the caller or the client's closing has ended a wait.
func (b *bidder) interrupted(ctx context.Context) bool {
	return ctx.Err() != nil || b.call.Life.Err() != nil
}
