package safety

import (
	"cmp"
	"slices"
	"time"

	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/quorum"
)

// A change of the list goes through three steps, which any client takes by itself:
//
//	                            A         B         C     D
//	before                      ABC       ABC       ABC
//	a new client adds its note  ABC ABD   ABC ABD   ABC   ABD
//	D gets the notes it lacks   ABC ABD   ABC ABD   ABC   ABC ABD
//	the old note is deleted     ABD       ABD       ABC   ABD
//
// In between, each client touches the note of its own list: it records that the note is in use now, which keeps
// it from being deleted. To touch a note is to set its Used to 0, for which the ledger stores its own time. All
// this work is called tending the notes.

// NoteSurvey is what a client knows as it tends the notes of one shard.
type NoteSurvey struct {
	Members Members
	Ledgers []ledger.Probed // by master; zero for one that the client may not go by
	Took    time.Duration   // from before the first was asked until after the last answered
	// Remembered has the notes that the client last saw on ledgers that are no longer admitted.
	Remembered []ledger.Note
	// AddsOnly has the client neither touch nor delete a note.
	AddsOnly bool
}

// Amendment is what a client does about the notes of one ledger.
type Amendment struct {
	Notes ledger.Notes // to be stored; empty for no change
	Floor int64        // for its tokens
	// Incomplete says that the ledger lacks a note, and so must not be admitted yet.
	Incomplete bool
}

// tending is a NoteSurvey with what follows from it.
type tending struct {
	NoteSurvey
	notes    [][]ledger.Note // by master, and refreshed
	admitted quorum.Set
	known    []ledger.Note // those of the admitted ledgers, and those remembered
	unused   time.Duration // a note that has been idle for this long may go
}

// Amendments returns what to do about the notes of each master.
func (p Plan) Amendments(cfg *Settings, survey NoteSurvey) []Amendment {
	amendments := make([]Amendment, len(survey.Members))
	if slices.ContainsFunc(survey.Ledgers, refusesClient) {
		return slices.Repeat([]Amendment{{Incomplete: true}}, len(survey.Members))
	}
	t := newTending(survey, cfg.Drift.Quarantine(p.longest+DeposedWithin))
	deleting := t.deleting()
	for index, probed := range t.Ledgers {
		if !takesNotes(probed) {
			continue
		}
		a := &amendments[index]
		var notes []ledger.Note
		notes, a.Incomplete = t.completed(index)
		if deleting.Has(index) && len(notes) > 1 {
			own := slices.IndexFunc(notes, t.Members.isOwn)
			notes, a.Floor = notes[own:own+1], t.highestMark()
		}
		if wanted := ledger.EncodeNotes(t.touched(index, notes)...); wanted != probed.Notes {
			a.Notes = wanted
		}
	}
	return amendments
}

func refusesClient(probed ledger.Probed) bool {
	return probed.Standing == ledger.Admitted && probed.OtherList > 0
}

func takesNotes(probed ledger.Probed) bool {
	return probed.OtherList == 0 && (probed.Standing == ledger.Admitted || probed.Standing == ledger.Quarantined)
}

func newTending(survey NoteSurvey, unused time.Duration) *tending {
	ms := survey.Members
	t := &tending{NoteSurvey: survey, notes: make([][]ledger.Note, len(ms)), unused: unused}
	for index, probed := range t.Ledgers {
		t.notes[index] = ms.refreshed(ms.Read(index, probed.Notes))
		if probed.Standing == ledger.Admitted {
			t.admitted |= quorum.Of(index)
			t.known = append(t.known, t.notes[index]...)
		}
	}
	t.known = append(t.known, ms.refreshed(t.Remembered)...)
	return t
}

// completed returns a ledger's notes with those that it lacks, and whether it lacks any.
func (t *tending) completed(index int) (notes []ledger.Note, incomplete bool) {
	stored := t.notes[index]
	notes = slices.Clone(stored)

	// A ledger that is new, or has lost its data, lacks notes. If it voted without them, a client
	// of the old list could win on it and on C, and a client of the new one on B and D.
	if !t.admitted.Has(index) || len(stored) == 0 {
		for _, note := range t.known {
			if !slices.ContainsFunc(notes, func(has ledger.Note) bool { return t.Members.sameList(has, note) }) {
				notes = append(notes, note)
			}
		}
	}
	if len(notes) > ledger.MostNotes {
		return stored, true
	}
	if own := t.ownNote(); len(notes) < ledger.MostNotes && t.shouldAdd(index, own, notes) {
		notes = append(notes, own)
	}
	if len(notes) == len(stored) {
		return stored, false
	}

	// Leases that were given until now did not have to cover the new notes, so only the old notes keep rivals
	// from them. The old ones are therefore touched, and cannot be deleted before those leases have ended.
	for i := range notes {
		notes[i].Used = 0
	}
	return notes, true
}

// ownNote returns the note of the client's list. Other clients may have met a master that it has not.
func (t *tending) ownNote() ledger.Note {
	own := t.Members.Note()
	for _, note := range t.known {
		for at, index := range t.Members.pair(note) {
			if index != nobody {
				own.Entries[index].RunID = cmp.Or(own.Entries[index].RunID, note.Entries[at].RunID)
			}
		}
	}
	return own
}

// shouldAdd reports whether the client should put its own note on a ledger, beside these.
func (t *tending) shouldAdd(index int, own ledger.Note, notes []ledger.Note) bool {
	switch {
	case slices.ContainsFunc(notes, t.Members.isOwn):
		return false
	case len(t.notes[index]) == 0:
		// A lone master gets its note with its next vote. Until then the stored size of its list, 1, says the
		// same.
		return len(t.Members) > 1
	case slices.ContainsFunc(own.Entries, func(entry ledger.Entry) bool { return entry.RunID == "" }):
		// With a master that it cannot name, the list may be a noted one under other addresses.
		return false
	}
	// Suppose that B is down as the first client of A, B, D starts. Its note would stop the old
	// clients, which are doing well on A and C. It cannot win in any case, so it waits for B.
	return t.admitted == 0 || quorum.Own(len(t.Members)).CoveredBy(t.admitted) && t.coverTheirNotes(t.admitted)
}

// coverTheirNotes reports whether some masters cover every list that is noted on any of them.
func (t *tending) coverTheirNotes(masters quorum.Set) bool {
	uncovered := func(list quorum.List) bool { return !list.CoveredBy(masters) }
	for index, notes := range t.notes {
		if masters.Has(index) && slices.ContainsFunc(t.Members.Lists(notes), uncovered) {
			return false
		}
	}
	return true
}

// idle returns how long a ledger's note has not been used. It is negative if the clock was set back.
func (t *tending) idle(index int, note ledger.Note) time.Duration {
	if note.Used == 0 {
		return 0
	}
	return time.Duration(t.Ledgers[index].Time-note.Used) * time.Microsecond
}

// lately is how recent a use must be for a note to count as in use.
func (t *tending) lately() time.Duration { return t.unused / 3 }

// touched returns a ledger's notes with the client's own touched if that is due, and with no time in the
// future.
func (t *tending) touched(index int, notes []ledger.Note) []ledger.Note {
	if t.AddsOnly {
		return notes
	}
	notes = slices.Clone(notes)
	own := slices.IndexFunc(notes, t.Members.isOwn)
	for i, note := range notes {
		if idle := t.idle(index, note); idle < 0 || i == own && idle >= t.lately() {
			notes[i].Used = 0
		}
	}
	return notes
}

// deleting returns the masters on which the client deletes every note but its own.
//
// A note must not simply expire. Alice, with the old list, may be cut off from A for any time, and go on
// locking on B and C. If her note expired on A, Bob would win on A and D. So the masters that drop a note must
// cover its list. Whoever goes by that list then meets one of them, and finds the new note.
func (t *tending) deleting() (masters quorum.Set) {
	// Clients of two lists must not each delete the other's note, one on A and one on B. A ledger takes twice
	// lately to turn from showing only one list in use to showing only the other. So two surveys that are this
	// quick cannot both decide at once. And the later client has touched its note first, which makes the
	// earlier one's deletion fail.
	if t.AddsOnly || t.Took >= t.lately() {
		return 0
	}
	for index := range t.Ledgers {
		if t.admitted.Has(index) && t.onlyOwnIsUsed(index) {
			masters |= quorum.Of(index)
		}
	}
	if !quorum.Own(len(t.Members)).HasMajority(masters) || !t.coverTheirNotes(masters) {
		return 0
	}
	return masters
}

// onlyOwnIsUsed reports whether the client's note is in use on a ledger, and every other has long been idle.
// Adding that note touched the others, so it has then been there for longer than any lease lasts, and no lease
// is left that did not have to cover it.
func (t *tending) onlyOwnIsUsed(index int) bool {
	own := slices.IndexFunc(t.notes[index], t.Members.isOwn)
	for i, note := range t.notes[index] {
		idle := t.idle(index, note)
		if i == own && idle >= t.lately() || i != own && idle < t.unused {
			return false
		}
	}
	return own >= 0
}

// highestMark returns the floor for a ledger that drops a list. The last token of that list may have been given
// on A and C, and the next may now be given on B and D, which have not seen it.
func (t *tending) highestMark() (highest int64) {
	for _, probed := range t.Ledgers {
		highest = max(highest, probed.Top)
	}
	return highest
}
