package search

import (
	"slices"
	"time"

	"github.com/quorate/quorate/internal/testbed/sim"
)

// routing is how clients find the server that stands for a master.
type routing int

const (
	ipAddress routing = iota
	hostName
	statedLag // an address, whose clients all give WithAddressLag
	sentinels
)

// reach is which masters the clients reach before any fault.
type reach int

const (
	whole    reach = iota
	split          // each of the first two has a bare majority, so that one master keeps them apart
	flapping       // each has a bare majority that keeps changing
	drifting       // each is cut off from one master after another, for up to several leases
)

// addressLag is the lag that clients state, and that the routes then keep to. It is longer than the
// window, whose margin would otherwise make up for a client that ignores the lag.
const addressLag = 5 * time.Second

// world is a small deployment, and the kinds of fault that are tried on it.
type world struct {
	name    string
	masters int
	servers int // of each master, with its primary
	routing routing
	faults  []*fault
	reach   reach
	// mixed leaves it to the very first client to state the lag.
	mixed bool
	// busy has the habits that clients follow all the time. Without it, the seed chooses a few.
	busy []habit
	// always has the conditions that every case has. The seed may add others.
	always climate
	// calm keeps the seed from adding any, since most of them void a promise about tokens or clocks.
	calm bool
	// opening, if set, has the kinds of which the first fault of every case is.
	opening []*fault
	// hasty has most faults follow each other within a second.
	hasty bool
	// changesLists makes the first fault of every case a change of the list of masters.
	changesLists bool
	// share is its part of the search's effort.
	share int
}

var (
	losses       = []*fault{restart, restore, reboot, flush, crash}
	network      = []*fault{cut, desert, slow, heal, lateRequest, lateReply, lose, redeploy}
	clocks       = []*fault{leap, skip, setBack}
	limits       = []*fault{raise, outgrow, lower, beginLowering, misconfigure}
	failovers    = []*fault{takeOver, promote, failOver, gather, revive, isolate, rejoin, refuse}
	anyRoute     = []*fault{poach, stray, disband, rise, follow, misroute}
	promotions   = []*fault{takeOver, promote, failOver}
	reshuffles   = with(promotions, gather, poach, stray, revive, isolate, rejoin, rise, follow, misroute, restore)
	pairChanges  = []*fault{takeOver, follow, gather, revive, stray, isolate, rejoin, disband}
	mishaps      = with(promotions, gather, isolate, flush, restore, skip, leap, lateRequest, lose)
	listChanges  = []*fault{swap, add, remove, reorder, alias, repeat, overreach}
	deploys      = slices.Concat(listChanges, losses, []*fault{rollOut, rollBack, shift, cut, desert, heal, lateRequest, lateReply, lose, redeploy})
	groupDeploys = []*fault{swap, add, remove, rollOut, rollBack, shift, heal, flush, takeOver, failOver, isolate}
	everywhere   = slices.Concat(losses, network, clocks)
	plainMasters = slices.Concat(everywhere, limits, []*fault{replace, moveBack})
	groups       = slices.Concat(everywhere, failovers)
)

var worlds = slices.Concat(broadWorlds, narrowWorlds)

// broadWorlds have many kinds of fault each, and so try what nobody would think of combining.
var broadWorlds = []*world{
	{name: "lone", masters: 1, servers: 1, faults: plainMasters, share: 3},
	{name: "lone-named", masters: 1, servers: 1, routing: hostName, faults: with(everywhere, replace, displace, refuse), share: 1},
	{name: "lone-lag", masters: 1, servers: 1, routing: statedLag, faults: with(everywhere, replace, refuse), share: 1},
	{name: "lone-busy", masters: 1, servers: 1, busy: habits, faults: with(network, restore, flush, leap, skip, setBack), share: 2},
	{name: "lone-queued", masters: 1, servers: 1, busy: waiting, faults: with(plainMasters, slow), share: 2},
	{name: "two", masters: 2, servers: 1, faults: with(network, shift, foreign), share: 1},
	{name: "three", masters: 3, servers: 1, faults: with(plainMasters, shift), share: 1},
	{name: "three-split", masters: 3, servers: 1, reach: split, faults: with(plainMasters, shift), share: 2},
	{name: "three-flapping", masters: 3, servers: 1, reach: flapping, faults: with(losses, leap, replace), share: 2},
	{name: "three-busy", masters: 3, servers: 1, reach: flapping, busy: habits, faults: with(network, flush), share: 2},
	{name: "three-queued", masters: 3, servers: 1, busy: waiting, faults: with(network, shift, flush, setBack), share: 1},
	{name: "one-list", masters: 1, servers: 1, changesLists: true, faults: deploys, share: 1},
	{name: "three-lists", masters: 3, servers: 1, changesLists: true, faults: deploys, share: 1},
	{name: "three-lists-drifting", masters: 3, servers: 1, changesLists: true, reach: drifting, faults: deploys, share: 3},
	{name: "four-lists-drifting", masters: 4, servers: 1, changesLists: true, reach: drifting, faults: deploys, share: 2},
	{name: "pair", masters: 1, servers: 2, faults: with(groups, anyRoute...), share: 1},
	{name: "trio", masters: 1, servers: 3, faults: with(groups, anyRoute...), share: 2},
	{name: "trio-named", masters: 1, servers: 3, routing: hostName, faults: with(groups, poach, stray, replace, migrate), share: 1},
	{name: "trio-lag", masters: 1, servers: 3, routing: statedLag, faults: with(groups, replace), share: 1},
	{name: "trio-mixed", masters: 1, servers: 3, routing: statedLag, mixed: true, faults: with(network, takeOver, failOver), share: 1},
	{name: "quartet", masters: 1, servers: 4, faults: with(failovers, poach, crash), share: 1},
	{name: "sentinel-lists", masters: 3, servers: 2, routing: sentinels, changesLists: true, faults: groupDeploys, share: 1},
	{name: "sentinel", masters: 1, servers: 3, routing: sentinels, faults: with(groups, resetSentinel, monitor, raise), share: 2},
}

var (
	marksAlone = climate{tokensAhead: true}
	slowRival  = climate{straggler: true}
)

// narrowWorlds have few kinds of fault each. Three or four of one topic seldom meet in a broad world.
var narrowWorlds = []*world{
	{name: "lone-moves", masters: 1, servers: 1, opening: []*fault{replace}, faults: with(losses, replace, moveBack, refuse, slow), share: 2},
	{name: "lone-limits", masters: 1, servers: 1, opening: limits, faults: with(limits, restart, restore, flush, desert), share: 2},
	{name: "lone-steps", masters: 1, servers: 1, busy: waiting, calm: true, hasty: true, faults: with(clocks, restart), share: 1},
	{name: "lone-deaf", masters: 1, servers: 1, calm: true, opening: []*fault{desert}, hasty: true, faults: clocks, share: 1},
	{name: "lone-floors", masters: 1, servers: 1, calm: true, faults: []*fault{setBack, flush, restart, restore}, share: 1},
	{name: "three-losses", masters: 3, servers: 1, reach: flapping, always: slowRival, faults: []*fault{flush, restart, replace}, share: 3},
	{name: "three-marks", masters: 3, servers: 1, reach: flapping, busy: turns, always: marksAlone, faults: with(network, shift), share: 1},
	{name: "three-floors", masters: 3, servers: 1, always: marksAlone, calm: true, faults: []*fault{flush, restart, restore, redeploy}, share: 1},
	{name: "three-swaps", masters: 3, servers: 1, changesLists: true, reach: drifting, faults: []*fault{swap, flush, restart, shift}, share: 3},
	{name: "pair-roles", masters: 1, servers: 2, opening: promotions, hasty: true, faults: pairChanges, share: 3},
	{name: "trio-roles", masters: 1, servers: 3, opening: promotions, hasty: true, faults: reshuffles, share: 3},
	{name: "named-moves", masters: 1, servers: 2, routing: hostName, opening: []*fault{replace, migrate}, hasty: true, faults: promotions, share: 1},
	{name: "lag-moves", masters: 1, servers: 2, routing: statedLag, opening: with(promotions, replace), faults: with(mishaps, replace), share: 1},
	{name: "sentinel-proofs", masters: 1, servers: 3, routing: sentinels, opening: promotions, hasty: true, faults: mishaps, share: 4},
}

func with(faults []*fault, more ...*fault) []*fault { return slices.Concat(faults, more) }

// faultsAt returns the kinds that may come after so many others.
func (w *world) faultsAt(step int) []*fault {
	switch {
	case step == 0 && w.changesLists:
		return slices.DeleteFunc(slices.Clone(w.faults), func(f *fault) bool { return !slices.Contains(listChanges, f) })
	case step == 0 && w.opening != nil:
		return w.opening
	}
	return w.faults
}

// longestReplicationLag lets a failover lose writes. A roll call waits only so long for a replica.
func (w *world) longestReplicationLag() time.Duration {
	if w.callsRoll() {
		return 200 * time.Millisecond
	}
	return 2 * time.Second
}

// callsRoll reports whether a primary has only its replicas to show that it was not deposed.
// Routes may then lead anywhere, and stay stale for good.
func (w *world) callsRoll() bool {
	return w.servers > 1 && (w.routing == ipAddress || w.routing == hostName)
}

// config lets the seed choose MaxTTL. A short one makes a case cheap. But only under a long
// one does a lease outlast the window of a failover, so that its holder can reclaim.
func (w *world) config(seed uint64) sim.Config {
	maxTTL := 2 * time.Second
	if seed%3 == 0 && w.busy == nil && !w.changesLists || seed%6 == 0 {
		maxTTL = 10 * time.Second
	}
	return sim.Config{
		Seed: seed, Masters: w.masters, GroupSize: w.servers, MaxTTL: maxTTL, Uptime: time.Hour,
		HostNames: w.routing == hostName, Sentinels: w.routing == sentinels,
		PageSize: 16, // so that even a small ledger has several pages
	}
}
