package safety

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/clock"
	"github.com/quorate/quorate/internal/ledger"
)

const probedAt = int64(time.Hour / time.Microsecond)

// surveyOf reads ledgers that have commas between them. Each has its notes, with the seconds for
// which they have been idle. A leading ? means a quarantine, and "down" a master that is silent.
func surveyOf(own, ledgers string) NoteSurvey {
	survey := NoteSurvey{Members: membersOf(own)}
	for text := range strings.SplitSeq(ledgers, ", ") {
		if text == "down" {
			survey.Ledgers = append(survey.Ledgers, ledger.Probed{})
			continue
		}
		probed := ledger.Probed{Time: probedAt, State: ledger.State{Standing: ledger.Admitted}}
		if rest, found := strings.CutPrefix(text, "?"); found {
			text, probed.Standing = rest, ledger.Quarantined
		}
		var notes []ledger.Note
		for field := range strings.FieldsSeq(text) {
			list, seconds, _ := strings.Cut(field, "@")
			idle, _ := strconv.ParseInt(seconds, 10, 64)
			note := membersOf(list).Note()
			note.Used = probedAt - idle*1e6
			notes = append(notes, note)
		}
		probed.Notes, probed.OtherList = ledger.EncodeNotes(notes...), survey.Members.RuledOutBy(notes)
		survey.Ledgers = append(survey.Ledgers, probed)
	}
	return survey
}

// amendmentsOf has a MaxTTL of 10 s, so that a note may go after a little over 14 s.
func amendmentsOf(survey NoteSurvey) []Amendment {
	return Plan{longest: 10 * time.Second}.Amendments(&Settings{Drift: clock.DefaultDrift}, survey)
}

// amended returns the notes that a client writes, in the form that surveyOf reads. A ledger that
// it leaves alone is "same".
func amended(survey NoteSurvey) string {
	var ledgers []string
	for index, a := range amendmentsOf(survey) {
		var texts []string
		for _, note := range survey.Members.Read(index, a.Notes) {
			var text strings.Builder
			for _, entry := range note.Entries {
				text.WriteString(string(entry.RunID))
			}
			if note.Used != 0 && note.Used != probedAt {
				fmt.Fprint(&text, "@", (probedAt-note.Used)/1e6)
			}
			texts = append(texts, text.String())
		}
		if a.Notes == "" {
			texts = []string{"same"}
		}
		ledgers = append(ledgers, strings.Join(texts, " "))
	}
	return strings.Join(ledgers, ", ")
}

type noteCase struct{ why, own, before, after string }

func requireAmended(t *testing.T, cases []noteCase) {
	t.Helper()
	for _, c := range cases {
		require.Equal(t, c.after, amended(surveyOf(c.own, c.before)), c.why)
	}
}

func TestNotesAreAdded(t *testing.T) {
	requireAmended(t, []noteCase{
		{"all is well", "ABC", "ABC, CBA, ?ABC", "same, same, same"},
		{"an older release wrote the ledgers", "ABC", ", , down", "ABC, ABC, same"},
		{"a swap begins", "ABD", "ABC, ABC, ?ABD", "ABC ABD, ABC ABD, ABD ABC"},
		{"it would stop the old clients", "ABD", "ABC, down, ?ABD", "same, same, ABD ABC"},
		{"a second master comes", "AB", "A, ?AB", "A AB, AB A"},
		{"a master has lost its notes", "ABC", "?ABC, ABC@1 ABD@9, ABC", "ABC ABD, same, same"},
		{"the old notes count as used", "ABE", "ABC@60 ABD@60, ABC@60 ABD@60, down", "ABC ABD ABE, ABC ABD ABE, same"},
		{"the client is ruled out", "ADE", "ABC, ?ADE, ?", "same, same, same"},
	})
}

func TestNoteIsDeletedOnlyOnEvidence(t *testing.T) {
	const idle = "ABC@15 ABD@1"
	requireAmended(t, []noteCase{
		{"the old list is idle", "ABD", idle + ", " + idle + ", " + idle, "ABD, ABD, ABD"},
		{"the new master is down", "ABD", idle + ", " + idle + ", down", "ABD, ABD, same"},
		{"the new master was down", "ABD", "ABD, ABD, " + idle, "same, same, ABD"},
		{"a lease may still rest on it", "ABD", idle + ", ABC@13 ABD@1, " + idle, "same, same, same"},
		{"old clients may have B and C", "ABD", idle + ", down, " + idle, "same, same, same"},
		{"B has lost its data", "ABD", idle + ", ?" + idle + ", " + idle, "same, same, same"},
		{"half of its own list answers", "AB", "AC@15 AB@1, down", "same, same"},
		{"it marks its own first", "ABD", "ABC@15 ABD@5, ABC@15 ABD@5, down", "ABC@15 ABD, ABC@15 ABD, same"},
		{"a clock was set back", "ABD", "ABC@-60 ABD@1, down, down", "ABC ABD@1, same, same"},
		{"the second master goes", "A", "AB@15 A@1", "A"},
	})

	slow := surveyOf("ABD", idle+", "+idle+", down")
	slow.Took = 5 * time.Second
	require.Equal(t, "same, same, same", amended(slow))

	otherSlot := surveyOf("ABD", idle+", "+idle+", ABC@15 ABD@9")
	otherSlot.AddsOnly = true
	require.Equal(t, "same, same, same", amended(otherSlot))
}

func TestDeletionPutsAFloorUnderTheOldListsTokens(t *testing.T) {
	survey := surveyOf("ABD", "ABC@15 ABD@1, ABC@15 ABD@1, down")
	survey.Ledgers[0].Top = 77
	require.EqualValues(t, 77, amendmentsOf(survey)[1].Floor)
}

func TestLedgerThatLacksANoteIsIncomplete(t *testing.T) {
	require.True(t, amendmentsOf(surveyOf("ABD", "ABC ABD, down, ?ABD"))[2].Incomplete)
	require.False(t, amendmentsOf(surveyOf("ABD", "ABC ABD, down, ?ABD ABC"))[2].Incomplete)

	forgotten := surveyOf("ABC", "?ABC, down, ABC")
	forgotten.Remembered = notesOf("ABC ABD")
	require.Equal(t, "ABC ABD, same, same", amended(forgotten))
}

func TestLedgerTakesOnlySoManyNotes(t *testing.T) {
	var full string
	for _, third := range "CDEFGHIJKLMNOPQR"[:ledger.MostNotes] {
		full += " AB" + string(third)
	}
	survey := surveyOf("ABZ", full+", "+full+", ?ABZ")
	require.Equal(t, "same, same, same", amended(survey))
	require.True(t, amendmentsOf(survey)[2].Incomplete)
}

func TestClientThatCannotNameAMasterAddsNoNote(t *testing.T) {
	survey := surveyOf("ABC", "ABC, ABC, down")
	survey.Members[2] = Member{Address: "tunnel"}
	require.Equal(t, "same, same, same", amended(survey))

	survey = surveyOf("ABCE", "ABCDE, ABCDE, ABCDE, down")
	survey.Members[3] = Member{Address: "e"}
	require.Equal(t, "ABCDE ABCE, ABCDE ABCE, ABCDE ABCE, same", amended(survey), "others have named it")
}
