// Package testbed starts real Redis servers on loopback, and injects faults into them and into the
// links between them. It returns errors rather than failing a test, so that the benchmarks can use
// it too.
//
// All the tooling for tests is in the folders below it, and none of it is part of the product.
// These help a test to set its scene:
//
//	bedtest            wraps this package for tests
//	rig                gives masters that vote at once, and clients for them
//	container          runs the servers in Docker
//	postgres, mariadb  start databases
//	history            checks recorded leases for overlaps and for the order of their tokens
//	fencetest          has the rules that every fenced store must pass
//
// These are suites that test the whole product:
//
//	failover  takes it through failovers of real Sentinel groups, Clusters and addresses
//	torture   runs it under random faults on real servers
//	sim       runs it in virtual time, over a network in memory
//	mutants   takes out each safety rule, and sees a test fail
//	compat    runs the released versions beside it
//	install   tries go get and go install on it
package testbed
