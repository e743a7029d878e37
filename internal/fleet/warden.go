package fleet

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quorate/quorate/internal/master"
)

// warden is the queue of the one goroutine that starts and ends quarantines, so
// that a thousand callers who find the same one do the work once.
type warden struct {
	kick chan struct{}

	mu     sync.Mutex
	wanted map[int]struct{} // shards; so at most one entry per slot
	passed chan struct{}    // closed when the shards wanted now have been tended
	busy   bool
	all    atomic.Bool // every shard is wanted, though by no one who waits
}

func newWarden() warden {
	return warden{kick: make(chan struct{}, 1), wanted: map[int]struct{}{}, passed: make(chan struct{})}
}

func (w *warden) want(shard int) (passed <-chan struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.wanted[shard] = struct{}{}
	w.wake()
	return w.passed
}

func (w *warden) wantAll() {
	w.all.Store(true)
	w.wake()
}

func (w *warden) wake() {
	select {
	case w.kick <- struct{}{}:
	default:
	}
}

func (w *warden) begin() (shards []int, passed chan struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	shards, passed = slices.Collect(maps.Keys(w.wanted)), w.passed
	clear(w.wanted)
	w.passed, w.busy = make(chan struct{}), true
	return shards, passed
}

func (w *warden) finish(passed chan struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.busy = false
	close(passed)
}

func (w *warden) idle() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return !w.busy && len(w.wanted) == 0
}

// Tend starts or ends a shard's quarantines where that is due, and waits for it.
// The fleet must be active.
func (f *Fleet) Tend(ctx context.Context, shard int) {
	select {
	case <-f.warden.want(shard):
	case <-ctx.Done():
	case <-f.ctx.Done():
	}
}

// fruitlessPause keeps a client that may not tend from asking without end.
const fruitlessPause = 10 * time.Millisecond

func (f *Fleet) runWarden() {
	// What happened to one shard of a server has usually happened to all. Unless
	// they are tended together, each new name waits out a quarantine of its own.
	// The others go a chunk at a time, so that a caller's shard never waits long.
	var others []int
	for f.ctx.Err() == nil {
		if len(others) == 0 && !f.warden.all.Load() {
			select {
			case <-f.warden.kick:
			case <-f.ctx.Done():
			}
		}
		shards, passed := f.warden.begin()
		changed := f.tend(f.ctx, shards)
		f.warden.finish(passed)

		if changed {
			f.warden.all.Store(true)
		}
		if len(others) == 0 && f.warden.all.Swap(false) && f.cfg.Layout.Cluster {
			others = f.cfg.Layout.Shards()
		}
		chunk := min(len(others), surveyChunk)
		f.tend(f.ctx, others[:chunk])
		if others = others[chunk:]; chunk == 0 && len(shards) > 0 && !changed {
			master.Sleep(f.ctx, fruitlessPause)
		}
	}
}
