package search

import (
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/testbed/sim"
	"github.com/quorate/quorate/redlock"
)

// A case's climate is the conditions that last throughout it, which the seed chooses. Many rules
// matter only if a message is late or a client is new just when a fault strikes. As single
// faults those would make the sequences too long to go through.
type climate struct {
	patient     bool // clients wait for the latest reply that could still give a lease
	noisy       bool // some scripts are late or lost
	distant     bool // the first site is far from the masters
	forgetful   bool // the second site gets a new client at every fault
	deserted    bool // the first site is cut off from all masters as the last fault strikes
	sleeper     bool // a rival has been idle for so long that it knows nothing of the present
	straggler   bool // a rival's acquires reach one master late
	lateWakeUps bool // the messages that wake a waiter, or hand it a name, are late
	wildClocks  bool // the masters' clocks are hours apart
	tokensAhead bool // the clocks have been set back, so that only the marks make tokens rise
}

// newClimate adds to the conditions that a world always has.
func newClimate(w *world, dice sim.Dice) climate {
	c := w.always
	if w.calm {
		return c
	}
	maybe := func(condition *bool, oneIn int) { *condition = dice.OneIn(oneIn) || *condition }
	maybe(&c.tokensAhead, 4)
	maybe(&c.deserted, 5)
	if w.masters > 1 || w.changesLists {
		maybe(&c.wildClocks, 4)
	}
	if w.changesLists {
		return c // clients that are seldom answered promptly would get to admit nothing; see guardAdmissions
	}
	maybe(&c.patient, 2)
	maybe(&c.noisy, 3)
	maybe(&c.distant, 6)
	maybe(&c.forgetful, 4)
	maybe(&c.lateWakeUps, 2)
	if w.masters == 1 {
		maybe(&c.sleeper, 6)
	}
	if w.reach == flapping {
		maybe(&c.straggler, 2)
	}
	return c
}

// putTokensAhead gives every name a token from clocks that are a day fast, and then corrects them.
func (r *run) putTokensAhead() {
	stepClocks := func(step time.Duration) {
		for _, g := range r.groups {
			g.primary().StepClock(step)
		}
	}
	stepClocks(24 * time.Hour)
	defer stepClocks(-24 * time.Hour)
	client := r.sim.NewClient("earlier", r.clientOptions()...)
	defer client.Close()
	require.NoError(r.t, client.AwaitEveryMaster(time.Second))
	w := &worker{workload: r.load, client: client}
	w.hold(w.lock(terms{names: allNames()}), 10*time.Millisecond)
}

// addSleeper comes before the other clients, which would only make the wait cost more.
func (r *run) addSleeper() {
	client := r.sim.NewClient("sleeper", r.clientOptions()...)
	require.NoError(r.t, client.AwaitEveryMaster(time.Second))
	w := r.load.newWorker(client, r.maxTTL)
	w.dormant = true
	w.challenge(terms{names: []string{turnName}})
	time.Sleep(2 * time.Minute)
	r.placed = append(r.placed, slow) // it sees things late, and a small step hides in the drift of its sleep
}

// settleClimate begins once the first two sites have met every master. It notes the faults that
// its conditions amount to, so that the case is held to no more than Quorate promises.
func (r *run) settleClimate() {
	masters, a, b := r.sim.Masters(), r.sites[0], r.sites[1]
	switch r.world.reach {
	case split:
		a.client.Reach(masters[:2]...)
		b.client.Reach(masters[1:]...)
		r.placed = append(r.placed, cut)
	case flapping:
		r.flap()
		r.placed = append(r.placed, shift)
	case drifting:
		r.load.drift()
		r.placed = append(r.placed, shift)
	}
	if r.straggler {
		r.addStraggler()
		r.placed = append(r.placed, redeploy)
	}
	if r.noisy {
		r.addNoise()
		r.placed = append(r.placed, lateRequest)
	}
	if r.distant {
		delay := r.dice.Between(time.Millisecond, 100*time.Millisecond)
		for _, link := range a.client.Links() {
			link.Delay(delay)
		}
		r.placed = append(r.placed, slow)
	}
	if r.lateWakeUps {
		for _, link := range slices.Concat(a.client.Links(), b.client.Links()) {
			link.DelayMessages(r.dice.Between(0, oneOf(r.dice, time.Millisecond, time.Second, 2*ledger.HandOffLife)))
		}
	}
	if r.deserted {
		r.placed = append(r.placed, desert)
	}
	if r.forgetful {
		r.placed = append(r.placed, redeploy)
	}
}

// flap has each client lose its acquires, renewals and releases to one master after another.
func (r *run) flap() {
	dice, masters := r.sim.Dice("flapping"), r.sim.Masters()
	type outage struct {
		of    *sim.Master
		until time.Time
	}
	outages := map[*sim.Client]outage{}
	r.traffic.set(&trap{
		fits: func(script sim.Script) bool {
			if time.Now().After(outages[script.Client].until) {
				outages[script.Client] = outage{oneOf(dice, masters...), time.Now().Add(dice.Between(0, r.firstMaxTTL))}
			}
			isVote := grant.isIn(script) || renewal.isIn(script) || release.isIn(script)
			return isVote && script.Master == outages[script.Client].of && script.Client.String() != stragglerName
		},
		fate:    func(sim.Script) sim.Fate { return sim.Fate{Lost: true} },
		lasting: true,
	})
}

// drift cuts each client off from some of its masters, and now and then from others instead.
func (l *workload) drift() {
	dice := l.sim.Dice("drift")
	l.running.Go(func() {
		due := map[*worker]time.Time{}
		for sleep(l.ctx, 100*time.Millisecond) {
			for _, w := range l.working() {
				if time.Now().Before(due[w]) {
					continue
				}
				due[w] = time.Now().Add(dice.Between(time.Second/2, oneOf(dice, 2*time.Second, 6*time.Second, 20*time.Second)))
				masters := w.client.Masters()
				dice.Shuffle(len(masters), func(i, j int) { masters[i], masters[j] = masters[j], masters[i] })
				w.client.Reach(masters[dice.IntN(len(masters)/2+1):]...)
			}
		}
	})
}

const stragglerName = "straggler"

// addStraggler adds a rival that has some votes, and is still collecting the rest. It is cut off from one
// master, since a refusal from there would make it give up.
func (r *run) addStraggler() {
	client := r.sim.NewClient(stragglerName, append(r.clientOptions(), redlock.WithRoundTimeout(2*r.maxTTL))...)
	masters := r.sim.Masters()
	r.dice.Shuffle(len(masters), func(i, j int) { masters[i], masters[j] = masters[j], masters[i] })
	far, lateness := masters[0], r.dice.Between(time.Second/2, oneOf(r.dice, time.Second, 2*time.Second))
	require.NoError(r.t, client.AwaitEveryMaster(time.Second))
	client.Link(masters[1]).Sever()
	r.traffic.set(&trap{
		fits: func(script sim.Script) bool {
			return script.Client == client && script.Master == far && grant.isIn(script)
		},
		fate:    func(sim.Script) sim.Fate { return sim.Fate{LateRequest: lateness} },
		lasting: true,
	})
	r.load.startStraggler(client, lateness)
}

// addNoise strikes the requests that are seldom sent more often, since each gets few chances.
func (r *run) addNoise() {
	dice := r.sim.Dice("noise")
	seldom := []request{confirmation, stamp, admission, retirement, reading, inheritance}
	r.traffic.set(&trap{
		fits: func(script sim.Script) bool {
			if slices.ContainsFunc(seldom, func(q request) bool { return q.isIn(script) }) {
				return dice.OneIn(5)
			}
			return dice.OneIn(25)
		},
		fate: func(script sim.Script) sim.Fate {
			late := dice.Between(0, oneOf(dice, time.Second/4, time.Second, 2*r.firstMaxTTL))
			fate := oneOf(dice, sim.Fate{LateRequest: late}, sim.Fate{LateReply: late}, sim.Fate{Lost: true})
			r.traffic.log(script, fate)
			return fate
		},
		lasting: true,
	})
}
