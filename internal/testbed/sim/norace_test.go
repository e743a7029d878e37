//go:build !race

package sim_test

// These seeds give each short setting with each number of masters, and a maintained run
// with reclaims and both proofs.
const defaultSeeds = 16
