// Package mutants takes each safety rule out in turn, and shows that a test then
// fails. The product has no switch for this: the changed files reach the compiler
// through go test -overlay.
//
//	go test ./internal/mutants -timeout 0 -v -mutants                        # all
//	go test ./internal/mutants -timeout 0 -v -mutants -run 'Caught/NAME'     # one
//
// Without -mutants, the tests only check that each mutant still applies.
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
