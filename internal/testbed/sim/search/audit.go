package search

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/quorate/quorate/internal/safety"
	"github.com/quorate/quorate/internal/testbed/sim"
	"github.com/quorate/quorate/quorum"
	"github.com/quorate/quorate/redlock"
)

// audit looks at the servers, and asks what an ideal rival could do there: one that is new, reaches every
// master, and comes at the best moment. A real rival shows a fault only if all that happens by chance.
// It is safe for concurrent use.
type audit struct {
	sim *sim.World

	mu         sync.Mutex
	tokens     map[string]int64 // the highest that each name has had
	blindUntil time.Time        // before then, an open name is no finding
	// These are the first of each sort that it has found.
	openName, lowMarks error
}

// voteSlack allows for the rounding of a key's time to live.
const voteSlack = 2 * time.Millisecond

// checkVotes is called again and again while a lease is valid. The holder may be cut off at any moment, so its
// votes must last without a further renewal.
func (a *audit) checkVotes(client *sim.Client, lease *redlock.Lease, names []string) {
	valid := time.Until(lease.Until())
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, name := range names {
		endsEarly := func(offer sim.Offer) bool { return offer.Wait < valid-voteSlack }
		if a.openName == nil && time.Now().After(a.blindUntil) && a.onAMajority(name, endsEarly) && isValidFor(lease, valid) {
			a.openName = fmt.Errorf("at %s, %v has %q for another %v, and a majority would grant it before then", stampNow(), client, name, valid)
		}
	}
}

// isValidFor is asked after the servers, since the lease may have been unlocked or shortened meanwhile.
func isValidFor(lease *redlock.Lease, d time.Duration) bool {
	return lease.Err() == nil && time.Until(lease.Until()) >= d
}

// noteToken takes the token of a new lease.
func (a *audit) noteToken(token int64, names []string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, name := range names {
		a.tokens[name] = max(a.tokens[name], token)
	}
}

// checkMarks asks whether a rival whose clock is far behind could get a token that is too low.
func (a *audit) checkMarks(names []string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, name := range names {
		token := a.tokens[name]
		if a.lowMarks == nil && a.onAMajority(name, func(offer sim.Offer) bool { return offer.Mark < token }) {
			a.lowMarks = fmt.Errorf("at %s, %q has had token %d, and a majority would grant it with no higher one", stampNow(), name, token)
		}
	}
}

// overlookStep gives holders the time to see that a clock has stepped ahead.
func (a *audit) overlookStep() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.blindUntil = time.Now().Add(safety.ConfirmedFor / 2)
}

func stampNow() string { return time.Now().Format(time.StampMicro) }

// onAMajority reports whether most masters would vote for a new client, on terms of which something is true.
func (a *audit) onAMajority(name string, holds func(sim.Offer) bool) bool {
	offers, found := a.sim.Offers(name), 0
	for _, offer := range offers {
		if offer.Votes && holds(offer) {
			found++
		}
	}
	return found >= quorum.Majority(len(offers))
}

// findings returns what an ideal rival could have done, given what the case's faults leave to it.
func (r *run) findings() error {
	a := &r.load.audit
	// It would have to cover the other lists too.
	if r.world.changesLists {
		return nil
	}
	hasMoved := slices.ContainsFunc(r.groups, func(g *group) bool { return !g.movedAt.IsZero() })
	mayFailRollCall := r.world.callsRoll() && hasMoved
	// Only a client that was running knows of a move back, or of a step.
	restsOnWitnesses := r.hasHad(moveBack) || r.hasHad(stepsAhead...) && !r.mayJoinAfterAStep()
	if a.openName != nil && !mayFailRollCall && !restsOnWitnesses {
		return a.openName
	}
	// Once marks are lost, tokens may rise by the clocks instead.
	if r.countLosses() == 0 || r.tokensAhead && r.world.masters > 1 && r.promisesTokens() {
		return a.lowMarks
	}
	return nil
}
