package acquire

import (
	"context"
	"slices"
	"time"

	"github.com/quorate/quorate/internal/faults"
	"github.com/quorate/quorate/internal/fleet"
)

// agent asks the masters on behalf of a line until it has won once, or no call is left for it. Its
// rounds belong to no caller: one who gives up cuts none short, and the grant goes to the next. The
// exception is the first round, if the caller runs that itself in Engine.Wait.
//
//	          ,--> queued ---.
//	asking --+                +--> asking, or finished
//	          `--> stranded -'
type agent struct {
	bidder
	line *Line

	// assigned is the call whose turn the agent has, under Engine.mu. It is nil once none is left.
	// The bidder's call follows it at the next step.
	assigned *Call
	served   *Call // that its grant went to

	refused bid // its last bid, while it is queued
	// admitted says that the masters have taken this client's credentials during the wait. If they
	// refuse them later, the credentials are being rotated, and the wait goes on.
	admitted bool
	// advanced says that its last attempt found a quarantine due to start or end. It sees to that
	// and asks again at once, but not twice in a row.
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

// newAgent is called under Engine.mu, with a turn that is taken for it.
func (l *Line) newAgent(call *Call, now time.Time) *agent {
	a := &agent{bidder: l.engine.newBidder(call), line: l}
	l.assign(a, call)
	a.standing = l.standingOf(call, now)
	return a
}

func (a *agent) prepareToWait() {
	if a.done == nil {
		a.ctx, a.stop = context.WithCancel(context.Background())
		a.changed, a.done = make(chan struct{}, 1), make(chan struct{})
	}
}

// run is the agent's goroutine. Each step begins by following the line.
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
	call, standing := a.review()
	if call == nil {
		a.withdraw(nil)
		return finished
	}
	sameTerms := call.Terms == a.call.Terms
	// Once the masters have given the ticket its turn, they wait for it. A later rank would throw that away.
	if !a.woken || standing.rankedAt.Equal(a.standing.rankedAt) {
		a.takeStanding(standing)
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

// ask makes one attempt.
func (a *agent) ask(ctx context.Context) state {
	// A waiter that cannot win must not keep others behind it.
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
	if failure.Verdict == Misconfigured && a.admitted && refusesCredentials(failure.Round) {
		failure.Verdict = NoQuorum // they are being rotated
	}
	if failure.Verdict == Misconfigured {
		// The next call takes over the vote and the ticket. If there is none, follow gives them back.
		if b.claim != nil {
			a.offered, a.stored = b.claim, true
		}
		a.reject(failure)
		a.askAt = time.Now().Add(longestPoll)
		return stranded
	}
	a.report(ctx, failure)
	if failure.Verdict == Held {
		a.admitted, a.advanced, a.refused = true, false, b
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
