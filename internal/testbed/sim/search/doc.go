// Package search looks for a course of events that gives two holders, or a token that does not
// rise. It runs the real client and the real Lua in the simulator. It judges by what clients have won, and by
// what the servers would give to a rival that came at the best moment.
//
// A case is a small world, a seed, and a sequence of one to five faults. Each fault has a moment,
// a kind and a target, and the case's name lists them:
//
//	trio:7/after-grant:take-over:s1/5s:poach:s0
//
// Here a primary has two replicas. While the reply to a grant is on its way, the replica s1 is
// promoted. Five seconds later the other replica returns to the old primary s0.
//
// The search goes through the sequences as a tree, and always takes the branch that it has visited
// least. So it reaches every sequence in the end, and an early stop leaves an even sample. The seed
// chooses what is no fault: the clocks, MaxTTL, how stale each route is, and what the clients do.
//
// Read it in this order:
//
//   - worlds.go: the deployments
//   - search.go, tree.go and run.go: which case is next, and how one is played
//   - moments.go, faults.go, servers.go and climate.go: what happens, and when
//   - promises.go: what is left out, because the documentation says never to do it
//   - workload.go, abandon.go and habits.go: what the clients do
//   - record.go and audit.go: how that is judged
//
// The commands:
//
//	go test ./internal/testbed/sim/search                              # the first few cases
//	go test ./internal/testbed/sim/search -timeout 0 -search.for 10m   # for that much processor time
//	go test ./internal/testbed/sim/search -search.case NAME            # one case; add -v -search.trace to see it all
//
// With -search.for or -search.case the test builds a binary in which a case repeats itself exactly;
// see package exact. Without them it needs nothing of the kind, and the order of goroutines may vary.
package search
