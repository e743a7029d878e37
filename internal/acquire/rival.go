package acquire

import (
	"slices"

	"github.com/quorate/quorate/internal/fleet"
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/quorum"
)

// rival is one vote, ticket or foreign key that a refused round ran into.
type rival struct {
	who     string // as ledger.Result.Blocker has it
	masters int    // that refused the round for its sake
}

func rivalNamed(round *fleet.Round, who string) rival {
	found := rival{who: who}
	for _, ballot := range round.Ballots() {
		if blocker, _ := ballot.Reply.Blocker(); ballot.Answer == quorum.No && blocker == who {
			found.masters++
		}
	}
	return found
}

// strongestRival returns the one that is in the way on the most masters.
func strongestRival(round *fleet.Round) (strongest rival) {
	for _, ballot := range round.Ballots() {
		who, _ := ballot.Reply.Blocker()
		if ballot.Answer != quorum.No || who == ledger.ExpiredReaders || who == strongest.who {
			continue
		}
		if other := rivalNamed(round, who); other.masters > strongest.masters {
			strongest = other
		}
	}
	return strongest
}

// mayHaveWon reports whether the rival could have a majority, if it also had the votes of all masters
// that gave no answer. While another list of masters is in use, the rival may have votes on masters
// that this client does not ask, so any rival may have won.
func (r rival) mayHaveWon(round *fleet.Round) bool {
	tally := round.Tally()
	unheard := tally.N - (tally.Yes | tally.No).Len()
	return r.masters > 0 && (r.masters+unheard >= quorum.Majority(tally.N) || len(tally.Lists) > 0)
}

// showsVote reports whether any master that refused has a vote on the name.
func showsVote(round *fleet.Round) bool {
	return slices.ContainsFunc(round.Ballots(), func(ballot fleet.Ballot) bool {
		_, found := ballot.Reply.Holder()
		return found
	})
}
