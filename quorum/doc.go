// Package quorum counts the answers of N voters. A [Tally] says whether a majority is won, lost or still open.
// It knows nothing of the question, and does no I/O.
//
// The invariant is that any two winners share a voter, so voters that each say yes to one rival at a time can
// never make two winners. That is why a majority is always one of all N voters, and not of those that answer.
//
// While the list of voters is being changed, rivals may go by different lists, whose majorities need not meet.
// A winner must then also cover each other list that is in use. To cover a list is to have a majority of it, or
// exactly the half that includes its first voter. Any two sets that cover the same list share a voter.
//
// Read tally.go first, and then list.go.
package quorum
