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

// The outcomes. All but Pending are final: no further answer changes them.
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

// Outcome decides the tally. The majority is one of all N, whoever answers.
func (t Tally) Outcome() Outcome {
	need, yes, open := Majority(t.N), t.Yes.Len(), t.Open().Len()
	answered := yes + t.No.Len()
	switch {
	case yes >= need:
		return Won
	case yes+open >= need:
		return Pending
	case answered >= need:
		return Refused
	case answered+open < need:
		return NoQuorum
	default:
		return Pending
	}
}
