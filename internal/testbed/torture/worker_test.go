package torture

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/quorate/quorate/internal/testbed/history"
	"github.com/quorate/quorate/redlock"
)

// scenario is one way of using the library, with its own invariant.
type scenario struct {
	name    string
	workers int
	// play reports whether it got through, with a lease that it saw valid.
	play func(*worker, context.Context) bool
}

// worker plays one scenario again and again.
type worker struct {
	*run
	dice
}

func (r *run) startWorkers(ctx context.Context, workers *sync.WaitGroup) {
	stream := 0
	for _, s := range scenarios {
		for range r.workersFor(s) {
			stream++
			w := &worker{r, r.dice(stream)}
			workers.Go(func() { w.repeat(ctx, s) })
		}
	}
}

func (r *run) workersFor(s scenario) int {
	// A hand-over needs a third worker, who waits while one releases and one acquires.
	if r.failsOver && s.name != handOver {
		return (s.workers + 1) / 2
	}
	return s.workers
}

func (w *worker) repeat(ctx context.Context, s scenario) {
	for ctx.Err() == nil {
		w.journal.begin(w)
		if s.play(w, ctx) {
			w.successes.add(s.name)
		}
		if s.name != handOver || !w.heat.on.Load() {
			sleep(ctx, w.upTo(150*time.Millisecond))
		}
	}
}

func (w *worker) anyClient() *client { return w.seats[w.IntN(clients)].Load() }

// wish is a lock to ask for.
type wish struct {
	names []string
	kind  history.Kind
	opts  []redlock.LockOption
}

const permits = 2

func exclusive(name string, opts ...redlock.LockOption) wish {
	return wish{names: []string{name}, opts: opts}
}

func shared(name string) wish {
	return wish{[]string{name}, history.Shared, []redlock.LockOption{redlock.Shared()}}
}

func permit(name string) wish {
	return wish{[]string{name}, history.Permit, []redlock.LockOption{redlock.Permits(permits)}}
}

// tenure is a lease, and its entry in the history.
type tenure struct {
	*redlock.Lease
	client *client
	entry  history.Hold
}

func (c *client) tenure(lease *redlock.Lease, want wish, began time.Time) *tenure {
	return &tenure{lease, c, history.Hold{
		Names: want.names, Kind: want.kind, Limit: permits, Client: c.name,
		Token: lease.Token(), Began: began, Won: time.Now(),
	}}
}

// trustedUntil returns the last instant so far at which the holder could rely on the lease.
func (t *tenure) trustedUntil() time.Time {
	now := time.Now()
	end := earlier(now, t.Until())
	if closing := t.client.closing.Load(); closing != nil {
		return earlier(end, *closing)
	}
	return end
}

// call is the shape of Lock, TryLock and Resume.
type call func(context.Context, string, ...redlock.LockOption) (*redlock.Lease, error)

// take returns nil if the call fails.
func (r *run) take(ctx context.Context, c *client, ask call, want wish) *tenure {
	began := time.Now()
	lease, err := ask(ctx, want.names[0], want.opts...)
	if r.judge(ctx, err); err != nil {
		return nil
	}
	return c.tenure(lease, want, began)
}

// lock waits on some client, for a time that now and then runs out.
func (w *worker) lock(ctx context.Context, want wish) *tenure {
	ctx, cancel := context.WithTimeout(ctx, w.upTo(3*maxTTL))
	defer cancel()
	c := w.anyClient()
	return w.take(ctx, c, c.Lock, want)
}

// record adds a tenure to the history, and reports whether it was ever valid.
func (r *run) record(t *tenure, ended time.Time) bool {
	t.entry.Ended = ended
	r.journal.add(t.entry)
	return ended.After(t.entry.Won)
}

func (r *run) unlock(ctx context.Context, t *tenure) bool {
	valid := r.record(t, t.trustedUntil())
	r.judge(ctx, t.Unlock(ctx))
	if t.Err() == nil || t.Context().Err() == nil {
		r.failf("a lease lives on after Unlock: %v", t.entry)
	}
	return valid
}

// use keeps a tenure, which may be nil, for a moment.
func (w *worker) use(ctx context.Context, t *tenure) bool {
	if t == nil {
		return false
	}
	sleep(ctx, w.upTo(30*time.Millisecond))
	return w.unlock(ctx, t)
}

var verdicts = []error{redlock.ErrHeld, redlock.ErrNoQuorum, redlock.ErrLost, redlock.ErrClosed, redlock.ErrConfig}

// judge checks the error of a call that was given ctx.
func (r *run) judge(ctx context.Context, err error) {
	if err == nil {
		return
	}
	matches := 0
	for _, verdict := range verdicts {
		if errors.Is(err, verdict) {
			matches++
			r.errors.add(verdict.Error())
		}
	}
	switch {
	case matches != 1:
		r.failf("an error has %d verdicts: %v", matches, err)
	case errors.Is(err, redlock.ErrConfig):
		r.failf("a passing fault is called a misconfiguration: %v", err)
	case ctx.Err() == nil && (errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)):
		r.failf("an error blames a context that is live: %v", err)
	}
}
