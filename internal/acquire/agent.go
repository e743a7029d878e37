package acquire

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/quorate/quorate/internal/faults"
	"github.com/quorate/quorate/internal/fleet"
)

// agent asks the masters on behalf of a line, until it has won once or no call is left for it.
//
// Under overload, callers give up all the time. If each took its round with it, the masters would be
// busy with votes that are withdrawn as soon as they are granted. So a round belongs to the agent:
// when its caller gives up, the round goes on, and the grant goes to the next call with the same
// terms. The exception is the first round, if the caller runs that itself in Engine.Wait.
//
//	          ,--> queued ---.
//	asking --+                +--> asking, or finished
//	          `--> stranded -'
type agent struct {
	bidder
	line *Line

	// assigned is the call that the line wants this agent to ask for, or nil once none is left. Other
	// goroutines change it, under Engine.mu. The agent's own goroutine works with bidder.call instead,
	// which follow brings up to date before each step.
	assigned *Call
	// served is the call that got the agent's grant, or nil until then.
	served *Call

	refused bid // its last bid, while it is queued
	// authenticated says that the masters have accepted this client's credentials. If they refuse them
	// later in the wait, the credentials are probably being rotated, so the wait goes on.
	authenticated bool
	// advanced says that the last attempt found a quarantine that is due to start or end. Masters do
	// neither by themselves, so the agent does it and asks again at once. It pauses if that happens
	// twice in a row, so that a quarantine which it cannot advance causes no busy loop.
	advanced bool

	// These are made once it has to wait.
	ctx     context.Context // ends when no call is left
	stop    context.CancelFunc
	changed chan struct{} // signals that assigned is another call
	done    chan struct{} // closed when it has finished
}

type state uint8

const (
	asking   state = iota // it is about to make an attempt
	queued                // the name is another's, and the ticket keeps its place
	stranded              // no attempt can succeed at present
	finished
)

// spareAgents has those that won at their first attempt, and so never had a goroutine. Most do, and
// an agent is large enough for a new one per lock to keep the garbage collector busy.
var spareAgents = sync.Pool{New: func() any { return new(agent) }}

// newAgent returns an agent for a call. The caller holds Engine.mu, and has taken a turn for it.
func (l *Line) newAgent(call *Call, now time.Time) *agent {
	a := spareAgents.Get().(*agent)
	a.bidder, a.line = l.engine.newBidder(call), l
	l.assign(a, call)
	a.priority = l.priorityOf(call, now)
	return a
}

func (a *agent) prepareToWait() {
	if a.done == nil {
		a.ctx, a.stop = context.WithCancel(context.Background())
		a.changed, a.done = make(chan struct{}, 1), make(chan struct{})
	}
}

// run is the agent's goroutine. Callers come and go meanwhile, so each step begins by finding out
// which call the agent now stands for.
//
// The call that the agent asks for owns the goroutine, which ends once it has served a call. If the last
// such call gives up instead, it waits for the goroutine to end.
func (a *agent) run(next state) {
	defer close(a.done)
	defer a.stop()
	defer a.closeInbox()
	for next != finished {
		switch next = a.follow(next); next {
		case asking:
			next = a.ask(a.ctx)
		case queued:
			next = a.queue()
		case stranded:
			next = a.sitOut()
		}
	}
}

// follow brings the ticket in line with the call whose turn it is, and returns the state to go on in.
func (a *agent) follow(current state) state {
	call, priority := a.review()
	if call == nil {
		a.withdraw(nil)
		return finished
	}
	sameTerms := call.Terms == a.call.Terms
	// Once the masters have woken the ticket, they keep the name free for it. Moving it back to a
	// later call's rank would waste that turn, so a woken ticket keeps its rank.
	if !a.woken || priority.rankedAt.Equal(a.priority.rankedAt) {
		a.takePriority(priority)
	}
	if sameTerms {
		a.call = call
		return current
	}
	if a.offered != nil { // it would be handed off on the old terms
		a.keepPlace(nil)
	}
	a.bidFor(call)
	return asking
}

// ask makes one attempt, and returns the state that its outcome leads to.
func (a *agent) ask(ctx context.Context) state {
	// A waiter that reaches only a minority cannot win, and its ticket would block those masters for
	// waiters that can. So after such an attempt it sends its rank, but has no ticket stored.
	use := offeringTicket
	if a.last != nil && a.last.Verdict == NoQuorum {
		use = rankingTicket
	}
	b, failure := a.attempt(ctx, use)
	a.woken = false
	if failure == nil {
		return a.deliver(b)
	}

	a.prepareToWait()
	if failure.Verdict == Misconfigured && a.authenticated && refusesCredentials(failure.Round) {
		failure.Verdict = NoQuorum // they are being rotated
	}
	if failure.Verdict == Misconfigured {
		// The fault may lie with this call alone, so only this call fails. The next one takes over the
		// vote and the ticket. If there is none, follow gives them back.
		if b.claim != nil {
			a.offered, a.stored = b.claim, true
		}
		a.reject(failure)
		a.askAt = time.Now().Add(longestPoll)
		return stranded
	}
	a.report(ctx, failure)
	if failure.Verdict == Held {
		a.authenticated, a.advanced, a.refused = true, false, b
		a.keepOffer(b)
		a.planNextAsk(b.round, a.split.judge(b.round, a.call.Fleet.Majority(), a.terms.Limit, a.seat), false)
		return queued
	}

	a.withdraw(b.claim)
	a.advanced = !a.advanced && failure.quarantineDue()
	a.askAt = time.Now().Add(RetryPause(failure.Round))
	if !a.advanced && !a.interrupted(ctx) {
		a.OnStranded(a.call, failure)
	}
	return stranded
}

func refusesCredentials(round *fleet.Round) bool {
	return round != nil && slices.ContainsFunc(round.Ballots(), func(ballot fleet.Ballot) bool {
		cause := faults.CauseOf(ballot.Err)
		return cause == faults.CauseAccess || cause == faults.CauseTLS
	})
}

// queue waits for a hand-off, or for a reason to ask again.
func (a *agent) queue() state {
	over := a.awaitVacancy(a.ctx, a.refused.round, a.changed)
	if !over {
		return queued
	}
	if won, handed := a.takeHandOff(a.refused); handed {
		return a.deliver(won)
	}
	return asking
}

// sitOut waits until an attempt may fare better.
func (a *agent) sitOut() state {
	if a.advanced {
		a.call.Fleet.AdvanceQuarantines(a.ctx, a.call.Shard)
		return asking
	}
	select {
	case <-time.After(time.Until(a.askAt)):
	case <-a.changed:
	case <-a.ctx.Done():
	}
	return asking
}
