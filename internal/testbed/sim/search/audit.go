package search

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/quorate/quorate/internal/testbed/sim"
	"github.com/quorate/quorate/quorum"
	"github.com/quorate/quorate/redlock"
)

// audit looks at the servers, and asks what an ideal rival could do there: one that is new, reaches every
// master, and comes at the best moment. A real rival shows a fault only if all that happens by chance.
// It is safe for concurrent use.
type audit struct {
	masters []*sim.Master

	mu sync.Mutex
	// These are the first of each sort that it has found.
	openName, lowMarks error
}

// voteSlack allows for the rounding of a key's time to live.
const voteSlack = 2 * time.Millisecond

// look is called again and again while a lease is valid.
func (a *audit) look(client *sim.Client, lease *redlock.Lease, names []string) {
	if lease.Err() != nil {
		return
	}
	valid := time.Until(lease.Until())
	for _, name := range names {
		// The holder may be cut off at any moment, so no later renewal can be counted on.
		if a.onAMajority(func(s *sim.Server) bool { return s.TimeLeft(name)+voteSlack < valid && valid > voteSlack }) {
			a.note(&a.openName, client, fmt.Sprintf("has %q for another %v, and a majority would grant it before then", name, valid))
		}
		if a.onAMajority(func(s *sim.Server) bool { return s.Mark(name) < lease.Token() }) {
			a.note(&a.lowMarks, client, fmt.Sprintf("has %q with token %d, and a majority would grant a lower one", name, lease.Token()))
		}
	}
}

// onAMajority reports whether most masters lead a new client to an admitted ledger of which something is true.
func (a *audit) onAMajority(holds func(*sim.Server) bool) bool {
	found := 0
	for _, master := range a.masters {
		if s := master.Server(); s.State().Admitted && holds(s) {
			found++
		}
	}
	return found >= quorum.Majority(len(a.masters))
}

func (a *audit) note(first *error, client *sim.Client, finding string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if *first == nil {
		*first = fmt.Errorf("at %s, %v %s", time.Now().Format(time.StampMicro), client, finding)
	}
}

// findings returns what an ideal rival could have done, given what the case's faults leave to it.
func (r *run) findings() error {
	a := &r.load.audit
	hasMoved := slices.ContainsFunc(r.groups, func(g *group) bool { return !g.movedAt.IsZero() })
	switch {
	// It would have to cover the other lists too.
	case r.world.changesLists:
	// A client must have been running to know of a step or of a move back. And a primary may fail its roll call.
	case a.openName != nil && !r.hasHad(leap, skip, moveBack) && !(r.world.callsRoll() && hasMoved):
		return a.openName
	// Once marks are lost, a rival's token may rise by the clocks instead.
	case r.countLosses() == 0 || r.tokensAhead && r.world.masters > 1 && r.promisesTokens():
		return a.lowMarks
	}
	return nil
}
