package search

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/quorate/quorate/internal/testbed/history"
	"github.com/quorate/quorate/internal/testbed/sim"
	"github.com/quorate/quorate/redlock"
)

// workload is what the clients do, whatever the faults are. Every client is a holder, and the
// rival of all others. It is safe for concurrent use.
type workload struct {
	sim    *sim.World
	dice   sim.Dice
	trace  bool
	busy   []habit
	habits []habit
	record record
	audit  audit
	// straggler, if any, takes lateness to reach some master. Both are set before any work starts.
	straggler *worker
	lateness  time.Duration
	// Clients act around each fault, as that is when a call is likeliest to go wrong.
	beforeAFault, afterAFault bell
	// running owns every goroutine. Each ends with its client, or with ctx.
	running sync.WaitGroup
	ctx     context.Context
	cancel  context.CancelFunc

	mu      sync.Mutex
	workers []*worker
}

// worker is a client at work.
type worker struct {
	*workload
	client *sim.Client
	maxTTL time.Duration
	// dormant is set for a client that has no work of its own, and acts only as another's rival.
	dormant bool
	ctx     context.Context
	cancel  context.CancelFunc
}

// newWorkload lets the seed choose a few habits, so that each is frequent in some cases and
// gets in the way in no others.
func newWorkload(w *sim.World, dice sim.Dice, p plan) *workload {
	l := &workload{sim: w, dice: dice, trace: p.trace, busy: p.world.busy, audit: audit{sim: w, tokens: map[string]int64{}}}
	l.ctx, l.cancel = context.WithCancel(context.Background())
	for _, index := range dice.Perm(len(habits))[:dice.IntN(4)] {
		l.habits = append(l.habits, habits[index])
	}
	return l
}

func (l *workload) newWorker(client *sim.Client, maxTTL time.Duration) *worker {
	w := &worker{workload: l, client: client, maxTTL: maxTTL}
	w.ctx, w.cancel = context.WithCancel(context.Background())
	l.mu.Lock()
	defer l.mu.Unlock()
	l.workers = append(l.workers, w)
	return w
}

// start has a client keep one lease for as long as it can, and take others all the time. So
// whenever a fault strikes, some lease is new, some is being renewed, and some is about to end.
func (l *workload) start(client *sim.Client, maxTTL time.Duration) {
	w := l.newWorker(client, maxTTL)
	l.running.Go(w.keep)
	l.running.Go(func() {
		for sleep(w.ctx, l.dice.Between(300*time.Millisecond, 600*time.Millisecond+maxTTL/16)) {
			l.audit.checkMarks(allNames())
			// Calls that must fail would take much of a case's time.
			if !client.MightWin(unusedName) && !l.dice.OneIn(4) {
				continue
			}
			l.running.Go(w.abandon)
			for _, habit := range l.nextHabits() {
				l.running.Go(func() { habit(w) })
			}
		}
	})
}

func (l *workload) nextHabits() []habit {
	switch {
	case l.busy != nil:
		return slices.DeleteFunc(slices.Clone(l.busy), func(habit) bool { return l.dice.OneIn(2) })
	case len(l.habits) > 0:
		return []habit{oneOf(l.dice, l.habits...)}
	}
	return nil
}

// startStraggler adds a client that has no work of its own, and is slow to try for the names of others.
func (l *workload) startStraggler(client *sim.Client, lateness time.Duration) {
	l.straggler, l.lateness = l.newWorker(client, 0), lateness
	l.straggler.dormant = true
}

// takeLeases has every client with work of its own ask for two leases now. It also rings the bell, at which
// earlier leases are extended or challenged; see abandon.
func (l *workload) takeLeases(occasion *bell) {
	occasion.ring()
	for _, w := range l.working() {
		if !w.dormant {
			l.running.Go(w.abandon)
			l.running.Go(w.abandon)
		}
	}
}

// stop closes a client in the midst of its work.
func (l *workload) stop(client *sim.Client) {
	for _, w := range l.working() {
		if w.client == client {
			w.cancel()
			l.running.Go(client.Close)
		}
	}
}

// end closes every client, and waits until all their leases are in the record.
func (l *workload) end() {
	for _, w := range l.working() {
		l.stop(w.client)
	}
	l.cancel()
	l.running.Wait()
}

func (l *workload) working() []*worker {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(l.workers), func(w *worker) bool { return w.ctx.Err() != nil })
}

// The names are so few that clients often meet, and each has many holders in turn.
const (
	nameCount                          = 30
	turnName, otherTurnName, queueName = "turn", "other turn", "queue"
	unusedName                         = "unused"
)

func (l *workload) anyName() string { return fmt.Sprint("n", l.dice.IntN(nameCount)) }

func allNames() []string {
	names := []string{turnName, otherTurnName, queueName}
	for i := range nameCount {
		names = append(names, fmt.Sprint("n", i))
	}
	return names
}

// terms is what a call asks for.
type terms struct {
	names []string
	kind  history.Kind
}

const permits = 2

func (l *workload) anyTerms() terms {
	q := terms{names: []string{l.anyName()}}
	q.kind = oneOf(l.dice, history.Exclusive, history.Exclusive, history.Exclusive, history.Shared, history.Permit)
	if other := l.anyName(); q.kind != history.Permit && other != q.names[0] && l.dice.OneIn(5) {
		q.names = append(q.names, other)
	}
	return q
}

func (q terms) options() []redlock.LockOption {
	opts := []redlock.LockOption{redlock.Together(q.names[1:]...), redlock.WaitAtMost(0)}
	switch q.kind {
	case history.Shared:
		opts = append(opts, redlock.Shared())
	case history.Permit:
		opts = append(opts, redlock.Permits(permits))
	}
	return opts
}

// lock returns a lease that goes into the record, or nil. It does not wait unless an option says so.
func (w *worker) lock(q terms, opts ...redlock.LockOption) *redlock.Lease {
	return w.obtain(q, &w.record.leases, func() (*redlock.Lease, error) {
		return w.client.Lock(context.Background(), q.names[0], append(q.options(), opts...)...)
	})
}

// obtain makes a call, has its lease besieged, and records that once it has ended.
func (w *worker) obtain(q terms, into *history.Recorder, call func() (*redlock.Lease, error)) *redlock.Lease {
	hold := history.Hold{Names: q.names, Kind: q.kind, Limit: permits, Client: w.client.String(), Began: time.Now()}
	lease, err := call()
	if err != nil {
		return nil
	}
	hold.Won, hold.Token = time.Now(), lease.Token()
	w.audit.noteToken(hold.Token, q.names)
	w.audit.checkMarks(q.names)
	if w.trace {
		w.sim.Logf("%v wins %q with token %d", w.client, q.names, hold.Token)
	}
	w.running.Go(func() {
		w.besiege(lease, q.names)
		hold.Ended = time.Now()
		into.Add(hold)
	})
	return lease
}

// A rival looks this often whether it might win, and less often after it has tried. Its last
// try comes so shortly before the lease ends that it has just the time to win.
const lookEvery, afterATry, lastTry = 100 * time.Millisecond, 300 * time.Millisecond, 8 * time.Millisecond

// besiege returns when the lease has ended. Until then the other clients try for the name whenever
// their servers would grant it. To try at all other times too would only make a case slower.
func (w *worker) besiege(lease *redlock.Lease, names []string) {
	name := oneOf(w.dice, names...)
	for pause := lookEvery; ; {
		w.audit.checkVotes(w.client, lease, names)
		if left := time.Until(lease.Until()) - lastTry; left > 0 {
			pause = min(pause, left)
		}
		if !sleep(lease.Context(), pause) {
			return
		}
		pause = lookEvery
		for _, rival := range w.working() {
			if rival != w && rival != w.straggler && rival.client.MightWin(name) {
				w.running.Go(func() { rival.challenge(terms{names: []string{name}}) })
				pause = afterATry
			}
		}
	}
}

// challenge tries for a lease, and gives it up at once.
func (w *worker) challenge(q terms) { w.hold(w.lock(q), time.Millisecond) }

// hold keeps a lease, which may be nil, for the time of the work or until it is lost.
func (w *worker) hold(lease *redlock.Lease, work time.Duration) {
	if lease != nil {
		sleep(lease.Context(), work)
		_ = lease.Unlock(context.Background()) // the record shows all that matters
	}
}

// keep has one lease at a time, which is renewed until it is lost.
func (w *worker) keep() {
	for {
		if lease := w.lock(w.anyTerms()); lease != nil {
			<-lease.Context().Done()
		}
		if !sleep(w.ctx, 300*time.Millisecond) {
			return
		}
	}
}
