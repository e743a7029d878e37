// Package failover has the tests that fail real servers over, and that kill, pause and cut them off.
package failover
