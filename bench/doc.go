// Command bench compares Quorate with its peers on real servers, which it starts.
// docs/reference/benchmarks.md has the results.
//
//	go -C bench run . -list
//	go -C bench run . -only core,network -rounds 3
//	go -C bench run . -only services -rounds 3 -release 4805b6a
//
// It needs redis-server. Where a workload's etcd or ZooKeeper is not installed, that row is left out.
//
// # Method
//
// A workload is one kind of work, and an entrant is one library on one set of servers. A round is one
// run of each entrant, for a second unless -for says otherwise. The first round is a warm-up, and is
// not counted. The entrants take turns to go first, so that a slow moment of the machine does not
// always fall on the same one. The overload and pause workloads have no warm-up round. Those that watch
// for a long time, such as the groups load and scale, run only once, whatever -rounds says.
//
// A table shows the median of the rounds, then half of their range as a share of the median, and in
// brackets how many times better the first row is. A cycle is one lock and unlock. The tables also
// count errors, and overlaps, which are moments at which two holders had one name. An overlap makes
// the command fail.
//
// Every server listens on loopback, and a proxy adds any delay, which is stated as a round trip.
// Clients, proxies and servers share the machine's cores. So on a small machine a rate shows how much
// CPU a cycle takes in all of them together, and only rates from one run should be compared.
//
// # Entrants
//
// The row "quorate" is a client from Dial with its defaults, and "quorate (New)" borrows go-redis
// clients that have theirs. The peers' settings are in internal/locks. Redsync runs twice, because its
// defaults wait for every master and retry slowly: the tuned one returns once a majority has answered,
// retries every 1 to 5 ms, and has a connection for each goroutine.
//
// With -release, the first entrant also runs as it was at another commit. This program is then built
// against that commit's library, and runs in a second process on servers of its own. Use that to judge
// a change, because runs at different times differ by more than most changes do. It needs git, and
// bench as the working directory.
package main
