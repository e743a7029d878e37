//go:build race

package sim_test

import (
	"runtime"
	"testing"
)

// The race detector makes a run several times as slow.
const defaultSeeds = 2

// In Go 1.26 the timers of a bubble share one context of the race detector, which crashes
// when two threads fire timers at once. It finds races by their order, so one thread will do.
func TestMain(m *testing.M) {
	runtime.GOMAXPROCS(1)
	m.Run()
}
