package search

import (
	"time"

	"github.com/quorate/quorate/internal/safety"
	"github.com/quorate/quorate/internal/testbed/sim"
)

// onServers returns a fault that may strike each server that fits.
func onServers(name string, weight int, fits func(*run, *group, *server) bool, strike func(*run, *group, *server)) *fault {
	return &fault{choice{name, weight}, func(r *run) (targets []target) {
		for _, g := range r.groups {
			for _, s := range g.servers {
				if fits(r, g, s) {
					targets = append(targets, target{s.String(), func() { strike(r, g, s) }})
				}
			}
		}
		return targets
	}}
}

// These lose data, or may.
var (
	restart = onServers("restart", 3,
		func(r *run, g *group, s *server) bool { return s.routed && r.mayRestart(g, s, snapshot{}) },
		func(_ *run, _ *group, s *server) { s.Restart() })

	// restore restarts from data that is older than the last fault, if there was one.
	restore = onServers("restore", 3,
		func(r *run, g *group, s *server) bool { return s.routed && r.mayRestart(g, s, s.snapshots...) },
		func(r *run, _ *group, s *server) {
			s.RestartFrom(s.snapshots[r.dice.IntN(max(len(s.snapshots)-1, 1))].Snapshot)
		})

	// reboot restarts with all the data, from a snapshot or from an append-only file.
	reboot = onServers("reboot", 2,
		func(r *run, g *group, s *server) bool { return s.routed && r.mayRestart(g, s, s.snapshots...) },
		func(r *run, _ *group, s *server) {
			last := s.snapshots[len(s.snapshots)-1].Snapshot
			s.RestartFrom(oneOf(r.dice, last, last.AsAppendOnlyFile()))
		})

	flush = onServers("flush", 3,
		func(r *run, g *group, s *server) bool { return s.State().Master && r.mayBeMaster(g, s, false) },
		func(_ *run, _ *group, s *server) { s.Flush() })

	crash = onServers("crash", 2,
		func(_ *run, _ *group, s *server) bool { return s.State().Running },
		func(_ *run, _ *group, s *server) { s.Stop() })
)

var (
	leap = onServers("leap", 2,
		func(r *run, g *group, s *server) bool { return r.isWatchedByAll(g, s) },
		func(r *run, _ *group, s *server) { r.stepAhead(s, time.Minute) })

	// skip is a step that clients allow for, as long as several do not add up to a leap.
	skip = onServers("skip", 3,
		func(r *run, g *group, s *server) bool { return r.isWatchedByAll(g, s) },
		func(r *run, _ *group, s *server) {
			r.stepAhead(s, r.dice.Between(safety.LargeStep/4, safety.LargeStep*9/10))
		})

	setBack = onServers("set-back", 1,
		func(_ *run, _ *group, s *server) bool { return s.State().Master },
		func(r *run, _ *group, s *server) { s.StepClock(-oneOf(r.dice, time.Second, r.maxTTL, time.Minute)) })
)

// stepAhead may then start a client that cannot know of the step, once the others must have seen it.
func (r *run) stepAhead(s *server, step time.Duration) {
	r.load.audit.overlookStep()
	s.StepClock(step)
	if r.mayJoinAfterAStep() && r.dice.OneIn(2) {
		time.Sleep(heardWithin)
		r.load.start(r.addSite(r.sites[1].masters).client, r.maxTTL)
		time.Sleep(heardWithin)
	}
}

// These change who follows whom. None of them stops or demotes the old primary unless it says so.
var (
	// takeOver promotes a replica, and the other replicas follow it.
	takeOver = onServers("take-over", 12, (*run).mayPromote, func(r *run, g *group, s *server) {
		s.Promote()
		g.repoint(s, isReplica)
		r.move(g, s)
	})

	// promote leaves at least one of the other replicas where it is.
	promote = onServers("promote", 4,
		func(r *run, g *group, s *server) bool { return r.mayPromote(g, s) && len(g.others(s, isReplica)) > 0 },
		func(r *run, g *group, s *server) {
			s.Promote()
			replicas := g.others(s, isReplica)
			for _, replica := range replicas[:len(replicas)/2] {
				replica.Follow(s.Server)
			}
			r.move(g, s)
		})

	// failOver is the command FAILOVER, after which the old primary follows the new.
	failOver = onServers("fail-over", 6, (*run).mayPromote, func(r *run, g *group, s *server) {
		if g.primary().FailOverTo(s.Server) {
			g.repoint(s, isReplica)
			r.move(g, s)
		}
	})

	// gather has all other servers follow a master. Where routes may lead anywhere, that may be a deposed one.
	gather = onServers("gather", 6,
		func(r *run, g *group, s *server) bool {
			return s.State().Master && len(g.others(s, isMaster)) > 0 && (s == g.primary() || r.world.callsRoll())
		},
		func(r *run, g *group, s *server) {
			g.repoint(s, isRunning)
			r.move(g, s)
		})

	// poach has only the replicas follow it, so that the other masters run on.
	poach = onServers("poach", 6,
		func(_ *run, g *group, s *server) bool {
			return s.State().Master && len(g.others(s, isMaster)) > 0 && len(g.others(s, isReplica)) > 0
		},
		func(r *run, g *group, s *server) {
			g.repoint(s, isReplica)
			r.move(g, s)
		})

	// stray restarts a replica as a master, and a balancer sends clients there.
	stray = onServers("stray", 2,
		func(r *run, g *group, s *server) bool { return !s.State().Master && r.mayRestart(g, s, s.snapshots...) },
		func(r *run, g *group, s *server) {
			s.RestartFrom(s.snapshots[len(s.snapshots)-1].Snapshot)
			r.move(g, s)
		})

	// revive restarts a server as a replica.
	revive = onServers("revive", 2,
		func(_ *run, g *group, s *server) bool { return s != g.primary() },
		func(r *run, g *group, s *server) {
			s.RestartAsReplica(g.primary().Server, oneOf(r.dice, sim.Snapshot{}, s.snapshots[len(s.snapshots)-1].Snapshot))
		})

	isolate = onServers("isolate", 4,
		func(_ *run, _ *group, s *server) bool { return s.State().Running && !s.isolated },
		func(_ *run, _ *group, s *server) {
			s.Isolate()
			s.isolated = true
		})

	rejoin = onServers("rejoin", 4,
		func(_ *run, _ *group, s *server) bool { return s.isolated },
		func(_ *run, _ *group, s *server) {
			s.Rejoin()
			s.isolated = false
		})
)

// These are the parts of a failover, for a platform that stops halfway or takes them in another order.
var (
	rise = onServers("rise", 3, (*run).mayPromote, func(_ *run, _ *group, s *server) { s.Promote() })

	follow = onServers("follow", 4,
		func(_ *run, g *group, s *server) bool { return s.State().Running && len(g.others(s, isMaster)) > 0 },
		func(r *run, g *group, s *server) { s.Follow(oneOf(r.dice, g.others(s, isMaster)...).Server) })

	misroute = onServers("misroute", 4,
		func(_ *run, g *group, s *server) bool { return s.State().Running && s != g.primary() },
		func(r *run, g *group, s *server) { r.move(g, s) })
)

// These give the address to another deployment, while the old one runs on.
var (
	replace = onServers("replace", 5,
		func(r *run, g *group, s *server) bool { return s == g.primary() && r.mayMove(g) },
		func(r *run, g *group, _ *server) {
			start, lag := r.sim.NewServer, time.Duration(0)
			switch r.world.routing {
			case statedLag:
				lag = addressLag
			case hostName:
				start, lag = r.sim.NewOldServer, safety.HostNameLag
			}
			r.giveAddress(g, r.adopt(start()), lag, g.master.MoveTo)
		})

	moveBack = onServers("move-back", 4,
		func(_ *run, g *group, s *server) bool { return g.replaced != nil && s.State().Admitted },
		func(r *run, g *group, _ *server) {
			time.Sleep(time.Second) // for every client to see that this server was admitted
			r.giveAddress(g, g.replaced, 0, g.master.MoveTo)
		})

	monitor = onServers("monitor", 1,
		func(_ *run, g *group, s *server) bool { return s == g.primary() },
		func(r *run, g *group, _ *server) {
			r.giveAddress(g, r.adopt(r.sim.NewServer()), sim.Never, g.master.Monitor)
		})
)

func (r *run) giveAddress(g *group, servers []*server, lag time.Duration, moveTo func(*sim.Server, sim.Lags)) {
	g.servers, g.replaced, g.replacedAt = servers, g.servers, time.Now()
	r.moveWithin(g, servers[0], lag, moveTo)
	r.takeSnapshots()
}

var resetSentinel = &fault{choice{"reset-sentinel", 1}, func(r *run) []target {
	return anywhere(r.groups[0].master.ResetFirstSentinel)
}}
