// Package master says which server stands for a master now, and routes operations to it. It also reads URLs and
// makes the connections. Read the docs of packages safety and server first, which explain terms such as
// look-up, roll call and lane.
//
// A [Source] says how to reach a master. It comes from a URL, or from a borrowed client, which is a go-redis
// client that the caller owns. [Start] turns it into a [Master], whose topology makes the look-ups. There are
// four ways to make one:
//
//   - At a plain address, a new connection is made, and the server that it reaches must pass a roll call.
//   - Under Sentinel, a new connection is made to the primary that a majority of all the Sentinels names.
//   - In a Redis Cluster of several shards, a slot belongs to the node that a majority of the primaries names.
//   - In a Cluster of one shard, the node that says that it is the primary must pass a roll call.
//
// The first two have one server at a time, and share the type single. A Cluster is one master with one vote,
// but has a lane to each of its primaries.
//
// Redis calls a primary a master too, and so do some identifiers here that mirror its replies, such as
// clusterView.masters. In the comments a master is always one of the N voters. Likewise, a shard in the code is
// one ledger, which in a Cluster is one slot; only "a Cluster of one shard", or of several, has Redis's sense
// of a primary with its replicas.
//
// # Invariants
//
//   - An open connection says nothing about who the primary is now, and neither does the word of one Sentinel,
//     or of one node among several primaries. Any of those may be cut off together with a deposed primary.
//   - Once a final look-up has named an heir, no later one names its predecessor. The heir's quarantine rests
//     on that. Where the user states a lag in place of roll calls, it holds only after that lag.
//   - A look-up confirms the process on the lane's connection, by its run id, and not merely its address.
//   - A borrowed client is never closed, and no error repeats a password.
//
// # Goroutines and mutexes
//
// Besides those of its lanes, a master has a goroutine for each question to a Sentinel or node, and for each of
// its two subscriptions while that is wanted. A Cluster has one while it reads its map, and any other master at
// most one that searches for a successor. [Master.Stop] ends them all.
//
// Lanes are started, and OnNewServer is called, under cluster.mu or single.changing. So OnNewServer must not
// call back into the master.
//
// # Reading order
//
//   - master.go and source.go: the Master, and what it is made from
//   - single.go and address.go: the look-up of a master that has one server at a time
//   - sentinel.go, peers.go and refusals.go: how Sentinels are asked, and their answers counted
//   - refused.go: what happens when a look-up cannot make its new connection
//   - cluster.go, clusterlookup.go, clusterview.go, clustermap.go and clusterroll.go: the same for a Cluster
//   - glance.go: a cheap way to find which of a Cluster's ledgers need a probe
//   - subscription.go: the channels on which waiters and watchers are woken
//   - url.go, query.go, access.go, connect.go, scheme.go and unrecorded.go: from a URL to a connection
package master
