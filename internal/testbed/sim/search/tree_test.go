package search

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTreeGivesEverySequenceOnceBeforeAnyTwice(t *testing.T) {
	choices := []choice{{"a", 1}, {"b", 1}, {"c", 1}}
	ties, seen := rand.New(rand.NewPCG(1, 2)), map[string]bool{}
	var root tree
	for range 3 * 3 * 3 {
		choose, sequence := root.leastVisited(ties), ""
		for range 3 {
			index, err := choose(choices)
			require.NoError(t, err)
			sequence += choices[index].name
		}
		require.NotContains(t, seen, sequence)
		seen[sequence] = true
	}
}
