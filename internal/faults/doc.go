// Package faults has the errors that say why a master gives no vote. Such an error is called a fault.
//
// Each fault has a [Cause], so that callers decide what to do without reading its text. There are three kinds.
// A fault of the configuration ([IsConfig]) lasts until someone mends it, so waiting is of no use. A wait
// ([IsWait]) ends by itself after a known time. Any other fault may pass at any moment, and is worth a retry.
// An error that this package does not know counts as an unreachable master, and so is retried.
//
// Read cause.go first. Then quarantine.go has the fault of a master that may have lost votes, and server.go
// adds to a fault the address of the server that had it.
package faults
