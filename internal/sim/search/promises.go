package search

import (
	"slices"
	"time"

	"github.com/quorate/quorate/internal/safety"
)

// This file keeps the search to what Quorate promises. Each rule in it stands for a line under
// "Never do this" in docs/guarantees.md or docs/replication.md, or for a condition on tokens.

// hindrances may keep a client from seeing something in time.
var hindrances = []*fault{cut, shift, slow, refuse, lateRequest, lateReply, lose}

// newcomers start a client that knows nothing of the masters.
var newcomers = []*fault{redeploy, raise, lower, misconfigure}

// conflicts has the faults that one case must not have together, in either order.
var conflicts = []struct{ these, those []*fault }{
	// Only a client that has read a clock before can see it step.
	{[]*fault{leap}, newcomers},
	// Only clients that saw the address move distrust a server that has voted before.
	{[]*fault{moveBack}, slices.Concat(hindrances, newcomers)},
	// A quarantine that is too short needs a right client to reach the master, and lengthen it.
	{[]*fault{misconfigure}, slices.Concat(hindrances, []*fault{redeploy, raise, lower, replace})},
	// A second client of that sort would show nothing new.
	{[]*fault{misconfigure}, []*fault{misconfigure}},
}

func (r *run) isRuledOut(f *fault) bool {
	for _, c := range conflicts {
		if slices.Contains(c.these, f) && r.hasHad(c.those...) || slices.Contains(c.those, f) && r.hasHad(c.these...) {
			return true
		}
	}
	// With no stated lag, a client that cannot connect to another deployment stays with the old one.
	blindsToAMove := f == replace && r.hasHad(refuse) || f == refuse && r.hasHad(replace)
	return blindsToAMove && r.world.routing != statedLag
}

// isWatchedByAll reports whether every client has read the clock of the server's present process.
func (r *run) isWatchedByAll(g *group, s *server) bool {
	return s == g.primary() && s.State().Running && g.movedAt.IsZero() && !r.hasHad(restart, restore, reboot)
}

// mayBeMaster reports whether a server may run as a master, given whether its record counts the
// whole group. One that takes the group for smaller passes its roll call beside another master.
func (r *run) mayBeMaster(g *group, s *server, counted bool) bool {
	masters := g.others(s, isMaster)
	if !r.world.callsRoll() || len(masters) == 0 {
		return true
	}
	return counted && !slices.ContainsFunc(masters, func(other *server) bool { return !g.isCountedBy(other) })
}

// mayRestart reports whether a server may restart as a master, from any of these snapshots.
func (r *run) mayRestart(g *group, s *server, from ...snapshot) bool {
	// While the old deployment serves clients, a host name must not lead to a server that has just started.
	if r.world.routing == hostName && time.Since(g.replacedAt) < r.longestQuarantine() {
		return false
	}
	return r.mayBeMaster(g, s, !slices.ContainsFunc(from, func(data snapshot) bool { return !data.counted }))
}

func (r *run) mayPromote(g *group, s *server) bool {
	if !s.State().Replica || !r.mayMove(g) {
		return false
	}
	return !r.world.callsRoll() || g.isCountedBy(s) && r.mayBeMaster(g, s, true)
}

// mayMove keeps an address with a stated lag from moving twice within one window.
func (r *run) mayMove(g *group) bool {
	return r.world.routing != statedLag || time.Since(g.movedAt) > safety.DeposedWithin+addressLag
}

// promisesTokens reports whether tokens must rise. After a loss of data they need clocks that are
// close and were never set back, or else a majority that kept its data and answers.
func (r *run) promisesTokens() bool {
	if !r.wildClocks && !r.tokensAhead && !r.hasHad(leap, setBack) {
		return true
	}
	lost := 0
	for _, f := range r.placed {
		if slices.Contains([]*fault{restart, restore, reboot, flush, replace, moveBack, monitor, takeOver, promote, gather, stray}, f) {
			lost++
		}
	}
	othersAnswer := r.world.masters > 2 && !r.hasHad(hindrances...) && !r.hasHad(crash, leap, setBack)
	return lost == 0 || lost == 1 && othersAnswer
}
