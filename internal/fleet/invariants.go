package fleet

import (
	"slices"

	"github.com/quorate/quorate/internal/invariant"
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/safety"
	"github.com/quorate/quorate/quorum"
)

// assertWon counts a round anew from its ballots, before a lease rests on it.
func (r *Round) assertWon() {
	invariant.Assert(r.Sealed(), "a lease rests on a round that has ended")
	servers := map[string]bool{}
	for _, ballot := range r.ballots {
		if ballot.Answer != quorum.Yes {
			continue
		}
		view := ballot.Reply.View
		servers[view.Server.RunID] = true
		invariant.Assert(view.Distrust == nil || view.Standing != ledger.Admitted, "no vote counts from an admitted ledger that the client distrusts")
		if ballot.reclaim == safety.NoReclaim {
			invariant.Assert(ballot.Reply.Err == nil, "no vote counts against an objection, but for a reclaim")
			invariant.Assert(view.Standing == ledger.Admitted, "only an admitted ledger votes, but for a reclaim")
			invariant.Assert(ballot.Reply.Status != ledger.Refilled, "a vote that was put back does not count, but for a reclaim")
		}
	}
	majority := 2*len(servers) > len(r.fleet.masters)
	halfWillDo := 2*len(servers) == len(r.fleet.masters) && slices.ContainsFunc(r.tally.Lists, func(other quorum.List) bool {
		return other.HasMajority(r.tally.Yes)
	})
	invariant.Assert(majority || halfWillDo, "a win has the votes of distinct servers for a majority of all masters, or half beside another list")
}
