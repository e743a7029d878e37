package search

import (
	"fmt"
	"slices"
	"time"

	"github.com/quorate/quorate/internal/safety"
	"github.com/quorate/quorate/internal/testbed/sim"
	"github.com/quorate/quorate/redlock"
)

// This file has what operators do on purpose, but for failovers and changes of the list.

// raise gives all clients a higher MaxTTL, and then the masters.
var raise = &fault{choice{"raise", 1}, func(r *run) []target {
	if r.maxTTL >= redlock.DefaultMaxTTL {
		return nil
	}
	return anywhere(func() {
		r.maxTTL, r.longestTTL = redlock.DefaultMaxTTL, redlock.DefaultMaxTTL
		for _, s := range r.sites {
			r.replaceClient(s)
		}
		r.setMaxTTL(r.maxTTL)
	})
}}

// outgrow is the start of such a deploy: one further client has the higher MaxTTL.
var outgrow = &fault{choice{"outgrow", 1}, func(r *run) []target {
	if r.maxTTL >= redlock.DefaultMaxTTL {
		return nil
	}
	return anywhere(func() {
		s := r.addSite(r.sim.Masters(), redlock.WithMaxTTL(redlock.DefaultMaxTTL))
		r.load.start(s.client, redlock.DefaultMaxTTL)
	})
}}

// lower gives the masters a lower MaxTTL, and if that succeeds, the clients that start later.
var lower = &fault{choice{"lower", 1}, func(r *run) []target {
	return anywhere(func() {
		if r.setMaxTTL(r.lowMaxTTL()) {
			r.maxTTL = r.lowMaxTTL()
			r.replaceClient(r.sites[1])
		}
	})
}}

// beginLowering does not wait for the masters to take the lower MaxTTL, so further faults strike meanwhile.
var beginLowering = &fault{choice{"begin-lowering", 2}, func(r *run) []target {
	return anywhere(func() {
		operator, maxTTL := r.sim.NewClient(fmt.Sprint("operator", r.steps), r.clientOptions()...), r.lowMaxTTL()
		r.load.running.Go(func() {
			defer operator.Close()
			err := operator.SetMaxTTL(r.load.ctx, maxTTL)
			r.sim.Logf("%v sets MaxTTL to %v, with error %v", operator, maxTTL, err)
		})
	})
}}

func (r *run) lowMaxTTL() time.Duration { return max(r.maxTTL/5, time.Second/2) }

// setMaxTTL is an operator's call, from a machine with healthy links.
func (r *run) setMaxTTL(maxTTL time.Duration) (done bool) {
	operator := r.sim.NewClient("operator", r.clientOptions()...)
	defer operator.Close()
	err := operator.SetMaxTTL(r.t.Context(), maxTTL)
	r.sim.Logf("%v sets MaxTTL to %v, with error %v", operator, maxTTL, err)
	return err == nil
}

// misconfigure adds a client whose MaxTTL is too low.
var misconfigure = &fault{choice{"misconfigure", 1}, func(r *run) []target {
	return anywhere(func() {
		s := r.addSite(r.sim.Masters(), redlock.WithMaxTTL(r.lowMaxTTL()))
		r.load.start(s.client, r.lowMaxTTL())
	})
}}

// disband keeps one master of a group, stops the other servers for good, and lowers the size.
var disband = onServers("disband", 2,
	func(_ *run, g *group, s *server) bool { return s.State().Master && len(g.servers) > 1 },
	func(r *run, g *group, s *server) {
		for _, other := range g.others(s, isRunning) {
			other.Stop()
		}
		r.moveWithin(g, s, 0, g.master.MoveTo)
		g.servers = []*server{s}
		operator := r.sim.NewClient("operator", r.clientOptions()...)
		defer operator.Close()
		err := operator.SetServers(r.t.Context(), 1)
		r.sim.Logf("%v lowers the size to 1, with error %v", operator, err)
	})

// migrate has a new group copy the data, and then take the host name while the old group runs on.
var migrate = onServers("migrate", 5,
	func(r *run, g *group, s *server) bool {
		return s == g.primary() && s.State().Master && g.replaced == nil
	},
	func(r *run, g *group, s *server) {
		servers := r.adopt(r.sim.NewOldServer())
		servers[0].Follow(s.Server)
		time.Sleep(r.dice.Between(0, 3*safety.LookAgainAt))
		// While the record counts two servers, clients take any promoted one for the pair's own replica, and so
		// expect the old primary to stop. The docs forbid a promotion before the copy is counted.
		if recordedSize(servers[0]) <= 2 && len(g.servers) == 2 {
			for _, unused := range servers {
				unused.Stop()
			}
			return
		}
		servers[0].Promote()
		r.giveAddress(g, servers, safety.HostNameLag, g.master.MoveTo)
	})

// displace gives a host name to a server that has just started. The second site sees that at once,
// and so sees the old server run on.
var displace = onServers("displace", 3,
	func(r *run, _ *group, s *server) bool { return len(r.placed) == 0 && s.State().Admitted },
	func(r *run, g *group, _ *server) {
		r.needsWitness = true
		r.giveAddress(g, r.adopt(r.sim.NewServer()), 0, func(to *sim.Server, _ sim.Lags) {
			g.master.MoveTo(to, sim.Lags{r.sites[0].first: safety.HostNameLag})
		})
	})

// foreign has another Redlock library take each name that is free on every master.
var foreign = &fault{choice{"foreign", 3}, func(r *run) []target {
	return anywhere(func() {
		for _, name := range allNames() {
			if slices.ContainsFunc(r.groups, func(g *group) bool { return g.primary().Has(name) }) {
				continue
			}
			for _, g := range r.groups {
				g.primary().Set(name, time.Second)
			}
			r.load.record.addForeign(name, time.Second*9/10)
		}
	})
}}
