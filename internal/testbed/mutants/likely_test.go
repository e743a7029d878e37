package mutants

import (
	"cmp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/sim/search"
)

// likelyWorlds has the lines of likely.txt, by the name of a mutant or of its file.
type likelyWorlds map[string][]string

func readLikelyWorlds(t *testing.T, mutants []*mutant) likelyWorlds {
	likely := likelyWorlds{}
	var worlds []string
	for line := range strings.Lines(read(t, "likely.txt")) {
		words := strings.Fields(line)
		switch {
		case len(words) == 0 || words[0] == "#":
		case words[0] == "worlds":
			worlds = words[1:]
			_, err := search.New(0, worlds...)
			require.NoError(t, err)
		default:
			for _, name := range words {
				require.True(t, exists(mutants, name), "likely.txt has %s, and rules/ has not", name)
				likely[name] = worlds
			}
		}
	}
	return likely
}

func exists(mutants []*mutant, nameOrTopic string) bool {
	return slices.ContainsFunc(mutants, func(m *mutant) bool { return nameOrTopic == m.name || nameOrTopic == m.topic })
}

// sort puts the cases of a mutant's likely worlds first, and otherwise keeps their order.
func (l likelyWorlds) sort(m *mutant, cases []string) {
	worlds, found := l[m.name]
	if !found {
		worlds = l[m.topic]
	}
	rank := func(name string) int {
		world, _, _ := strings.Cut(name, ":")
		if slices.Contains(worlds, world) {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(cases, func(a, b string) int { return cmp.Compare(rank(a), rank(b)) })
}
