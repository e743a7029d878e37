// Package mutants takes each safety rule out in turn, and shows that a test then
// fails. The product has no switch for this: the changed files reach the compiler
// through go test -overlay.
//
// RULES.txt lists the main rules, each with the schedule that goes wrong without it, its
// code and its test. Begin there to find where a rule lives. To run the mutants:
//
//	go test ./internal/testbed/mutants -timeout 0 -v -mutants                        # all
//	go test ./internal/testbed/mutants -timeout 0 -v -mutants -run 'Caught/NAME'     # one
//
// Without -mutants, the tests only check that each mutant still applies.
//
// Each of those tests was written for its mutant, so it says little about faults that nobody has
// thought of. This reports how many mutants the search in internal/testbed/sim/search catches by itself,
// with that much processor time for each. classes.txt says which mutants it is measured against,
// and likely.txt which of its cases are played first.
//
//	go test ./internal/testbed/mutants -timeout 0 -v -run SearchFinds -search 3m       # all
//	go test ./internal/testbed/mutants -timeout 0 -v -run SearchFinds/NAME -search 3m  # one
//
// A file in rules/ holds the mutants of one topic, each in this form:
//
//	mutant NAME
//	rule   The rule, in one sentence.
//	test   ./package TestName
//	file   path/from/the/root.go
//	- a line of the file
//	+ what stands in its place
//
// The - lines must occur together, and once, in the file. Their indentation does not
// count, and the first and last may be parts of lines. A mutant may repeat from file on.
// The package is a folder, and may lie in a nested module.
package mutants
