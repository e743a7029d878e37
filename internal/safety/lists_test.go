package safety

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/quorum"
)

// In these tests a master is a letter. That is its run_id, and in lower case its address.

func membersOf(letters string) (ms Members) {
	for _, letter := range strings.Split(letters, "") {
		runID := ledger.Tag(letter)
		ms = append(ms, Member{Address: ledger.Tag(strings.ToLower(letter)), Met: []ledger.Tag{runID}, Present: runID})
	}
	return ms
}

func notesOf(lists string) (notes []ledger.Note) {
	for list := range strings.FieldsSeq(lists) {
		notes = append(notes, membersOf(list).Note())
	}
	return notes
}

func TestWhichListsRuleAClientOut(t *testing.T) {
	for _, c := range []struct {
		own, noted string
		want       int
	}{
		{"ABC", "CAB", 0},
		{"ABD", "ABC", 0},
		{"ABCD", "ABC", 0},
		{"ABC", "ABCD", 0},
		{"AB", "A", 0},
		{"A", "AB", 0},
		{"BA", "A", 1},
		{"B", "AB", 2},
		{"ABC", "A", 1},
		{"A", "ABC", 3},
		{"ADE", "ABC", 3},
		{"AED", "ABC ABD", 3},
		{"ABC", "A ABC", 0}, // it was there first, or a later client would not have been noted
	} {
		require.Equal(t, c.want, membersOf(c.own).RuledOutBy(notesOf(c.noted)), "%+v", c)
	}
}

func TestMasterThatHasNotAnsweredRulesNobodyOutAndCountsForNothing(t *testing.T) {
	ms := Members{{Address: "x", Met: []ledger.Tag{"A"}}, {Address: "y"}, {Address: "z"}}
	require.Zero(t, ms.RuledOutBy(notesOf("ABC")))
	require.Equal(t, quorum.Of(0), ms.Lists(notesOf("ABC"))[0].Shared)
}

func TestMasterIsKnownByItsRunIDOrItsAddress(t *testing.T) {
	shared := func(change func(Members)) quorum.Set {
		ms := membersOf("ABC")
		change(ms)
		return ms.Lists(notesOf("ABC"))[0].Shared
	}
	require.Equal(t, quorum.All(3), shared(func(ms Members) { ms[2].Address = "tunnel" }))
	require.Equal(t, quorum.All(3), shared(func(ms Members) { ms[2].Met = []ledger.Tag{"restarted"} }))
	require.Equal(t, quorum.All(2), shared(func(ms Members) { ms[2] = membersOf("D")[0] }))

	// This client reaches B at the address that C has for others. That is still one master.
	require.Equal(t, quorum.Of(0), Members{{Address: "c", Met: []ledger.Tag{"B"}}}.Lists(notesOf("ABC"))[0].Shared)
	require.Equal(t, pairing{nobody, 0, nobody}, Members{{Address: "c", Met: []ledger.Tag{"B"}}}.pair(notesOf("ABC")[0]))
}

func TestOrderMattersOnlyInAListOfEvenSize(t *testing.T) {
	require.True(t, membersOf("ABC").Settled(notesOf("CBA")))
	require.True(t, membersOf("ABCD").Settled(notesOf("ADCB")))
	require.False(t, membersOf("ABCD").Settled(notesOf("DCBA")))
	require.False(t, membersOf("ABC").Settled(notesOf("ABC ABD")))
}

func TestRestartIsRecordedInEveryNote(t *testing.T) {
	witness := membersOf("ABD")
	witness[0].Met, witness[0].Present = []ledger.Tag{"restarted"}, "restarted"
	require.False(t, witness.Settled(notesOf("ABD")))

	newcomer := Members{{Address: "tunnel", Met: []ledger.Tag{"restarted"}}}
	for _, list := range newcomer.Lists(witness.refreshed(notesOf("ABC ABD"))) {
		require.Equal(t, quorum.Of(0), list.Shared)
	}
}

func TestEntryKeepsAFewAddresses(t *testing.T) {
	entry := membersOf("A")[0].entry()
	for _, address := range []ledger.Tag{"w", "x", "y"} {
		entry = Member{Address: address, Present: "A"}.refreshed(entry)
	}
	require.Equal(t, []ledger.Tag{"a", "w", "x"}, entry.Addresses)
	require.Equal(t, []ledger.Tag{"w", "x", "z"}, Member{Address: "z", Present: "restarted"}.refreshed(entry).Addresses)
}
