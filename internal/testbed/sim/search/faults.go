package search

import (
	"slices"
	"time"

	"github.com/quorate/quorate/internal/testbed/sim"
)

// This file has the faults of clients and of their network. Those of servers are in servers.go.

// fault is one kind of thing that may happen.
type fault struct {
	choice
	// targets returns where it may strike now, which may be nowhere.
	targets func(*run) []target
}

type target struct {
	name   string
	strike func()
}

// anywhere is the one target of a fault that needs none.
func anywhere(strike func()) []target { return []target{{"all", strike}} }

var nothing = &fault{choice{"nothing", 1}, func(*run) []target { return anywhere(func() {}) }}

func (r *run) eachSite(strike func(*site)) (targets []target) {
	for _, s := range r.sites {
		targets = append(targets, target{s.name, func() { strike(s) }})
	}
	return targets
}

func (r *run) eachLink(strike func(*sim.Link)) (targets []target) {
	for _, s := range r.sites {
		for _, master := range s.masters {
			targets = append(targets, target{s.name + "-" + master.String(), func() { strike(s.client.Link(master)) }})
		}
	}
	return targets
}

var cut = &fault{choice{"cut", 2}, func(r *run) []target { return r.eachLink((*sim.Link).Cut) }}

// desert cuts a site off from every master, so that its leases run out and none is released.
var desert = &fault{choice{"desert", 2}, func(r *run) []target { return r.eachSite(func(s *site) { s.client.Reach() }) }}

var refuse = &fault{choice{"refuse", 1}, func(r *run) []target { return r.eachLink((*sim.Link).RefuseConnections) }}

var slow = &fault{choice{"slow", 1}, func(r *run) []target {
	return r.eachLink(func(link *sim.Link) { link.Delay(r.dice.Between(50*time.Millisecond, 400*time.Millisecond)) })
}}

// shift lets a site reach all of its masters but one.
var shift = &fault{choice{"shift", 6}, func(r *run) (targets []target) {
	for _, s := range r.sites {
		for i, master := range s.masters {
			others := slices.Delete(slices.Clone(s.masters), i, i+1)
			targets = append(targets, target{s.name + "-" + master.String(), func() { s.client.Reach(others...) }})
		}
	}
	return targets
}}

var heal = &fault{choice{"heal", 2}, func(r *run) []target {
	if !r.hasHad(cut, desert, shift, slow, refuse) {
		return nil
	}
	return r.eachSite(func(s *site) { s.client.Heal() })
}}

var lateRequest = &fault{choice{"late-request", 1}, func(r *run) []target {
	return r.eachRequest(func() sim.Fate { return sim.Fate{LateRequest: r.lateness()} })
}}

var lateReply = &fault{choice{"late-reply", 1}, func(r *run) []target {
	return r.eachRequest(func() sim.Fate { return sim.Fate{LateReply: r.lateness()} })
}}

var lose = &fault{choice{"lose", 1}, func(r *run) []target {
	return r.eachRequest(func() sim.Fate { return sim.Fate{Lost: true} })
}}

func (r *run) eachRequest(fate func() sim.Fate) (targets []target) {
	requests := []request{grant, renewal, release, stamp, admission}
	if r.world.callsRoll() {
		requests = append(requests, rollCall)
	}
	if r.world.routing == sentinels {
		requests = append(requests, retirement, reading, inheritance)
	}
	if r.world.changesLists {
		requests = append(requests, noting)
	}
	for _, q := range requests {
		targets = append(targets, target{q.name, func() { r.traffic.befall(q, fate()) }})
	}
	return targets
}

// lateness is within a round's timeout, within a lease, or beyond a quarantine.
func (r *run) lateness() time.Duration {
	return r.dice.Between(0, oneOf(r.dice, time.Second, r.longestTTL, r.longestQuarantine()))
}

var redeploy = &fault{choice{"redeploy", 2}, func(r *run) []target { return r.eachSite(r.replaceClient) }}
