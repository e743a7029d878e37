package acquire

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// Of three masters, two have answered and one is open. Each string has a master's seats, 1 where taken.
func TestTryReturnsToATakenSeatOnlyIfAMajorityShowsItFree(t *testing.T) {
	const majority, open, noSeat = 2, 1, -1
	freeOnOne, freeOnTwo := []string{"01", "11"}, []string{"01", "01"}

	var watch splitWatch
	require.Equal(t, 0, watch.bestSeat(freeOnOne, majority, open), "the open master may have it free too")

	watch.taken = map[int]bool{0: true}
	require.Equal(t, noSeat, watch.bestSeat(freeOnOne, majority, open))
	require.Equal(t, 0, watch.bestSeat(freeOnTwo, majority, open))
}
