// Package failover holds the tests that kill, pause and cut off real containers.
package failover
