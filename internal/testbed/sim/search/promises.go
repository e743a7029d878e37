package search

import (
	"slices"
	"time"

	"github.com/quorate/quorate/internal/safety"
)

// This file keeps the search to what Quorate promises. Each rule in it stands for a line under
// "Never do this" in docs/reference/guarantees.md or docs/guides/replicas.md, or for a condition on tokens.

// hindrances may keep a client from seeing something in time.
var hindrances = []*fault{cut, desert, shift, slow, refuse, lateRequest, lateReply, lose}

// newcomers start a client that knows nothing of the masters.
var newcomers = []*fault{redeploy, raise, outgrow, lower, misconfigure}

var stepsAhead = []*fault{leap, skip}

// heardWithin is how soon a client that holds a lease, and is not hindered, has heard each master.
const heardWithin = 600 * time.Millisecond

// conflicts has the faults that one case must not have together, in either order.
var conflicts = []struct{ these, those []*fault }{
	// Only a client that has read a clock before can see it step.
	{stepsAhead, newcomers},
	// A small step hides in the time that a slow reply takes.
	{[]*fault{skip}, []*fault{slow, lateRequest, lateReply}},
	// Only a client that sees the old server run on takes a young one for a stranger.
	{[]*fault{displace}, slices.Concat(hindrances, newcomers)},
	// Only clients that saw the address move distrust a server that has voted before.
	{[]*fault{moveBack}, slices.Concat(hindrances, newcomers)},
	// A quarantine that is too short needs a right client to reach the master, and lengthen it.
	{[]*fault{misconfigure, outgrow}, slices.Concat(hindrances, []*fault{redeploy, raise, lower, replace})},
	// Operators take turns.
	{[]*fault{beginLowering}, []*fault{beginLowering, raise, lower, misconfigure, outgrow}},
	// A second client of that sort would show nothing new.
	{[]*fault{misconfigure, outgrow}, []*fault{misconfigure, outgrow}},
}

func (r *run) isRuledOut(f *fault) bool {
	for _, c := range conflicts {
		if slices.Contains(c.these, f) && r.hasHad(c.those...) || slices.Contains(c.those, f) && r.hasHad(c.these...) {
			return true
		}
	}
	// At an IP address, a client that cannot connect to another deployment stays with the old one.
	blindsToAMove := f == replace && r.hasHad(refuse) || f == refuse && r.hasHad(replace)
	return blindsToAMove && r.world.routing == ipAddress
}

// isWatchedByAll reports whether every client has read the clock of the server's present process.
func (r *run) isWatchedByAll(g *group, s *server) bool {
	isFirst := s == g.servers[0] && g.replaced == nil
	isUnmoved := g.movedAt.IsZero() || s != g.primary() && len(r.sites) == 2
	return isFirst && isUnmoved && s.State().Master && !s.HasRestarted()
}

// mayJoinAfterAStep reports whether holders are sure to see a step, and to go by it. Beside other
// masters, one that leaps ends no lease.
func (r *run) mayJoinAfterAStep() bool {
	return r.world.masters == 1 && r.world.servers == 1 && !r.hasHad(hindrances...) && !r.hasHad(flush)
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

// forgettings lose data in place, and successions put another server, with another clock, in place of one.
var (
	forgettings = []*fault{restart, restore, reboot, flush}
	successions = []*fault{replace, displace, migrate, moveBack, monitor, takeOver, promote, gather, poach, stray, disband, rise, follow, misroute}
)

func (r *run) countLosses() int { return r.count(forgettings...) + r.count(successions...) }

// promisesTokens reports whether tokens must rise. After a loss of data they need clocks that are
// close and were never set back, or else one of the conditions below.
func (r *run) promisesTokens() bool {
	stepped := r.hasHad(leap, skip, setBack)
	lost := r.countLosses()
	switch {
	case lost == 0 || !r.wildClocks && !r.tokensAhead && !stepped:
		return true
	case r.world.changesLists:
		return false
	case r.world.masters == 1:
		// Clients that were running have seen the marks, but for the last few; see noteLoss.
		return r.world.servers == 1 && !r.hasHad(slices.Concat(successions, hindrances, newcomers, stepsAhead)...)
	}
	othersAnswer := !r.hasHad(hindrances...) && !r.hasHad(crash)
	// The faster of any two clocks of three has reached cluster time.
	clockHasPassed := !r.tokensAhead && !r.hasHad(successions...)
	return r.world.masters == 3 && lost == 1 && !stepped && (othersAnswer || clockHasPassed)
}

// noteLoss leaves out the tokens that a lone master may forget before any other client has seen them.
func (r *run) noteLoss() {
	if r.world.masters == 1 && (r.tokensAhead || r.hasHad(setBack)) {
		r.load.record.excuseTokensSince(time.Now().Add(-2 * heardWithin))
	}
}
