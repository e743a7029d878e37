package ledger

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/bedtest"
)

// Clients of later releases read this form.
func TestNotesAreStoredAsText(t *testing.T) {
	a, b := Entry{"A", []Tag{"a", "x"}}, Entry{"", []Tag{"b"}}
	for field, notes := range map[Notes][]Note{
		"-":                                     nil,
		"1":                                     {{Entries: []Entry{a}}},
		"2,A.a.x,.b":                            {{Entries: []Entry{a, b}}},
		"1,A.a.x@0000000000000007 2,A.a.x,.b@*": {{[]Entry{a}, 7}, {[]Entry{a, b}, 0}},
	} {
		require.Equal(t, field, EncodeNotes(notes...))
		require.Equal(t, notes, field.Parse(a))
	}
	require.Equal(t, []Note{{Entries: make([]Entry, 3)}}, Notes("3@never").Parse(a), "a damaged note matches no master")
	require.EqualValues(t, "ungWv48", TagOf("abc"))
}

func TestScriptKeepsNotes(t *testing.T) {
	t.Parallel()
	db := bedtest.Master(t).Admin()
	const two = "1,A.a@0000000000000007 2,A.a,B.b@0000000000000008"

	t.Run("the first vote leaves one", func(t *testing.T) {
		s := newStandingRun(t, db, nil)
		require.Equal(t, NoNotes, s.state().Notes)
		claim := Claim{Layout: &Layout{}, Keys: []string{"job"}, Vote: Vote{ID: NewIDs().Next(), Kind: Exclusive, TTL: time.Second, Token: 1}}
		require.Equal(t, Done, s.send(claim.Acquire(1, nil)).Status)
		require.Equal(t, loneNote, s.state().Notes)
	})
	t.Run("a stamp replaces only those that rule its client out", func(t *testing.T) {
		require.Equal(t, loneNote, newStandingRun(t, db, ownFields{"marker": "other"}).stamp().Notes)
		s := newStandingRun(t, db, ownFields{"marker": "other", "lists": two})
		seen := s.stamp()
		require.EqualValues(t, two, seen.Notes)
		seen.OtherList = 2
		require.Equal(t, Done, s.send(Stamp(0, seen, hourLong)).Status)
		require.Equal(t, loneNote, s.state().Notes)
	})
	t.Run("a change applies to what was seen", func(t *testing.T) {
		s := newStandingRun(t, db, ownFields{"lists": two})
		seen := s.state()
		require.Equal(t, Done, s.send(SetNotes(0, seen, "1,A.a@0000000000000007 2,A.a,B.b@*", 0)).Status)
		require.WithinDuration(t, time.Now(), time.UnixMicro(s.state().Notes.Parse(Entry{})[1].Used), time.Minute)
		require.Equal(t, Gone, s.send(SetNotes(0, seen, loneNote, 0)).Status)

		restarted := newStandingRun(t, db, ownFields{"lists": two, "quarantine": oldQuarantine})
		require.Equal(t, Gone, restarted.send(SetNotes(0, seen, loneNote, 0)).Status)
	})
	t.Run("a change raises the floor", func(t *testing.T) {
		s := newStandingRun(t, db, ownFields{"lists": two})
		require.Equal(t, Done, s.send(SetNotes(0, s.state(), loneNote, 77)).Status)
		require.EqualValues(t, 77, s.state().Top)
		require.Equal(t, "0000000000000077", db.HGet(t.Context(), Layout{}.Ledger(0), Namespace+"floor").Val())
	})
}

// Older clients leave no notes, and read none.
func TestScriptKeepsTheSizeOfTheList(t *testing.T) {
	t.Parallel()
	db := bedtest.Master(t).Admin()
	for masters, other := range map[string]int{"2": 0, "3": 3, "2 3 4000000000000000": 3, "2 3 0000000000000001": 0} {
		require.Equal(t, other, newStandingRun(t, db, ownFields{"masters": masters}).state().OtherList, masters)
	}
	s := newStandingRun(t, db, ownFields{"masters": "2"})
	require.Equal(t, Done, s.send(SetNotes(0, s.state(), loneNote, 0)).Status)
	require.Regexp(t, `^1 2 \d{16}$`, db.HGet(t.Context(), Layout{}.Ledger(0), Namespace+"masters").Val())
}
