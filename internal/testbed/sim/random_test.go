package sim_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/history"
	"github.com/quorate/quorate/internal/testbed/sim"
	"github.com/quorate/quorate/redlock"
)

var (
	onlySeed = flag.Uint64("sim.seed", 0, "run only this seed; with -sim.for, begin at it")
	runFor   = flag.Duration("sim.for", 0, "run one new seed after another for this long")
)

func TestRandomRuns(t *testing.T) {
	switch {
	case *runFor > 0:
		seed := *onlySeed
		if seed == 0 {
			seed = uint64(rand.Uint32())
		}
		for end := time.Now().Add(*runFor); time.Now().Before(end) && !t.Failed(); seed++ {
			runSeed(t, seed)
		}
	case *onlySeed > 0:
		runSeed(t, *onlySeed)
	default:
		seeds := uint64(defaultSeeds)
		if testing.Short() {
			seeds = shortSettings
		}
		for seed := uint64(1); seed <= seeds && !t.Failed(); seed++ {
			runSeed(t, seed)
		}
	}
}

// setting says which faults a run may have. Tokens are promised to rise under data
// loss or under wild clocks, and not under both.
type setting int

const (
	forgetful  setting = iota // servers lose data, and their clocks are close
	replicated                // the same, and replicas are promoted
	wildClocks                // clocks are hours apart and step, and no data is lost
	maintained                // as forgetful or replicated, with a MaxTTL that allows every reclaim and proof
)

func (s setting) String() string {
	return [...]string{"forgetful", "replicated", "wild-clocks", "maintained"}[s]
}

// shortSettings is how many have a short MaxTTL. They take turns, but for the last few
// seeds of each cycle, whose length shares no factor with the choice of masters or routes.
const shortSettings, seedCycle, lastShortSeed = 3, 21, 15

func settingOf(seed uint64) setting {
	if seed%seedCycle > lastShortSeed {
		return maintained
	}
	return setting(seed % shortSettings)
}

// A run has one of two MaxTTLs, and changes to the other on its way.
const shortMaxTTL, longMaxTTL = 600 * time.Millisecond, 1500 * time.Millisecond

// A maintained run keeps this one. A reclaim beside replicas needs 4 s of it, after a third has passed.
const maintainedMaxTTL = 8 * time.Second

// Clients see an address move up to this far apart. Only statedLag needs an option.
const ipLag, statedLag, hostNameLag = time.Second, 6 * time.Second, 30 * time.Second

// route is how clients find a master that has replicas.
type route struct {
	lag       time.Duration
	sentinels bool
}

// The longest lag comes last, as it makes a run slow.
var routes = []route{{lag: ipLag}, {lag: statedLag}, {lag: ipLag, sentinels: true}, {lag: hostNameLag}}

// replicaCounted is time enough for a roll call that lets a new replica take over.
const replicaCounted = 4 * time.Second

// run is one seed's world, and what has been seen in it.
type run struct {
	t        *testing.T
	world    *sim.World
	setting  setting
	replicas bool
	route    // of every master
	holds    history.Recorder
	leases   sync.WaitGroup // not yet recorded

	// Only the goroutine that injects the faults touches the rest.
	dice   sim.Dice
	maxTTL time.Duration // of new clients
	crews  []*crew
	serial int // makes names unique
}

func runSeed(t *testing.T, seed uint64) {
	setting := settingOf(seed)
	config := sim.Config{
		Seed: seed, Masters: 1 + int((seed+1)%5), Replicated: setting == replicated,
		MaxTTL: []time.Duration{shortMaxTTL, longMaxTTL}[seed%2],
	}
	route := routes[seed/6%uint64(len(routes))]
	if setting == maintained {
		config.MaxTTL, config.Replicated = maintainedMaxTTL, seed/seedCycle%3 != seed%seedCycle%3
		route = routes[seed%uint64(len(routes))]
	}
	route.sentinels = route.sentinels && config.Replicated
	config.HostNames, config.Sentinels = route.lag != ipLag, route.sentinels
	t.Run(fmt.Sprintf("seed=%d,masters=%d,%v", seed, config.Masters, setting), func(t *testing.T) {
		sim.Run(t, config, func(t *testing.T, w *sim.World) {
			r := &run{t: t, world: w, setting: setting, replicas: config.Replicated, route: route, dice: w.Dice("faults"), maxTTL: config.MaxTTL}
			r.play()
			if *onlySeed > 0 && *runFor == 0 && !t.Failed() {
				t.Log(w.Journal())
			}
		})
	})
}

func (r *run) play() {
	for _, master := range r.world.Masters() {
		r.skewClock(master.Server())
	}
	defer r.checkHistory()
	for range 3 {
		r.crews = append(r.crews, r.startCrew())
	}
	for _, episode := range r.episodes() {
		r.heal()
		moveAway(r.crews[0].client, distance) // so that it has several batches in flight
		r.world.Logf("=== %s", episode.name)
		episode.play()
	}
	r.heal()
	r.world.Logf("=== calm")
	r.stopCrews()
	r.checkProgress()
	r.checkOrder()
}

func (r *run) longestTTL() time.Duration { return max(longMaxTTL, r.maxTTL) }

func (r *run) uniqueName(role string) string {
	r.serial++
	return fmt.Sprint(role, r.serial)
}

func (r *run) newClient(role string, opts ...redlock.Option) *sim.Client {
	if r.lag == statedLag {
		opts = append(opts, redlock.WithAddressLag(statedLag))
	}
	return r.world.NewClient(r.uniqueName(role), append(opts, redlock.WithMaxTTL(r.maxTTL))...)
}

// readyClient returns a client that has read every master's clock, as only such a
// client is promised to notice a step.
func (r *run) readyClient(role string, opts ...redlock.Option) *sim.Client {
	client := r.newClient(role, opts...)
	r.awaitEveryMaster(client)
	return client
}

func (r *run) awaitEveryMaster(client *sim.Client) {
	patience := r.longestTTL() + 2*r.lag + 10*time.Second // above the longest quarantine
	require.NoError(r.t, client.AwaitEveryMaster(patience), "no progress for %v after healing", client)
}

// heal mends the network and the groups, and waits until every master votes for every crew.
func (r *run) heal() {
	for _, crew := range r.crews {
		crew.client.Heal()
	}
	for _, master := range r.world.Masters() {
		if r.replicas && len(master.Server().Replicas()) == 0 {
			r.skewClock(master.Server().AddReplica())
		}
	}
	if r.replicas {
		time.Sleep(replicaCounted)
	}
	for _, crew := range r.crews {
		r.awaitEveryMaster(crew.client)
	}
}
