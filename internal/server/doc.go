// Package server speaks to one Redis process. It sends operations in batches to the ledger's Lua, gathers what
// is known of the server, and asks package safety whether each reply counts as a vote. It knows nothing of
// majorities, which are package fleet's, nor of how its server was found, which is package master's. Read the
// doc of package safety first, which explains terms such as look-up, stamp and heir.
//
// # The way of an operation
//
// An [Op] is one request, such as to acquire a vote. All of a client's operations for one server go through one
// [Lane], which is a queue and the goroutine that serves it. The lane takes what has been queued as a batch,
// and sends it in one pipeline, which is called an exchange. Each Op then gets a [Reply] through its [Sink].
//
//	Submit -> queue -> exchange: scripts, INFO -> witness -> View -> safety -> Sink
//	                                                 ^
//	                                              lookUps
//
// Two parts of the lane supply the facts by which a reply is judged. Its witness knows who the server is, and
// what this client has seen of it and of its clock. Its lookUps know whether that server still stands for the
// master. The [View] is those facts as they stood at one reply.
//
// A lane is silent while its last exchange has failed or its present one is overdue. A shard is one ledger: a
// Cluster has one for each slot in use, and any other master has a single one. A [Link] reaches a server
// outside the batches, for a look-up or a proof.
//
// # Invariants
//
//   - A script's replies are read only if an INFO behind it, on the same connection, shows the identity that
//     the script was given. Best effort does without this, and without look-ups.
//   - A lane never has two batches in flight that share a name, so a release does not overtake its acquire.
//     Only a request that got no answer can arrive late, and the release of its vote then leaves a tombstone.
//   - Every Op gets at least one reply. A release may get several, since it is repeated until it is confirmed
//     or its vote has expired.
//   - go-redis never repeats a script by itself, because the lane must know of each send that went unanswered.
//   - Every queue has a bound, and a lane that is not in use has no goroutine.
//
// # Goroutines and mutexes
//
// All goroutines belong to the lane's master, which waits for them through Shared.Running. A lane has one that
// serves its queue, and calls the sinks, so those must not block. It also has one for each batch in flight to a
// distant server, one for each look-up, and a watcher that starts look-ups in the background.
//
// Under the mutex of a lane's lookUps, only that of the sightings may be locked. No mutex is locked under that
// of the sightings, or of a lane's queues.
//
// # Reading order
//
//   - server.go: the types that other packages use
//   - lane.go, exchange.go, script.go and answer.go: the way of an operation, from the queue to its reply
//   - identify.go, identity.go, witness.go and clock.go: who the server is, and how a View is made
//   - lookup.go, watch.go, link.go and rollcall.go: when look-ups are made, and how the roll is called
//   - predecessor.go: the evidence for a proof, which ends a quarantine after a planned failover
//   - subscribe.go and handoff.go: the messages that wake a waiter, or grant it the lock
//   - worker.go, sleep.go and overlap.go: how a lane saves goroutines when idle, and round trips when far away
//   - besteffort.go: what a best-effort lane leaves out
//   - errors.go, tls.go and reason.go: how faults are explained to people
package server
