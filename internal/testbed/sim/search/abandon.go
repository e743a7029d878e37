package search

import (
	"context"
	"sync"
	"time"

	"github.com/quorate/quorate/redlock"
)

// abandon takes a lease and lets it run out, so that no later renewal hides when its vote and its validity
// end. Its TTL may be short, so that whenever a fault strikes there are leases with any time left.
func (w *worker) abandon() {
	ttl := oneOf(w.dice, w.maxTTL, w.dice.Between(w.maxTTL/8, w.maxTTL))
	lease := w.lock(w.anyTerms(), redlock.ManualRenewal(), redlock.TTL(ttl))
	if lease == nil {
		return
	}
	ctx := lease.Context()
	inItsLast := func(d time.Duration) bool { return sleep(ctx, time.Until(lease.Until())-w.dice.Between(0, d)) }
	if w.straggler != nil {
		w.running.Go(func() {
			if w.dice.OneIn(2) && inItsLast(w.lateness) || w.beforeAFault.await(ctx) {
				w.straggler.challenge(terms{names: []string{lease.Name()}})
			}
		})
	}
	// Most are extended once.
	var extends bool
	switch w.dice.IntN(4) {
	case 0:
		extends = inItsLast(time.Second)
	case 1, 2:
		extends = w.afterAFault.await(ctx) && sleep(ctx, w.dice.Between(0, oneOf(w.dice, pauses...)))
	}
	if extends {
		_ = lease.Extend(context.Background()) // the record shows all that matters
	}
}

// bell wakes all who are waiting when it rings. It is safe for concurrent use.
type bell struct {
	mu   sync.Mutex
	rung chan struct{} // nil while nobody waits
}

// await reports whether the bell rang before ctx ended.
func (b *bell) await(ctx context.Context) bool {
	b.mu.Lock()
	if b.rung == nil {
		b.rung = make(chan struct{})
	}
	rung := b.rung
	b.mu.Unlock()
	select {
	case <-rung:
		return true
	case <-ctx.Done():
		return false
	}
}

func (b *bell) ring() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.rung != nil {
		close(b.rung)
		b.rung = nil
	}
}
