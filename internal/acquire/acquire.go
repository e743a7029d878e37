// Package acquire takes a call from its start to a vote that has won. It knows nothing of what
// becomes of that vote afterwards. docs/waiting.md is its specification.
//
// There are three layers, and each knows only the one below it:
//
//	Line    the calls of one client that wait for the same names, and whose turn it is
//	agent   asks the masters on behalf of a line, in the states that agent.go names
//	bidder  one attempt after another, and the ticket that keeps their place in between
//
// A try and a resumption wait in no line, and use a bidder directly.
//
// Only bid.go and handoff.go decide that a vote has won, so exclusion and the order of tokens rest
// on those two files. All the rest decides who asks when. A fault there can make a caller wait too
// long, but cannot let two hold a name.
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
	// OnStranded says that a call goes on waiting, though no majority can vote. It must not block.
	OnStranded func(*Call, *Failure)
}

// Engine serves all calls of one client. It is safe for concurrent use.
type Engine struct {
	Config
	calls       atomic.Int64  // under way
	rounds      chan struct{} // an entry per acquire in flight, while there are many calls
	tieBreakers chan struct{} // an entry per try that has a ticket
	seats       atomic.Uint32 // spreads simultaneous calls over a semaphore's seats

	mu    sync.Mutex // guards the lines, and what they know of their calls and agents
	lines map[string]*Line
}

// New returns an engine. It has no goroutine but while a call waits.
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
	// Readers and permits go side by side, and line up only once they must wait. That is
	// certain if a writer of this client holds the names, or waits for them.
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
	// Most calls win at the first attempt, so that is made here, and costs no goroutine.
	if first != nil {
		next := first.ask(ctx)
		if next != finished {
			go first.run(next)
		} else if first.served == call {
			return &call.outcome
		}
	}
	return line.await(ctx, call)
}

// interrupted reports whether the caller or the client's closing has ended a wait.
func (b *bidder) interrupted(ctx context.Context) bool {
	return ctx.Err() != nil || b.call.Life.Err() != nil
}
