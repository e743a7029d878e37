package fleet

import (
	"slices"
	"time"

	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/safety"
	"github.com/quorate/quorate/quorum"
)

// Lease is what the count of a renewal needs to know of the lease, as it stands.
type Lease struct {
	Valid time.Time
	TTL   time.Duration // of its last grant
	// Revoked is called for each master that says so, even after the round has ended. The
	// others may have forgotten the revocation. It must not block.
	Revoked func()
}

// Renew asks all masters to renew a vote, and counts their reclaims; see safety.Reclaim.
// One of their goroutines calls then with the outcome, perhaps before Renew returns. If
// then is nil, the caller awaits the round.
func (f *Fleet) Renew(request ledger.Request, lease *Lease, timeout time.Duration, then func(*Round)) *Round {
	r := f.newRound(within(timeout, request), voting, then)
	r.lease = lease
	return r.submit(f.All())
}

func (r *Round) countRenewal(ballot Ballot) Ballot {
	switch reply := ballot.Reply; reply.Status {
	case ledger.Tombstoned:
		r.lease.Revoked()
	case ledger.Done, ledger.Refilled:
		ballot.reclaim = reply.View.Reclaim(&r.fleet.cfg.Settings, r.lease.Valid)
	}
	if ballot.reclaim == safety.ReclaimWithMajority {
		ballot.Answer, ballot.Err = quorum.Yes, nil
	}
	return ballot
}

// countUnanimity counts the reclaims that are safety.ReclaimWithAll, if every master has the vote. It is called
// under mu.
func (r *Round) countUnanimity() {
	lacksVote := func(b Ballot) bool { return b.Answer != quorum.Yes && b.reclaim != safety.ReclaimWithAll }
	if slices.ContainsFunc(r.ballots, lacksVote) {
		return
	}
	for i := range r.ballots {
		r.ballots[i].Answer, r.ballots[i].Err = quorum.Yes, nil
	}
	r.tally = quorum.Tally{N: r.tally.N, Yes: r.fleet.All(), Lists: r.tally.Lists}
}

// ReclaimAt returns the earliest time at which a master of this sealed round waits to count
// a reclaim, or the zero time.
func (r *Round) ReclaimAt() (earliest time.Time) {
	for _, ballot := range r.ballots {
		if view := ballot.Reply.View; view != nil {
			at := view.ReclaimAt(&r.fleet.cfg.Settings)
			if earliest.IsZero() || !at.IsZero() && at.Before(earliest) {
				earliest = at
			}
		}
	}
	return earliest
}
