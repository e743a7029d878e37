// Package safety decides whether a master's reply counts as a vote, how long a lease on it is valid, and how
// long a master that may have lost votes must wait. It is pure: it reads no clock, does no I/O and starts no
// goroutine. Packages server and fleet gather the facts, ask these rules, and act on the answers.
//
// # Invariants
//
// Once a client has counted a master's vote, that master gives no vote that counts to a rival, until the lease
// which rests on it has ended or is released. Two majorities share a master, so two valid leases that exclude
// each other never overlap.
//
// A master that has forgotten its tokens is given a minimum for them, its floor, before it votes again. That
// keeps tokens rising, within the limits that floor.go gives.
//
// This package is not the whole argument. Rules also stand in packages acquire, hold, fleet, server, master,
// clock, quorum and redlock, and in the Lua. The file internal/testbed/mutants/RULES.txt says where the main
// ones are, and docs/explanation tells them as stories. In the comments here, Alice and Bob are clients, and A
// to D are masters.
//
// # A master that forgets
//
// A master is one of the N voters, and a server is the Redis process that stands for it now. The server keeps
// its votes in a hash, the ledger. The ledger's marker names the server that it belongs to, so a restart, a
// flush or a promotion leaves a marker that is wrong or missing. Such a ledger may lack votes on which leases
// still rest, and has to go through these standings:
//
//	Unstamped --stamp--> Quarantined --admit--> Admitted
//
// To stamp a ledger is to write the present server's marker and start a quarantine. To admit it is to end that
// quarantine and set its floor. Any client may do either. Only an admitted ledger grants new leases, but during
// the quarantine a holder may put its own vote back, which is a reclaim.
//
// A ledger also stores the deployment's limits on leases (MaxTTL, and the cap on each TTL), and token marks.
// A name's mark is at least the highest token that it has had on that ledger. Several names may share one.
//
// # A server that is replaced
//
// A master may be a group of servers: a primary and its replicas. After a failover, the promoted server is the
// heir, and the old primary is its predecessor. The predecessor is deposed, but may not know it, and may go on
// answering. So a client checks again and again which server stands for the master, which is a look-up. At a
// plain address, where there are no Sentinels to ask, a look-up includes a roll call of the replicas.
//
// The window is the time after an heir's stamp in which its predecessor may still give votes that count. It
// includes any lag, which is the user's promise of how soon all clients see an address move. A stranger is a
// server behind a host name that may belong to a wholly different group than the one before it, and its window
// is longer still. A proof ends an heir's quarantine early, by making sure that it has every vote of its
// predecessor. If the predecessor is still a primary, the proof retires its ledger, which then votes no more.
//
// # Reading order
//
//   - identity.go and lookup.go: who a server is, and how a client knows that it stands for the master
//   - count.go: whether a reply counts as a vote, and how long a lease on it is valid
//   - quarantine.go: how long a server that may lack votes has to wait
//   - plan.go and floor.go: what is written when that wait begins and ends
//   - reclaim.go: when a holder keeps its lease during the wait
//   - group.go: the roll call
//   - trust.go and steps.go: what a client does when it sees an address move or a clock jump
//   - lists.go, members.go and notes.go: how clients with different lists of masters exclude each other
package safety
