//go:build !race

package sim_test

// These seeds give each setting with each number of masters.
const defaultSeeds = 20
