package quorum_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/quorum"
)

func TestSetsThatCoverAListMeet(t *testing.T) {
	for size := 1; size <= 6; size++ {
		list := quorum.Own(size)
		for a := range quorum.All(size) + 1 {
			rest := quorum.All(size) &^ a
			require.NotEqual(t, list.CoveredBy(a), list.CoveredBy(rest), "just one of %b and %b covers %d", a, rest, size)
		}
	}
}

func TestWinnerCoversEveryList(t *testing.T) {
	const a, b, c, d = quorum.Set(1), quorum.Set(2), quorum.Set(4), quorum.Set(8)
	winners := func(n int, lists ...quorum.List) (sets []quorum.Set) {
		for voters := range quorum.All(n) + 1 {
			if (quorum.Tally{N: n, Lists: lists}).Wins(voters) {
				sets = append(sets, voters)
			}
		}
		return sets
	}
	require.Equal(t, []quorum.Set{a | b, a | b | c}, winners(3, quorum.List{Size: 3, Shared: a | b, First: a}), "a swap")
	require.Equal(t, []quorum.Set{a, a | b}, winners(2, quorum.List{Size: 1, Shared: a, First: a}), "a second is added")
	require.Equal(t, []quorum.Set{a}, winners(1, quorum.List{Size: 2, Shared: a, First: a}), "the second is removed")
	require.Empty(t, winners(1, quorum.List{Size: 2, Shared: a}), "the first is removed")
	require.Equal(t, []quorum.Set{a | b}, winners(2, quorum.Own(2)), "half is no majority")
	require.NotContains(t, winners(4, quorum.List{Size: 3, Shared: a | b | c, First: a}), b|c, "it covers its own list too")
	require.Contains(t, winners(4, quorum.List{Size: 3, Shared: a | b | c, First: a}), b|c|d)
}
