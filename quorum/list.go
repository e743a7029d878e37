package quorum

// List is a list of voters that a rival may go by. It need not have the same voters as the tally.
type List struct {
	Size   int
	Shared Set // the tally's voters that are on it
	First  Set // its first voter, if that is one of them
}

// Own returns the list of a tally's own n voters.
func Own(n int) List { return List{Size: n, Shared: All(n), First: Of(0)} }

// HasMajority reports whether these voters are a majority of the list.
func (l List) HasMajority(voters Set) bool { return (voters & l.Shared).Len() >= Majority(l.Size) }

// CoveredBy reports whether these voters are a majority of the list, or the half of it that
// has its first voter. Any two sets that cover a list share a voter.
// Both halves cannot be allowed: with voters A and B, one rival would then win on A, and another on B.
func (l List) CoveredBy(voters Set) bool {
	isHalf := 2*(voters&l.Shared).Len() == l.Size
	return l.HasMajority(voters) || isHalf && voters&l.First != 0
}
