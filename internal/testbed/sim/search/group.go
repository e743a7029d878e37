package search

import (
	"slices"
	"time"

	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/testbed/sim"
)

// group is the servers of one master.
type group struct {
	master  *sim.Master
	servers []*server
	// replaced has the servers from before the address went to another deployment.
	replaced            []*server
	movedAt, replacedAt time.Time
}

// server is one of a group, with what lies on its disk.
type server struct {
	*sim.Server
	// snapshots has its data as the case began, and as each fault struck while it ran.
	snapshots []snapshot
	// routed is set once the address has led to it.
	routed   bool
	isolated bool
}

type snapshot struct {
	sim.Snapshot
	counted bool // its record has the group's size
}

func (r *run) addGroup(master *sim.Master) *group {
	g := &group{master: master, servers: r.adopt(master.Server())}
	r.groups = append(r.groups, g)
	return g
}

// adopt returns a new primary and its replicas, and lets the seed choose their clocks and lags.
func (r *run) adopt(primary *sim.Server) (servers []*server) {
	// Unless they are wild, the clocks stay within a quarantine of each other for a whole case.
	skew := oneOf(r.dice, 0, r.maxTTL/16, r.maxTTL/8)
	if r.wildClocks {
		skew = time.Hour
	}
	for _, s := range append([]*sim.Server{primary}, primary.Replicas()...) {
		s.StepClock(r.dice.Between(-skew, skew))
		s.SetClockRate(oneOf(r.dice, 1, 1.009, 1.009, 0.991))
		if r.world.servers > 1 {
			s.LagReplication(oneOf(r.dice, 0, 0, 100*time.Millisecond, r.world.longestReplicationLag()))
		}
		servers = append(servers, &server{Server: s, routed: s == primary})
	}
	return servers
}

func (r *run) takeSnapshots() {
	for _, g := range r.groups {
		for _, s := range g.servers {
			if s.State().Running {
				s.snapshots = append(s.snapshots, snapshot{s.Snapshot(), g.isCountedBy(s)})
			}
		}
	}
}

// isCountedBy reports whether a running server's record counts every server of the group.
func (g *group) isCountedBy(s *server) bool { return recordedSize(s) >= len(g.servers) }

func recordedSize(s *server) int {
	key, field, _ := ledger.Layout{}.GroupFields()
	record, _ := ledger.ParseGroup(s.Fields(key)[field]) // one that cannot be read counts nobody
	return record.Size
}

// primary returns the server that the address was last moved to. It may be stopped, or a replica.
func (g *group) primary() *server {
	routed := g.master.Server()
	return g.servers[slices.IndexFunc(g.servers, func(s *server) bool { return s.Server == routed })]
}

// others returns the group's other servers whose state is as wanted.
func (g *group) others(s *server, wanted func(sim.State) bool) []*server {
	return slices.DeleteFunc(slices.Clone(g.servers), func(other *server) bool { return other == s || !wanted(other.State()) })
}

func isRunning(state sim.State) bool { return state.Running }
func isMaster(state sim.State) bool  { return state.Master }
func isReplica(state sim.State) bool { return state.Replica }

// repoint has the group's other servers follow one, if their state is as wanted.
func (g *group) repoint(to *server, wanted func(sim.State) bool) {
	for _, other := range g.others(to, wanted) {
		other.Follow(to.Server)
	}
}

// move leads the address to a server of the group, with routes as stale as the world allows.
func (r *run) move(g *group, to *server) {
	longest := sim.Never
	if r.world.routing == statedLag {
		longest = addressLag
	}
	r.moveWithin(g, to, longest, g.master.MoveTo)
}

// moveWithin lets the seed choose which sites see the move late. The first site mostly does, and
// the second mostly does not. If all do, a new site sees it at once.
func (r *run) moveWithin(g *group, to *server, longest time.Duration, moveTo func(*sim.Server, sim.Lags)) {
	if g.master.Server() == to.Server {
		return
	}
	brief := min(longest, r.dice.Between(0, 3*time.Second))
	lags, seen := sim.Lags{}, false
	for i, s := range r.sites {
		lag := oneOf(r.dice, 0, 0, 0, longest)
		if i == 0 {
			lag = oneOf(r.dice, 0, brief, longest, longest)
		}
		lags[s.first] = lag
		seen = seen || lag == 0
	}
	moveTo(to.Server, lags)
	to.routed, g.movedAt = true, time.Now()
	// A site whose connections are closed meets the new server before its next look-up.
	for _, s := range r.sites {
		if !r.needsWitness && slices.Contains(s.masters, g.master) && r.dice.OneIn(3) {
			s.client.Link(g.master).Drop()
		}
	}
	if !seen && !r.hasHad(stepsAhead...) {
		r.load.start(r.addSite(r.sites[1].masters).client, r.maxTTL)
	}
}
