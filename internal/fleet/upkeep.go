package fleet

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quorate/quorate/internal/server"
)

// upkeep is the queue of the one goroutine that starts and ends quarantines, so
// that a thousand callers who find the same one do the work once.
type upkeep struct {
	kick chan struct{}

	mu     sync.Mutex
	wanted map[int]struct{} // shards; so at most one entry per slot
	passed chan struct{}    // closed when the shards wanted now have been advanced
	busy   bool
	all    atomic.Bool // every shard is wanted, though by no one who waits
}

func newUpkeep() upkeep {
	return upkeep{kick: make(chan struct{}, 1), wanted: map[int]struct{}{}, passed: make(chan struct{})}
}

func (u *upkeep) want(shard int) (passed <-chan struct{}) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.wanted[shard] = struct{}{}
	server.Signal(u.kick)
	return u.passed
}

func (u *upkeep) wantAll() {
	u.all.Store(true)
	server.Signal(u.kick)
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

func (f *Fleet) runUpkeep() {
	// What happened to one shard of a server has usually happened to all. Unless
	// they are advanced together, each new name waits out a quarantine of its own.
	// The others go a chunk at a time, so that a caller's shard never waits long.
	var others []int
	for f.ctx.Err() == nil {
		if len(others) == 0 && !f.upkeep.all.Load() {
			select {
			case <-f.upkeep.kick:
			case <-f.ctx.Done():
			}
		}
		shards, passed := f.upkeep.begin()
		changed := f.advance(f.ctx, shards)
		f.upkeep.finish(passed)

		if changed {
			f.upkeep.all.Store(true)
		}
		if len(others) == 0 {
			all := f.upkeep.all.Swap(false)
			if all && f.cfg.Layout.Cluster {
				others = f.cfg.Layout.Shards()
			}
		}
		chunk := min(len(others), surveyChunk)
		f.advance(f.ctx, others[:chunk])
		others = others[chunk:]
		if chunk == 0 && len(shards) > 0 && !changed {
			server.Sleep(f.ctx, fruitlessPause)
		}
	}
}
