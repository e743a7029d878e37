// Package quorum counts the answers of N voters. A Tally says whether a majority is
// won, lost or still open. It knows nothing of the question.
package quorum

import "math/bits"

// Set is a set of voters, numbered from 0 to 63.
type Set uint64

// All returns the set of the first n voters.
func All(n int) Set { return 1<<n - 1 }

// Of returns the set of one voter.
func Of(voter int) Set { return 1 << voter }

// Has reports whether voter is in the set.
func (s Set) Has(voter int) bool { return s&Of(voter) != 0 }

// Len returns the number of voters in the set.
func (s Set) Len() int { return bits.OnesCount64(uint64(s)) }

// Majority returns how many of n voters it takes to win. Any two sets of that
// size share a voter.
func Majority(n int) int { return n/2 + 1 }

// Answer is what one voter says.
type Answer uint8

// The answers. Failed is a voter that could not, or may not, vote.
const (
	Failed Answer = iota
	Yes
	No
)

// Outcome is the state of a tally.
type Outcome uint8

// The outcomes. All but Pending are final: no further answer changes them, unless it adds to Lists.
const (
	Pending  Outcome = iota
	Won              // a majority said yes
	Refused          // lost, and a majority said yes or no
	NoQuorum         // lost, and no majority said yes or no
)

// Tally holds the answers of N voters. Its three sets are disjoint.
type Tally struct {
	N               int
	Yes, No, Failed Set
	// Lists are those that rivals may go by. A winner has to cover them all.
	Lists []List
}

// Wins reports whether these voters are enough. They must cover the tally's own N voters and each of Lists, and
// be a majority of at least one of those lists.
//
// Suppose that voter B is being added to a lone voter A. Then A is a majority of the old list and covers the
// new one, so it can go on winning while B is not ready. Once the old list is gone, A is a majority of nothing,
// and both are needed.
func (t Tally) Wins(voters Set) bool {
	majority := voters.Len() >= Majority(t.N)
	for _, list := range t.Lists {
		if !list.CoveredBy(voters) {
			return false
		}
		majority = majority || list.HasMajority(voters)
	}
	return majority && Own(t.N).CoveredBy(voters)
}

// Fewest returns how many voters a winner has at least.
func (t Tally) Fewest() int {
	fewest := Majority(t.N)
	for _, list := range t.Lists {
		fewest = min(fewest, Majority(list.Size))
	}
	half := (t.N + 1) / 2 // fewer cannot cover the N
	return max(fewest, half)
}

// Open returns the voters that have not answered.
func (t Tally) Open() Set { return All(t.N) &^ (t.Yes | t.No | t.Failed) }

// With returns the tally after an open voter has answered.
func (t Tally) With(voter int, answer Answer) Tally {
	switch answer {
	case Yes:
		t.Yes |= Of(voter)
	case No:
		t.No |= Of(voter)
	case Failed:
		t.Failed |= Of(voter)
	}
	return t
}

// Without returns the tally as it stands if these voters never answer.
func (t Tally) Without(voters Set) Tally {
	t.Failed |= voters & t.Open()
	return t
}

// Outcome decides the tally. The majority is one of all N, whoever answers. Otherwise a partition would split
// the voters in two, and a rival on each side would win among those that it reaches.
func (t Tally) Outcome() Outcome {
	answered, open := t.Yes|t.No, t.Open()
	switch {
	case t.Wins(t.Yes):
		return Won
	case t.Wins(t.Yes | open):
		return Pending
	case t.Wins(answered):
		return Refused
	case !t.Wins(answered | open):
		return NoQuorum
	default:
		return Pending
	}
}
