// Package ledger defines what Quorate stores on a Redis server, the requests that change it, and the
// Lua that runs them. The Go code only encodes and decodes, and does no I/O. The Lua decides what one
// server does. Whether that server's answer counts is decided elsewhere, by package safety.
//
// # What is stored
//
// A ledger is one hash. A server has one for each prefix, or in a Cluster one for each slot, and the
// number of a ledger is called its shard. docs/reference/storage.md gives the format. For each name in
// use, the ledger has a record with:
//
//   - votes, each of which grants the name to one holder until a deadline;
//   - tickets, which keep the waiters' places;
//   - tombstones, which refuse a vote that was released or revoked, should a late request ask for
//     it.
//
// Beside a name's votes stands a plain Redis key with the lock's own name, as other Redlock libraries
// would set it, so that they and Quorate exclude each other.
//
// The ledger also has fields of its own. Two have similar names. The marker says which Redis process
// the ledger belongs to. A token mark is a number that no token of a name has been above. See Standing
// for the fields that say whether the ledger may vote.
//
// # The wire format
//
// Requests go to a server in batches, one script call for each; lua/batch.lua gives the arguments and
// the reply. A request is a string: the letter of its verb, its number of keys in three digits, and
// then its fields. For locking those have fixed widths, so that the Lua reads them without parsing.
// verb.go, fields.go and result.go name the verbs, fields and results for both Go and the Lua.
//
// Each version of Quorate sends its own scripts, so the wire format may change freely. The stored
// format may not, because clients of different versions work on the same ledger.
//
// # Invariants
//
//   - No two votes that exclude each other stand on one name (lua/votes.lua).
//   - The votes and the marker are in one key, so a server cannot lose a vote unnoticed.
//   - A ledger grants a strict client no new vote unless it is Admitted.
//   - No grant lowers a token mark, and no renewal shortens a deadline.
//   - Every request is safe to repeat, since a client cannot know whether one without an answer has
//     run. An id is never used again after its release, so a late request cannot touch a later vote.
//   - A shortcut leaves the same stored state as its verb would.
//
// # Reading order
//
//   - vote.go, layout.go and state.go: what is stored, and where.
//   - verb.go, fields.go, claim.go, request.go and result.go: the requests and their results.
//   - sends.go: where a release has to go, and when it leaves a tombstone.
//   - script.go and lua/batch.lua: how the two scripts are built and called.
//   - lua/ledger.lua, names.lua, votes.lua and verbs.lua: locking. lua/lock.lua runs them.
//   - lua/tickets.lua and queue.lua: waiting. testdata/queue has scenarios that show each step.
//   - lua/standing.lua, masters.lua and roll.lua: quarantines. lua/upkeep.lua runs the verbs for
//     them.
//
// The rest can wait. The shortcuts, and the lists in nodes.lua, lists.lua and posts.lua, exist for
// speed. The other files inspect and sweep a ledger, or encode a single field.
package ledger
