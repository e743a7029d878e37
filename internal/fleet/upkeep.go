package fleet

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/quorate/quorate/internal/server"
)

// upkeep is the queue of the one goroutine that starts and ends quarantines, so
// that a thousand callers who find the same one do the work once.
type upkeep struct {
	worker  server.Worker
	atChunk chan struct{} // has an entry while the upkeep or a Readiness advances a chunk

	mu     sync.Mutex
	wanted map[int]struct{} // shards; so at most one entry per slot
	passed chan struct{}    // closed when the shards wanted now have been advanced
	busy   bool
}

func newUpkeep() upkeep {
	return upkeep{atChunk: make(chan struct{}, 1), wanted: map[int]struct{}{}, passed: make(chan struct{})}
}

func (u *upkeep) want(shard int) (passed <-chan struct{}) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.wanted[shard] = struct{}{}
	u.worker.Wake()
	return u.passed
}

func (u *upkeep) begin() (shards []int, passed chan struct{}) {
	u.mu.Lock()
	defer u.mu.Unlock()
	shards, passed = slices.Collect(maps.Keys(u.wanted)), u.passed
	clear(u.wanted)
	u.passed, u.busy = make(chan struct{}), true
	return shards, passed
}

func (u *upkeep) finish(passed chan struct{}) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.busy = false
	close(passed)
}

func (u *upkeep) idle() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return !u.busy && len(u.wanted) == 0
}

// AdvanceQuarantines starts or ends a shard's quarantines where that is due, and waits for it.
// The fleet must be active.
func (f *Fleet) AdvanceQuarantines(ctx context.Context, shard int) {
	select {
	case <-f.upkeep.want(shard):
	case <-ctx.Done():
	case <-f.ctx.Done():
	}
}

// fruitlessPause keeps a client that may change nothing from asking without end.
const fruitlessPause = 10 * time.Millisecond

// runUpkeep returns once nothing is wanted.
func (f *Fleet) runUpkeep() {
	// What happened to one shard of a server has usually happened to all. Unless
	// they are advanced together, each new name waits out a quarantine of its own.
	// The others go a chunk at a time, so that a caller's shard never waits long.
	var others [][]int
	again := false // a pass is due after this one
	for f.ctx.Err() == nil && f.activated.Load() && (len(others) > 0 || !f.upkeep.idle()) {
		shards, passed := f.upkeep.begin()
		changed := f.advance(f.ctx, shards)
		f.upkeep.finish(passed)

		again = again || changed && len(f.cfg.Layout.Shards()) > 1
		switch {
		case len(others) > 0:
			f.advanceChunk(f.ctx, others[0])
			others = others[1:]
		case len(shards) > 0 && !changed:
			server.Sleep(f.ctx, fruitlessPause)
		}
		if len(others) == 0 && again {
			others, again = f.chunks(), false
		}
	}
}
