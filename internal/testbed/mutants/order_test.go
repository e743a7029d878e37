package mutants

import (
	"cmp"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// likeliestFirst returns the cases in which each mutant differs. There is seldom the time to play them all, so
// those come first that have reached the rarest rules of its topic. The order only saves time: the search has
// chosen every case by itself, and would have played it against the mutant.
func likeliestFirst(mutants []*mutant, played []playedCase) (cases map[string][]string) {
	topicOf, cases := map[string]string{}, map[string][]string{}
	for _, m := range mutants {
		topicOf[m.name] = m.topic
	}
	for _, c := range played {
		for _, name := range c.differing {
			cases[name] = append(cases[name], c.name)
		}
	}
	type caseAndTopic struct{ name, topic string }
	rarity := map[caseAndTopic]float64{}
	for _, c := range played {
		for _, name := range c.differing {
			rarity[caseAndTopic{c.name, topicOf[name]}] += 1 / float64(len(cases[name]))
		}
	}
	for _, m := range mutants {
		slices.SortStableFunc(cases[m.name], func(a, b string) int {
			return cmp.Compare(rarity[caseAndTopic{b, m.topic}], rarity[caseAndTopic{a, m.topic}])
		})
	}
	return cases
}

func TestCasesThatReachRareRulesOfATopicComeFirst(t *testing.T) {
	mutants := []*mutant{{name: "common", topic: "one"}, {name: "rare", topic: "one"}, {name: "foreign", topic: "other"}}
	cases := likeliestFirst(mutants, []playedCase{
		{"first", []string{"common", "foreign"}}, {"second", []string{"common"}}, {"third", []string{"common", "rare"}},
	})
	require.Equal(t, map[string][]string{"common": {"third", "first", "second"}, "rare": {"third"}, "foreign": {"first"}}, cases)
}
