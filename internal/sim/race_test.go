//go:build race

package sim_test

// The race detector makes a run several times as slow.
const defaultSeeds = 2
