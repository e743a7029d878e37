// Package fleet is a client's N masters taken together. It puts one request to all of them and counts the
// replies, keeps cluster time, and starts and ends their quarantines. It does not choose when to acquire or
// renew, which is for packages acquire and hold. Read the doc of package safety first, which explains terms
// such as stamp, admit and heir.
//
// # Rounds
//
// A [Round] is one request put to the masters. Each master's reply becomes a [Ballot], which is yes, no or
// failed. The round's policy says which replies count, and when it has heard enough. The round is then sealed:
// its outcome is fixed, and later replies change nothing. A master is open until it has answered.
//
// Cluster time is the latest time that the clocks of a majority of the masters have reached. Tokens are
// proposed from it, and waiters are ordered by it. It has nothing to do with Redis Cluster.
//
// # Work in the background
//
// The upkeep is one goroutine that looks after the ledgers. It makes a survey, which reads one shard's ledger
// on every master, and then stamps, admits or proves those that need it. That is called advancing their
// quarantines. It also tends the notes of the lists of masters.
//
// The heartbeat probes a master that has been quiet, so that a restart is found before a caller needs that
// master. Each master has a heart, which makes these beats, and one timer, the pulse, wakes them all.
//
// # Invariants
//
//   - A win is counted over all configured masters, and a server votes once in a round, however many addresses
//     lead to it. invariants.go counts each win again in the tests.
//   - A stamp or an admission applies only if the ledger is still as the survey saw it. So any number of
//     clients may do the upkeep at once, and any may stop halfway.
//   - No vote rests on the heartbeat. Each reply is judged by itself.
//   - A client that only looks, as for its status, does no upkeep. That begins with Activate.
//
// # Goroutines and mutexes
//
// A round starts no goroutine. The upkeep, the pulse and each heart are a server.Worker, which has a goroutine
// only while it has work, so an unused client has none. The pulse runs during a hold, and for server.InUseFor
// after a call. [Fleet.Stop] ends them all, and cancels any Spread that outlasts its wait for releases. The
// goroutines of a proof, and those of Records, belong to the call that waits for them. A strict client has a
// second fleet from its first best-effort lock on.
//
// No other mutex is locked under that of a round, of the upkeep or of the roster. Under Fleet.comparing, the
// roster's and a Cluster's may be.
//
// # Reading order
//
//   - fleet.go: the Fleet, and cluster time
//   - round.go, policy.go and verdict.go: how a round is sent, counted and read
//   - renewal.go, handoff.go, lists.go and steps.go: what reclaims, hand-offs, other lists of masters and steps
//     of a clock add to the count
//   - upkeep.go, quarantine.go, tokens.go and proof.go: how quarantines begin and end
//   - roster.go and notes.go: the client's list of masters, and its note on the ledgers
//   - pulse.go and heartbeat.go: the heartbeat
//   - readiness.go and pass.go: how all the shards of a Redis Cluster are prepared
//   - examine.go, records.go, limits.go and declare.go: what operators read and change
//   - spread.go, distance.go, alarm.go and blame.go: small aids to a round
package fleet
