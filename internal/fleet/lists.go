package fleet

import (
	"slices"

	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/safety"
	"github.com/quorate/quorate/quorum"
)

// This file is how a round learns which lists of masters it has to cover; safety/lists.go says why. As a rule
// no ledger reports any notes, and none of this does any work.

// reported is the notes of a ledger that takes part in a round.
type reported struct {
	master int
	notes  ledger.Notes
}

// keepNotes keeps the notes that come with a ballot. It is called under mu.
func (r *Round) keepNotes(index int, ballot Ballot) {
	view := ballot.Reply.View
	takesPart := ballot.Answer != quorum.Failed || ballot.reclaim != safety.NoReclaim
	if !takesPart || !r.policy.coversLists || view == nil {
		return
	}
	if view.Notes != "" {
		r.notes = append(r.notes, reported{index, view.Notes})
	}
	// A ledger that takes a reclaim may have lost its notes, so those that it last reported count too.
	// Otherwise Alice, with the old list, could go on with A and C, while B and D have dropped her note and let
	// Bob win.
	if ballot.reclaim != safety.NoReclaim {
		r.notes = append(r.notes, reported{index, r.fleet.masters[index].LastNotes()})
	}
}

// notesSoFar returns the masters that have said yes or no, even after the seal, and their notes.
func (r *Round) notesSoFar() (quorum.Set, []reported) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.heard.Yes | r.heard.No, slices.Clone(r.notes)
}

// listsOf returns the lists in some notes. Each master that answers may be the first to show who
// it is, so a round asks this anew with each ballot.
func (f *Fleet) listsOf(reports []reported) (lists []quorum.List) {
	for _, report := range reports {
		members := f.roster.known()
		lists = append(lists, members.Lists(members.Read(report.master, report.notes))...)
	}
	return lists
}

// NeedsOtherList reports whether a sealed round has a majority of the client's own masters,
// and failed only to cover another list.
func (r *Round) NeedsOtherList() bool {
	answered := r.tally.Yes | r.tally.No
	return answered.Len() >= r.fleet.Majority() && !r.tally.Wins(answered)
}
