// Command maintenance shows what failovers, restarts and migrations cost the users of each lock: a long
// job that holds one throughout, and a service that takes many. docs/reference/benchmarks.md has the
// results for the common events.
//
//	go -C bench run ./maintenance -parallel 8
//	go -C bench run ./maintenance -event restart,crash -lock quorate
//
// It prints a table in Markdown, with a row for each event and a column for each lock. The flag -h lists
// both, and events.go describes the events. Each cell is one run on servers of its own. The runs mostly
// wait, so several can share a small machine. The column for etcd needs the program etcd.
//
// # The load
//
// The service has two clients, which together ask for 100 locks a second over 1,000 names. Each request
// has a deadline of 1 s. The job takes one more lock before the event, and a rival keeps trying for it.
// A second rival starts after the event, because only a new connection follows an address that has moved.
//
// The load runs from 2 s before the event until at least 12 s after it, which outlasts every lease from
// before the event. It then goes on until requests succeed again, or gives up after 45 s. An event that
// is known to cause a longer quarantine allows more.
//
// In the middle of a rolling deploy that changes the list of masters, a client of the old list also races
// one of the new list for 100 free names.
//
// # What is counted
//
// A cell has the requests that failed, the stall, and what became of the job. A lock that is granted after
// the deadline counts as a failure, since it is of no use to the caller. The stall is the longest time in
// which the service got no lock. The job is kept if it had its lock to itself throughout, and otherwise
// it is lost. The cell says "two holders" if a rival got the lock while the job believed that it held it.
//
// # Settings
//
// Quorate has its defaults, unless the event states a lag. Redsync has its default expiry of 8 s, which
// the job extends at each third. The sessions of etcd last 10 s.
//
// In a restart, a Redis server is killed and comes back empty, while etcd is stopped and keeps its disk.
// Sentinels and Cluster nodes suspect a server after 1 s, which is far sooner than their defaults. So a
// crash stalls a real deployment for longer, under any library.
package main
