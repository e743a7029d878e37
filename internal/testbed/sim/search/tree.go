package search

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
)

// choice is one way in which a case may go on: a moment, a kind of fault, or its target.
type choice struct {
	name   string
	weight int // how often it is taken, beside the others
}

// chooser returns the index of one of the choices.
type chooser func([]choice) (int, error)

// tree has the cases of one world and one length that have been run, by their choices. What
// may happen next depends on what has happened, so the branches are found as the cases run.
type tree struct {
	visits   int
	branches map[string]*tree
}

// leastVisited returns a chooser that walks down the tree, always along the branch that has
// had the least of its share. So every sequence gets its turn, and those that are run first
// are spread over the whole tree.
func (t *tree) leastVisited(ties *rand.Rand) chooser {
	return func(choices []choice) (best int, _ error) {
		least := math.Inf(1)
		for i, c := range choices {
			// Of branches with no visit, this picks each in proportion to its weight.
			turn := 1 - math.Pow(ties.Float64(), 1/float64(c.weight))
			turn += float64(t.branch(c.name).visits) / float64(c.weight)
			if turn < least {
				best, least = i, turn
			}
		}
		t = t.branch(choices[best].name)
		t.visits++
		return best, nil
	}
}

func (t *tree) branch(name string) *tree {
	if t.branches == nil {
		t.branches = map[string]*tree{}
	}
	if t.branches[name] == nil {
		t.branches[name] = &tree{}
	}
	return t.branches[name]
}

// following returns a chooser that makes the choices with these names, in turn.
func following(names []string) chooser {
	return func(choices []choice) (int, error) {
		index := slices.IndexFunc(choices, func(c choice) bool { return c.name == names[0] })
		if index < 0 {
			return 0, fmt.Errorf("%q is not among the choices %v", names[0], choices)
		}
		names = names[1:]
		return index, nil
	}
}

// followingLoosely is following, but takes the first choice where the named one is not offered.
func followingLoosely(names []string) chooser {
	return func(choices []choice) (int, error) {
		index := slices.IndexFunc(choices, func(c choice) bool { return c.name == names[0] })
		names = names[1:]
		return max(index, 0), nil
	}
}
