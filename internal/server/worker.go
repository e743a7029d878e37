package server

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// InUseFor is how long after its last call a client stays ready for the next. From then on it
// sends nothing and runs no goroutine, unless it holds, watches or still owes a release. If MaxTTL is
// longer, it looks up a server that can be replaced for that long; see watch.go.
const InUseFor = time.Minute

// Worker has a goroutine only while it works, so that nothing keeps an unused client in memory.
// It is safe for concurrent use once started.
type Worker struct {
	state   atomic.Int32
	ctx     context.Context
	running *sync.WaitGroup
	work    func()
}

// A Worker's states. It stays in one of the last two once it has ended.
const (
	asleep int32 = iota
	working
	wokenAgain
)

// Start readies the worker, and does not wake it. The work runs a last time after ctx has
// ended, to clean up, and running counts the worker until then.
func (w *Worker) Start(ctx context.Context, running *sync.WaitGroup, work func()) {
	w.ctx, w.running, w.work = ctx, running, work
	running.Add(1)
	context.AfterFunc(ctx, w.Wake)
}

// Wake has the work begin once more, after any that is under way.
func (w *Worker) Wake() {
	if w.state.Load() != wokenAgain && w.state.Swap(wokenAgain) == asleep {
		go w.run()
	}
}

func (w *Worker) run() {
	for {
		w.state.Store(working)
		last := w.ctx.Err() != nil
		w.work()
		if last {
			w.running.Done()
			return
		}
		if w.state.CompareAndSwap(working, asleep) {
			return
		}
	}
}

// LastTime is when something last happened. It is safe for concurrent use.
type LastTime struct {
	at atomic.Int64 // one more than the monotonic time, so that 0 is never
}

// Set notes that it has happened at t.
func (l *LastTime) Set(t time.Time) { l.at.Store(int64(Monotonic(t)) + 1) }

// Within reports whether it has happened less than d ago.
func (l *LastTime) Within(d time.Duration) bool { return l.WithinAt(d, time.Now()) }

// WithinAt is Within for a caller that has just read the clock.
func (l *LastTime) WithinAt(d time.Duration, now time.Time) bool {
	at := l.at.Load()
	return at != 0 && Monotonic(now)-time.Duration(at-1) < d
}
