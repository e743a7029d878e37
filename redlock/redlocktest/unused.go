package redlocktest

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/quorate/quorate/internal/fleet"
)

// place is a prefix on one server, until that restarts.
type place struct{ runID, addr, prefix string }

// prepared is the set of places that this process has found unused. A later quarantine
// there is the work of the tests' own flush and clients.
var prepared sync.Map

// surveyIfUnused returns the ledgers, unless they look like those of a live deployment.
func surveyIfUnused(f *fleet.Fleet) ([]shardState, error) {
	states, err := surveyOnceUp(f)
	if err == nil && signOfUse(states) != nil {
		// A survey is no snapshot, and may have straddled the steps of another Prepare.
		states, err = survey(f)
	}
	if err != nil {
		return nil, err
	}
	if sign := signOfUse(states); sign != nil {
		return nil, fmt.Errorf("%w. That may be a live deployment, where skipping a quarantine can give a lock two holders. "+
			"If the servers are the test's own, flush them all, and prepare them before the code under test starts", sign)
	}
	for _, s := range states {
		prepared.Store(s.place, struct{}{})
	}
	return states, nil
}

func signOfUse(states []shardState) error {
	someVote := slices.ContainsFunc(states, shardState.admitted)
	for _, s := range states {
		_, known := prepared.Load(s.place)
		switch {
		case known:
		case s.Left > 0:
			return fmt.Errorf("a client has put %s in quarantine for another %v", s.addr, s.Left.Round(time.Millisecond))
		case s.needsStamp() && someVote:
			return fmt.Errorf("%s is new or has lost data, beside servers that vote", s.addr)
		}
	}
	return nil
}
