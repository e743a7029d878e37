// Package install tests go get and go install as a user runs them, on the work tree
// and with no network: git stands in for the module's host, and the module cache for
// the proxy.
package install
