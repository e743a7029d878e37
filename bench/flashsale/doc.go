// Command flashsale sells a limited stock through several shop processes, under each lock and each
// fault. It reports which locks oversell or charge twice, and what each costs.
// docs/reference/benchmarks.md has the results, and examples/shop is the service to copy.
//
//	go -C bench run ./flashsale    # a short comparison, which needs only redis-server
//	sudo apt-get install nginx etcd-server zookeeper postgresql
//	go -C bench run ./flashsale -lock all -fault all -json > /tmp/sale.json
//	go -C bench run ./flashsale -from /tmp/sale.json -svg /tmp/sale.svg
//
// # The sale
//
// Each run starts its own servers and shops on loopback, and removes them afterwards, also on Ctrl-C.
// Buyers order one item at a time through nginx. Without nginx, each buyer keeps to one shop. A shop
// takes the lock, reads the stock, works, asks the lock whether it is still held, writes the stock less
// one, unlocks, and records the order. A buyer sends a refused order again after 10 ms.
//
// The stock is on a Redis of its own, the store. The orders are on another, the books, which no fault
// touches. Each run follows a warm-up sale of 100 orders. ZooKeeper's run with no fault has 5,000, for
// the JVM's compiler.
//
// With -charge, each order also calls a payment service, between its last check of the lock and its
// write. That is an effect which no fence can refuse. The order pays the invoice whose number is the
// count that it has read, and the service takes no idempotency key. So two holders that read the same
// count charge one invoice twice.
//
// # Flags
//
// The flag -h lists them all, with their defaults. Some need more than their line there:
//
//   - -work is a sleep, of at most a tenth of the TTL. The longer it is, the less a lock's speed matters.
//   - -ttl is from 2 s to 1 min, and etcd rounds it up to whole seconds. It is also Quorate's MaxTTL, so
//     quarantines are shorter here than by default. The new masters skip their first quarantine.
//   - -runs gives each run a row of its own. The chart sums their counts, and takes the medians of the rest.
//   - -from reads a file to which one command or several have written their JSON.
//   - -svg takes a path that starts in bench/, if it is relative and the command is run as above.
//
// The exit status is 1 if a server is missing, if a run fails, or if Quorate oversells or charges twice
// where it promises not to. The other rows are still printed.
//
// # Locks
//
//	mutex                         a sync.Mutex in each shop, which does not keep the other shops out
//	decr                          no lock: a plain DECR on the store, and then the work
//	single-node                   SET NX PX on a primary with a replica, tried every 1 to 5 ms, never renewed
//	redsync                       five masters, extended at each third of the TTL
//	quorate                       five masters, strict, with a fence
//	quorate-unfenced              the same without a fence
//	quorate-best-effort           five masters, best effort, without a fence, as redsync is
//	quorate-best-effort-fenced    the same with a fence
//	quorate-1                     a primary with a replica, strict, with a fence
//	quorate-1-best-effort-fenced  the same with best effort
//	quorate-segmented             package stock on five masters, with 16 segments and WithBooks
//	zookeeper                     three nodes, ephemeral sequential nodes, one session for each shop
//	etcd                          three nodes, concurrency.Mutex, pooled sessions
//	postgres                      SELECT ... FOR UPDATE, with the TTL as idle_in_transaction_session_timeout
//	optimistic                    a version column in PostgreSQL; a loser starts again at once
//
// Redsync runs both with its defaults and tuned. Its row is the run that did no harm, or else the faster
// one. Asking for quorate under pause adds quorate-unfenced, to show what the fence is for, unless the
// orders charge.
//
// Package fence checks each token on the read and on the write. ZooKeeper's token is the last zxid of
// its queue, and etcd's is the revision. A lock without a token makes the same calls with a constant,
// which refuses nothing, so that it gains no speed from lacking one. The two PostgreSQL locks keep the
// stock in their row, and quorate-segmented keeps it in its segments.
//
// ZooKeeper and etcd sync their logs to disk, as they do by default. Redis and PostgreSQL do not here.
//
// # Faults
//
// A fault that came at a random moment would seldom meet a held lock. So the first order that reads the
// stock reports from under the lock, and waits while the fault strikes. It goes on when its wait is over,
// or as soon as another order has been sold past it. Under decr and quorate-segmented it always waits in
// full, since other orders may rightly be sold meanwhile.
//
//   - failover kills a master, promotes its replica, and moves the address there. Replication was cut as
//     the sale opened, so the replica lacks the lock. For ZooKeeper and etcd, it kills the leader. The
//     order waits for half of the TTL, so that expiry plays no part.
//   - restart kills a master, which returns empty. The order waits for half of the TTL.
//   - slow makes the work last one and a half TTLs, while the shop runs and may renew.
//   - pause stops the shop with SIGSTOP for up to two TTLs, after its last check of the lock and before
//     its charge and its write.
//   - store-crash keeps no order waiting. When half is sold it kills the store, which returns from a
//     snapshot that was taken as the sale opened.
//
// A lock that all five masters have granted survives the loss of one, whatever the library. So under
// failover and restart, two of the five are out of reach until the fault has hit one of the other three.
// That is the same for redsync and Quorate.
//
// An order that read the count before store-crash and wrote it afterwards would mend the store by luck.
// So the buyers are held back, and the crash comes once no order is under way. Decr and quorate-segmented
// write back no count, and are struck with their orders in flight.
//
// A pair that makes no sense, such as a restart of the mutex's server, is shown as n/a with the reason.
//
// # What is counted
//
// The sale runs until every buyer has been told "sold out", so each lost update ends as an order too
// many. A run has one fault, which ends at the first overlap. So what matters is whether a count of
// oversold items or double charges is zero, and not how large it is.
//
// One checker reads the orders for all locks, so that a broken run cannot pass for a safe one. It fails
// the run if stock is left, if an item went with no order, if an order is there twice, or if the books
// differ from what the buyers had confirmed. With -charge, it also fails if an invoice was never charged.
//
// The rate is the orders over the time from the opening to the last of them. The p99 is from an order's
// first attempt to its confirmation. The longest stall is the longest time with no order sold. Under a
// fault that includes the held order's wait, which a safe lock makes everybody share. The type result
// has the other fields of the JSON.
//
// # The chart of strict and best effort
//
//	locks=single-node,quorate-1-best-effort-fenced,quorate-1,redsync,quorate-best-effort-fenced,quorate
//	sale() { go -C bench run ./flashsale -charge -lock $locks -json "$@"; }
//	sale -fault none -runs 3                       >  /tmp/charges.json
//	sale -fault failover,restart -runs 5 -stock 50 >> /tmp/charges.json
//	sale -fault slow,pause,store-crash -stock 50   >> /tmp/charges.json
//	go -C bench run ./flashsale -from /tmp/charges.json -svg /tmp/charges.svg
//
// In the published chart, the last three columns and the failovers of quorate-1 ran side by side, as they
// mostly wait. One run of tuned redsync under failover sold nothing until it was given up, and was made
// again.
package main
