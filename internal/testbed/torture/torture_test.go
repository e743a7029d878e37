// Package torture runs every kind of lock on real servers under random faults.
//
//	go test ./internal/testbed/torture -v -timeout 0 -torture.for 10m -torture.seed 7
//
// A seed fixes each goroutine's choices. It cannot fix their timing, so a failure
// may take several runs to show again.
package torture

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9/logging"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
)

var (
	duration = flag.Duration("torture.for", 25*time.Second, "how long faults are injected")
	seedFlag = flag.Uint64("torture.seed", 0, "the seed; 0 picks one")
)

const (
	// maxTTL is short, as every loss of data stops a master for this long.
	maxTTL  = 600 * time.Millisecond
	clients = 3
)

// subject is a topology to torture.
type subject struct {
	start func(*testing.T) topology
	// failsOver is set where a fault costs seconds of quarantine. Faults then come one
	// at a time, with locking between them, and there are fewer workers.
	failsOver bool
	// planned is set where the masters store plannedMaxTTL, and suffer only maintenance.
	planned bool
	// long is set if only a run of longRun or more has the time and CPU for it.
	long bool
}

const longRun = time.Minute

var subjects = map[string]subject{
	"1 master":  {start: independentMasters(1)},
	"3 masters": {start: independentMasters(3)},
	"5 masters": {start: independentMasters(5)},
	"Sentinel":  {start: startSentinelGroup, failsOver: true},
	"Cluster":   {start: startCluster, failsOver: true},

	"planned primary":  {start: startPrimary, failsOver: true, planned: true},
	"planned Sentinel": {start: startPlannedSentinelGroup, failsOver: true, planned: true, long: true},
	"planned Cluster":  {start: startPlannedCluster, failsOver: true, planned: true, long: true},
}

func TestTorture(t *testing.T) {
	seed := cmp.Or(*seedFlag, rand.Uint64())
	t.Logf("-torture.seed %d", seed)
	if testing.Short() {
		*duration /= 3
	}
	logging.Disable() // the borrowed clients would report every fault
	// Not t.Parallel: with few cores that would run them in turn, and they mostly wait.
	var runs sync.WaitGroup
	for name, s := range subjects {
		if s.long && *duration < longRun {
			continue
		}
		runs.Go(func() { t.Run(name, func(t *testing.T) { torture(t, s, seed) }) })
	}
	runs.Wait()
}

// run is one topology under torture.
type run struct {
	subject
	t        *testing.T
	seed     uint64
	topology topology
	seats    [clients]seat
	journal  journal
	held     chan struct{} // offered whenever a lock has been taken for long
	heat     heat

	stop              context.CancelFunc // ends the workers and the faults
	successes, errors counter
}

func torture(t *testing.T, s subject, seed uint64) {
	end, topo := time.Now().Add(*duration), s.start(t)
	ctx, stop := context.WithCancel(t.Context())
	r := &run{subject: s, t: t, seed: seed, topology: topo, held: make(chan struct{}), stop: stop}
	for i := range r.seats {
		require.NoError(t, r.redial(i))
		t.Cleanup(func() { require.NoError(t, r.seats[i].Load().close()) })
	}
	var workers sync.WaitGroup
	defer workers.Wait()
	defer stop()
	r.startWorkers(ctx, &workers)
	workers.Go(func() { r.audit(ctx) })

	faults := r.injectFaults(ctx, end)
	if err := r.heal(ctx); err != nil && ctx.Err() == nil {
		r.failf("healing: %v", err)
	}
	if ctx.Err() == nil {
		r.awaitEveryScenario(ctx)
	}
	stop()
	workers.Wait()

	t.Logf("seed %d: %d holds\nscenarios: %v\nerrors: %v\nfaults: %v", seed, r.journal.count(), &r.successes, &r.errors, faults)
	if !t.Failed() {
		require.NoError(t, r.journal.check(time.Now()))
		r.awaitCleanLedgers()
	}
}

// failf reports a broken invariant, and ends the run.
func (r *run) failf(format string, args ...any) {
	r.t.Helper()
	r.t.Errorf("seed %d: %s", r.seed, fmt.Sprintf(format, args...))
	r.stop()
}

func (r *run) audit(ctx context.Context) {
	for sleep(ctx, time.Second) {
		if err := r.journal.check(r.journal.horizon()); err != nil {
			r.failf("%v", err)
		}
	}
}

// awaitEveryScenario checks that locking of every kind resumes after healing.
func (r *run) awaitEveryScenario(ctx context.Context) {
	before := r.successes.snapshot()
	r.heat.on.Store(true)
	err := testbed.Await(ctx, func() error {
		now := r.successes.snapshot()
		r.heat.on.Store(now[handOver] <= before[handOver]+hotWorkers)
		for _, s := range scenarios {
			// Each worker may report one success that it had before the healing.
			if now[s.name] <= before[s.name]+r.workersFor(s) {
				return fmt.Errorf("%q does not succeed after healing", s.name)
			}
		}
		return nil
	})
	if err != nil && ctx.Err() == nil {
		r.failf("%v", err)
	}
}

// awaitCleanLedgers checks that the idle clients sweep away all that is left.
func (r *run) awaitCleanLedgers() {
	ctx := r.t.Context()
	for i := range r.seats {
		require.NoError(r.t, testbed.Await(ctx, func() error {
			_, err := r.seats[i].Load().Inspect(ctx, plainName)
			return err
		}))
	}
	require.NoError(r.t, testbed.Await(ctx, func() error { return r.topology.checkClean(ctx) }))
}

// counter counts events by name, from many goroutines.
type counter struct {
	mu     sync.Mutex
	counts map[string]int
}

func (c *counter) add(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.counts == nil {
		c.counts = map[string]int{}
	}
	c.counts[name]++
}

func (c *counter) snapshot() map[string]int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.counts)
}

func (c *counter) String() string {
	counts := c.snapshot()
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprint(name, " ", counts[name]))
	}
	return strings.Join(parts, ", ")
}

// dice makes one goroutine's random choices.
type dice struct{ *rand.Rand }

func (r *run) dice(stream int) dice { return dice{rand.New(rand.NewPCG(r.seed, uint64(stream)))} }

func (d dice) upTo(most time.Duration) time.Duration { return 1 + time.Duration(d.Int64N(int64(most))) }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func pick[T any](d dice, items ...T) T { return items[d.IntN(len(items))] }

// some returns at least one of the items, and often all.
func some[T any](d dice, items []T) []T {
	items = slices.Clone(items)
	if d.oneIn(4) {
		return items
	}
	d.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	return items[:1+d.IntN(len(items))]
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
