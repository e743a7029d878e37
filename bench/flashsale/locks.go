package main

import (
	"time"

	"github.com/quorate/quorate/bench/internal/locks"
	"github.com/quorate/quorate/bench/internal/servers"
)

// lockKind is one way to keep the stock right.
type lockKind struct {
	name     string
	deploy   deployer
	variants []variant // all are run, and the best is reported

	noServerFault, noRestart, noStoreCrash string // why such a fault makes no sense, if it makes none
	noCharge                               string // why it cannot charge, if it cannot
	strict                                 bool   // it promises one holder through every fault of the masters
	mustHold                               bool   // overselling fails the command
	hasBooks                               bool   // it recounts the stock from the orders
	segmented                              bool   // orders may pass a held one without sharing its lock
	warmUp                                 int    // orders before a run with no fault, if more than usual
}

func (k lockKind) String() string { return k.name }

// variant is one set of a lock's settings.
type variant struct {
	note string
	open opener
}

func only(open opener) []variant { return []variant{{open: open}} }

const (
	lockIsInStore     = "the lock is part of the store, which faults leave alone"
	stockIsInDatabase = "the stock is in the database, which faults leave alone"
	logIsOnDisk       = "a node keeps its log on disk, and does not return empty"
)

var (
	quorate = lockKind{name: "quorate", deploy: fiveMasters, strict: true, mustHold: true, variants: only(fencedBy(locks.QuorateFor))}

	quorateUnfenced = lockKind{name: "quorate-unfenced", deploy: fiveMasters, strict: true, variants: []variant{
		{"without fence, against the docs' advice", lockedBy(locks.QuorateFor)},
	}}

	bestEffortFenced = only(fencedBy(locks.QuorateBestEffortFor))

	lockKinds = []lockKind{
		{
			name: "mutex", deploy: noServers, noServerFault: "it has no server",
			variants: only(lockedBy(func(time.Duration) locks.Library { return locks.Mutex })),
		},
		{name: "decr", deploy: noServers, noServerFault: "it has no lock", segmented: true, variants: only(openCounter)},
		{name: "single-node", deploy: masterAndReplica, variants: only(lockedBy(locks.SingleNode))},
		{name: "redsync", deploy: fiveMasters, variants: []variant{
			{"default settings", lockedBy(locks.RedsyncRenewing)},
			{"tuned settings", lockedBy(locks.RedsyncTunedRenewing)},
		}},
		{name: "quorate-1", deploy: masterAndReplica, strict: true, mustHold: true, variants: quorate.variants},
		{name: "quorate-1-best-effort-fenced", deploy: masterAndReplica, mustHold: true, variants: bestEffortFenced},
		quorate,
		quorateUnfenced,
		{name: "quorate-best-effort", deploy: fiveMasters, variants: []variant{
			{"without fence, as redsync is", lockedBy(locks.QuorateBestEffortFor)},
		}},
		{name: "quorate-best-effort-fenced", deploy: fiveMasters, mustHold: true, variants: bestEffortFenced},
		{
			name: "quorate-segmented", deploy: fiveMasters, mustHold: true, hasBooks: true, segmented: true,
			noCharge: "an order reads no count, and so has no invoice", variants: only(openSegmented),
		},
		{
			name: "zookeeper", deploy: ensemble(servers.StartZooKeeper), noRestart: logIsOnDisk,
			variants: only(fencedBy(locks.ZooKeeper)), warmUp: 5000, // for the JVM's compiler
		},
		{name: "etcd", deploy: ensemble(servers.StartEtcd), noRestart: logIsOnDisk, variants: only(fencedBy(locks.Etcd))},
		{name: "postgres", deploy: database, noServerFault: lockIsInStore, noStoreCrash: stockIsInDatabase, variants: only(inDatabase(sellForUpdate))},
		{name: "optimistic", deploy: database, noServerFault: lockIsInStore, noStoreCrash: stockIsInDatabase, variants: only(inDatabase(sellIfUnchanged))},
	}
)
