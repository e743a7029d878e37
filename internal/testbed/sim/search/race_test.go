//go:build race

package search

import (
	"runtime"
	"testing"
)

// The race detector makes a case several times as slow.
const defaultCases = 6

// The race detector needs one thread in a bubble; see TestMain in package sim.
func TestMain(m *testing.M) {
	runtime.GOMAXPROCS(1)
	m.Run()
}
