// Package safety has the rules on which exclusion and rising tokens rest. It is pure: it
// reads no clock, does no I/O and starts no goroutine. Packages server and fleet gather the
// facts, ask these rules, and act on the answers.
//
// Read it in this order:
//
//   - identity.go and lookup.go: who a server is, and how a client knows that it is the master
//   - group.go: how a primary at a plain address shows that by its replicas
//   - count.go: whether a reply counts as a vote, and how long a lease on it is valid
//   - quarantine.go: how long a server that may lack votes has to wait
//   - plan.go and floor.go: what is written when that wait begins and ends
//   - reclaim.go: when a holder keeps its lease during the wait
//   - lists.go, members.go and notes.go: how clients with different lists of masters exclude each other
package safety
