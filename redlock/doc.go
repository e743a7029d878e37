// Package redlock holds locks on a majority of independent Redis masters.
//
// A [Client] asks all masters at once. [Client.Lock] returns a [Lease] when a majority has voted for
// it, and the client renews the lease until it is unlocked. [Client.Do] runs a function under a lock,
// and is the best place to start.
//
// A master that has restarted, been flushed or been promoted may have forgotten a vote. So it gives no
// new one until every vote that it could have given has run out, which is called its quarantine.
// Holders usually keep their leases through a quick restart, and a planned failover can end the
// quarantine early. New masters look like restarted ones, so the very first lock waits a little longer
// than MaxTTL, about 12 s by default. [BestEffort] gives up this protection, and the wait with it.
//
// # What the caller must do
//
// No two valid leases on a name overlap, provided that the caller does its part:
//
//   - Stop working when [Lease.Context] ends. [Client.Do] passes that context in.
//   - Have the resource check [Lease.Token]. No lock can stop a process that was paused past its
//     lease. The resource can, by refusing a token lower than one it has seen. Package fence does
//     that for Redis and SQL.
//   - Give every client of a deployment the same masters, prefix and MaxTTL.
//
// docs/reference/guarantees.md states the assumptions about clocks and servers.
//
// # Five things called TTL
//
// A TTL does not limit how long a lock may be held, because the client keeps renewing it. It is how
// long the lock stays taken after its holder dies. To limit a hold, use [HoldAtMost].
//
//   - [WithTTL] sets the TTL of a client's leases. [Client.Settings] reports it.
//   - [TTL] sets it for one call, in place of the client's.
//   - [WithMaxTTL] sets the longest TTL that any client of the deployment may use. It decides how
//     long a quarantine lasts, and is the default TTL.
//   - The masters store a MaxTTL too, which [Client.SetMaxTTL] changes and [MasterStatus] shows. A
//     client whose own is lower gets [ErrConfig]. One whose own is higher has to renew more often.
//   - [Lease.TTL] reports what the last grant or renewal gave, which can be less than was asked for.
//
// # Other traps
//
//   - The context of [Client.Lock] bounds only the wait, and cancelling it later does not unlock.
//     The context of [Client.Do] also ends the function's context.
//   - [ErrHeld] means that the lock is another's. [ErrNoQuorum] means that the client could not find
//     out, so do not skip work on that error as if somebody else were doing it.
//   - Locks are not reentrant unless the call has [Reentrant], and a context that comes from the
//     lease. With an unrelated context, a holder that locks again waits for itself.
//   - [Client.Close] ends every lease at once. [Client.Shutdown] lets the work finish.
//   - The method Held of an [Observer] is called when a lease ends, and not when it begins.
//
// # Reading the source
//
// This package checks arguments, owns the leases and their timers, and turns outcomes into errors.
// internal/acquire wins a vote, internal/hold decides its life from then on, and internal/fleet puts
// each request to the masters. internal/testbed/mutants/RULES.txt says where each safety rule is.
//
// Three invariants are kept here. A hold changes only in liveHold.step, which first ends its leases if
// their time has passed. A lease ends once, and is reported once. And a call or hold that
// begins just as the client closes is either seen by Close or refused.
//
// Read client.go and options.go first. Then follow one lock through request.go, lock.go, livehold.go,
// renew.go and lease.go, and see errors.go and close.go for how it ends. Each of the other files adds
// one feature.
package redlock
