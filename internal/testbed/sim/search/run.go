package search

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/safety"
	"github.com/quorate/quorate/internal/testbed/sim"
	"github.com/quorate/quorate/redlock"
)

// run is one case while it is played. Only the goroutine that places the faults uses it.
type run struct {
	plan
	climate
	t       *testing.T
	sim     *sim.World
	dice    sim.Dice
	name    string
	traffic *traffic
	load    *workload
	groups  []*group
	sites   []*site
	lists   []list // that have been deployed, the newest last

	firstMaxTTL time.Duration
	maxTTL      time.Duration // of new clients
	longestTTL  time.Duration // that any client has had
	steps       int
	placed      []*fault
	// needsWitness keeps connections open, as only those show that a young server has displaced another.
	needsWitness bool
}

// site is a machine with its own routes and links, on which one client runs at a time.
type site struct {
	name    string
	masters []*sim.Master
	first   *sim.Client // stands for the machine in sim.Lags
	client  *sim.Client
	starts  int
}

func newRun(t *testing.T, p plan, w *sim.World, maxTTL time.Duration) *run {
	r := &run{plan: p, t: t, sim: w, dice: w.Dice("faults"), firstMaxTTL: maxTTL, maxTTL: maxTTL, longestTTL: maxTTL}
	r.climate = newClimate(p.world, r.dice)
	r.name = fmt.Sprintf("%s:%d", p.world.name, p.seed)
	r.traffic = newTraffic(w, p.trace)
	r.load = newWorkload(w, sim.Dice{Rand: rand.New(&sharedSource{source: w.Dice("workload")})}, p)
	return r
}

// begin has two clients at work on masters that vote. The seed chooses all that is no fault.
func (r *run) begin() {
	r.progress(r.name)
	r.sim.Logf("%+v", r.climate)
	masters := r.sim.Masters()
	r.lists = []list{masters}
	for _, master := range masters {
		r.addGroup(master)
	}
	r.sim.SkipQuarantines()
	if r.tokensAhead {
		r.putTokensAhead()
	}
	if r.sleeper {
		r.addSleeper()
	}
	a := r.addSite(masters)
	b := r.addSite(masters)
	for _, s := range r.sites {
		require.NoError(r.t, s.client.AwaitEveryMaster(time.Second))
	}
	r.settleClimate()
	r.load.start(a.client, r.maxTTL)
	r.load.start(b.client, r.maxTTL)
	r.takeSnapshots()
	time.Sleep(r.dice.Between(time.Second/2, 2*time.Second))
}

// addSite returns a site whose client has not begun to work.
func (r *run) addSite(masters []*sim.Master, opts ...redlock.Option) *site {
	s := &site{name: string(rune('a' + len(r.sites))), masters: masters, starts: 1}
	s.first = r.sim.NewClientOf(s.name, masters, append(r.clientOptions(), opts...)...)
	s.client = s.first
	r.sites = append(r.sites, s)
	return s
}

func (r *run) clientOptions() []redlock.Option {
	options := []redlock.Option{redlock.WithMaxTTL(r.maxTTL)}
	if r.patient {
		options = append(options, redlock.WithRoundTimeout(2*r.maxTTL))
	}
	if r.world.routing == statedLag && (!r.world.mixed || len(r.sites) == 0) {
		options = append(options, redlock.WithAddressLag(addressLag))
	}
	return options
}

// replaceClient closes the site's client, and starts one that knows nothing of the masters.
func (r *run) replaceClient(s *site) {
	old := s.client
	s.starts++
	s.client = old.Beside(fmt.Sprint(s.name, s.starts), s.masters, r.clientOptions()...)
	r.load.stop(old)
	r.load.start(s.client, r.maxTTL)
}

// step waits for a moment, and places a fault there.
func (r *run) step() {
	moments := r.moments()
	m := pick(r, "/", moments, func(m moment) choice { return m.choice })
	m.await()

	type offer struct {
		*fault
		targets []target
	}
	var offers []offer
	for _, f := range r.world.faultsAt(r.steps) {
		if targets := f.targets(r); len(targets) > 0 && !r.isRuledOut(f) {
			offers = append(offers, offer{f, targets})
		}
	}
	if offers == nil { // a narrow world may run out of faults
		offers = []offer{{nothing, nothing.targets(r)}}
	}
	o := pick(r, ":", offers, func(o offer) choice { return o.choice })
	aim := pick(r, ":", o.targets, func(t target) choice { return choice{t.name, 1} })

	r.progress(r.name)
	r.sim.Logf("=== %s: %s %s", m.name, o.name, aim.name)
	r.takeSnapshots()
	if r.deserted && r.steps == r.length-1 {
		r.sites[0].client.Reach()
	}
	aim.strike()
	if slices.Contains(forgettings, o.fault) || o.fault == crash {
		r.noteLoss()
	}
	if r.forgetful {
		r.replaceClient(r.sites[1])
	}
	r.load.takeLeases(&r.load.afterAFault) // before the clients can know of it
	r.placed = append(r.placed, o.fault)
	r.steps++
}

// pick has the plan choose one of the values, and adds that to the case's name.
func pick[T any](r *run, separator string, values []T, choiceOf func(T) choice) T {
	var choices []choice
	for _, value := range values {
		choices = append(choices, choiceOf(value))
	}
	index, err := r.choose(choices)
	require.NoError(r.t, err)
	r.name += separator + choices[index].name
	return values[index]
}

// hasHad reports whether a fault of any of these kinds has been placed.
func (r *run) hasHad(kinds ...*fault) bool { return r.count(kinds...) > 0 }

func (r *run) count(kinds ...*fault) (placed int) {
	for _, f := range r.placed {
		if slices.Contains(kinds, f) {
			placed++
		}
	}
	return placed
}

// awaitConsequences waits until the quarantines are over, and so is every vote from before the last fault.
func (r *run) awaitConsequences() {
	time.Sleep(safety.LookAgainAt)
	expired := time.Now().Add(r.longestTTL)
	if len(r.lists) > 1 {
		expired = expired.Add(r.noteLife())
	}
	r.awaitAdmissions()
	time.Sleep(max(time.Until(expired), time.Second))
}

func (r *run) awaitAdmissions() {
	quarantined := func(g *group) bool { return g.primary().State().Quarantined }
	for end := time.Now().Add(r.longestQuarantine()); time.Now().Before(end) && slices.ContainsFunc(r.groups, quarantined); {
		time.Sleep(50 * time.Millisecond)
	}
}

// longestQuarantine is generous, as it only bounds a wait.
func (r *run) longestQuarantine() time.Duration {
	longest := r.longestTTL + 2*safety.DeposedWithin + addressLag
	if r.world.routing == hostName {
		longest += safety.HostNameLag
	}
	return longest
}

// noteLife is time enough for clients to drop a list that nobody uses.
func (r *run) noteLife() time.Duration { return r.longestTTL + safety.DeposedWithin + time.Second }

func (r *run) end() Result {
	r.load.end()
	return Result{
		Name: r.name, Journal: r.sim.Journal(), Scripts: r.traffic.count(),
		Violation: cmp.Or(r.load.record.check(r.promisesTokens()), r.findings()), Leases: r.load.record.count(),
	}
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}

func oneOf[T any](dice sim.Dice, values ...T) T { return values[dice.IntN(len(values))] }

// sharedSource makes a source of random numbers safe for concurrent use.
type sharedSource struct {
	mu     sync.Mutex
	source rand.Source
}

func (s *sharedSource) Uint64() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.source.Uint64()
}
