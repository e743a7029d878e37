//go:build !race

package search

const defaultCases = 50
