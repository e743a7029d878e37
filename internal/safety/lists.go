package safety

import (
	"slices"

	"github.com/quorate/quorate/internal/faults"
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/quorum"
)

// While a rolling deploy swaps a master, old clients list A, B, C and new ones A, B, D. Alice could then win on
// A and C, and Bob on B and D. So each ledger stores a note of every list that is in use, and reports its notes
// with each vote. A round wins only on masters that cover every list which they report; package quorum explains
// that word. Bob thus learns of the old list from B, and needs A as well.
//
// That is safe whether or not the client's own list is noted yet. It notes its list so that the old note can go
// in the end, and notes.go has the rules for that. This file says what the notes of one ledger mean to a
// client, and members.go how it finds its masters in them.

// Lists returns those that a round has to cover, if a ledger with these notes takes part.
func (ms Members) Lists(notes []ledger.Note) []quorum.List {
	lists := make([]quorum.List, len(notes))
	for i, note := range notes {
		lists[i] = ms.pair(note).list()
	}
	return lists
}

// RuledOutBy returns the size of a noted list that this client cannot work beside, or 0.
//
// If its masters do not cover that list, it can never win. If that list does not cover its own,
// then noting its own would stop the clients that were there first.
func (ms Members) RuledOutBy(notes []ledger.Note) int {
	noted := slices.ContainsFunc(notes, ms.isOwn)
	for _, note := range notes {
		// It is too early to refuse the client for a master that has yet to answer it.
		p := ms.pair(note)
		p.extend(ms, func(_ int, m Member) bool { return len(m.Met) == 0 })
		other := p.list()
		canWin := other.CoveredBy(other.Shared)
		othersCanWin := quorum.Own(len(ms)).CoveredBy(other.Shared)
		if !canWin || !noted && !othersCanWin {
			return other.Size
		}
	}
	return 0
}

// ErrTwoLists warns of a change of the list that is not over.
var ErrTwoLists = faults.Faultf(faults.CauseMasterList, "another list of masters is or was lately in use, and a lock needs enough masters of both: "+
	"the clients drop the old list MaxTTL + 10 s after its last use, so make no further change until then")

// NotesAnotherList reports whether any of these notes is not of this client's list.
func (ms Members) NotesAnotherList(notes []ledger.Note) bool {
	return slices.ContainsFunc(notes, func(note ledger.Note) bool { return !ms.isOwn(note) })
}

// Settled reports whether a ledger has an up-to-date note of this client's list, and no other.
func (ms Members) Settled(notes []ledger.Note) bool {
	return len(notes) == 1 && ms.isOwn(notes[0]) && ledger.EncodeNotes(ms.refreshed(notes)...) == ledger.EncodeNotes(notes...)
}
