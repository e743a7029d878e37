// Package compat tests that the latest release and the work tree can share masters
// and stores, as they do during an upgrade and after a rollback. The first release need
// not run beside the work tree, but the data that it has left must stay readable.
//
// The package in testdata/driver turns commands into calls of the public API. The tests
// build it into a program inside each released commit, which they take from git, and
// also link it themselves. Most tests then run twice, with either version going first.
// Only the two versions write to the servers, so no test depends on the stored layout.
// The test of SQL rows is in the module dbtest.
//
// Without a released commit the tests say that they did not run. With the variable
// CI set, they fail.
package compat
