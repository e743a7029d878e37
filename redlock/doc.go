// Package redlock holds locks on a majority of independent Redis masters.
//
// A [Client] asks all masters at once. [Client.Lock] returns a [Lease] when a
// majority has voted for it, and the client renews the lease until it is unlocked.
// A master that may have forgotten a vote, because it restarted, was flushed or was
// promoted, gives no new one until every vote it could have given has run out; holders
// keep their leases through a restart, and a planned failover costs no wait. New
// masters look like restarted ones, so the very first lock waits about one MaxTTL, 12 s by default.
//
// No two valid leases on a name overlap, provided that the caller does its part:
//
//   - Stop working when [Lease.Context] ends. [Client.Do] passes that context in.
//   - Have the resource check [Lease.Token]. No lock can stop a process that was
//     paused past its lease; the resource can, by refusing a token lower than one
//     it has seen. Package fence does that for Redis and SQL.
//   - Give every client of a deployment the same masters, prefix and MaxTTL.
//
// docs/reference/guarantees.md states the assumptions about clocks and servers.
package redlock
