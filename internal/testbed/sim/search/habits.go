package search

import (
	"context"
	"time"

	"github.com/quorate/quorate/internal/testbed/history"
	"github.com/quorate/quorate/redlock"
)

// habit is one way of using the library.
type habit func(*worker)

var habits = []habit{
	(*worker).takeTurn, (*worker).crowd, (*worker).queue, (*worker).detach, (*worker).revoke,
	(*worker).downgrade, (*worker).holdAtLeast, (*worker).holdLoosely,
}

// These are for the worlds that are about one thing.
var (
	waiting = []habit{(*worker).crowd, (*worker).queue, (*worker).queue, (*worker).holdLoosely}
	turns   = []habit{(*worker).takeTurn, (*worker).takeTurn, (*worker).takeTurn}
)

// takeTurn has all clients hold the same two names in quick succession, which tests tokens.
func (w *worker) takeTurn() {
	w.challenge(terms{names: oneOf(w.dice, []string{turnName}, []string{otherTurnName, turnName})})
}

// crowd has several goroutines of one client wait for a name, so that they share it or hand it over.
func (w *worker) crowd() {
	kinds := []history.Kind{history.Exclusive, history.Exclusive, history.Shared, history.Permit}
	usual := oneOf(w.dice, kinds...)
	name := oneOf(w.dice, queueName, w.anyName())
	if w.dice.OneIn(3) {
		w.running.Go(func() { w.holdLooselyFor(name, 100*time.Microsecond) })
		sleep(w.ctx, time.Microsecond) // so that it is the first in line
	}
	for range 4 {
		q := terms{names: []string{name}, kind: oneOf(w.dice, usual, usual, usual, oneOf(w.dice, kinds...))}
		work := oneOf(w.dice, 100*time.Microsecond, 100*time.Microsecond, 300*time.Millisecond)
		w.running.Go(func() { w.hold(w.lock(q, redlock.WaitAtMost(time.Second)), work) })
	}
}

// queue has clients wait for each other, so that a release hands the name off.
func (w *worker) queue() {
	lease := w.lock(terms{names: []string{queueName}}, redlock.WaitAtMost(w.maxTTL))
	w.hold(lease, w.dice.Between(0, oneOf(w.dice, 200*time.Millisecond, time.Second, w.maxTTL)))
}

// detach has all clients race to resume a lease, perhaps after it has expired.
func (w *worker) detach() {
	q := w.anyTerms()
	lease := w.lock(q)
	if lease == nil || !sleep(w.ctx, time.Millisecond) {
		return
	}
	handle, err := lease.Detach()
	if err != nil || !sleep(w.ctx, w.dice.Between(0, oneOf(w.dice, time.Second, 2*w.maxTTL))) {
		return
	}
	for _, other := range w.working() {
		resume := func() (*redlock.Lease, error) { return other.client.Resume(context.Background(), handle) }
		w.running.Go(func() { other.hold(other.obtain(q, &w.record.leases, resume), time.Second) })
	}
}

func (w *worker) revoke() {
	_, _ = w.client.Revoke(w.ctx, w.anyName()) // the record shows all that matters
}

// downgrade enters a write lease again as a reader, and ends either lease first. Other clients
// then want to read, and this one to write again.
func (w *worker) downgrade() {
	name := w.anyName()
	writing, reading := terms{names: []string{name}}, terms{names: []string{name}, kind: history.Shared}
	write := w.lock(writing)
	if write == nil {
		return
	}
	defer w.hold(write, time.Millisecond)
	read, err := w.client.Lock(write.Context(), name, redlock.Reentrant(), redlock.Shared())
	if err != nil {
		return
	}
	w.hold(oneOf(w.dice, read, write), time.Millisecond)
	for _, other := range w.working() {
		w.running.Go(func() { other.hold(other.lock(reading), 100*time.Millisecond) })
	}
	if !sleep(read.Context(), 50*time.Millisecond) {
		sleep(write.Context(), 50*time.Millisecond)
		return
	}
	writeAgain := func() (*redlock.Lease, error) { return w.client.Lock(read.Context(), name, redlock.Reentrant()) }
	w.hold(w.obtain(writing, &w.record.tokenless, writeAgain), time.Millisecond)
	w.hold(w.obtain(reading, &w.record.tokenless, func() (*redlock.Lease, error) { return read, nil }), time.Second)
}

func (w *worker) holdAtLeast() {
	w.hold(w.lock(w.anyTerms(), redlock.HoldAtLeast(w.dice.Between(0, 2*w.maxTTL))), w.dice.Between(0, w.maxTTL))
}

// holdLoosely takes a best-effort lock on a name that others wait for. It may have two holders,
// so it stays out of the record. The strict leases beside it must not.
func (w *worker) holdLoosely() {
	w.holdLooselyFor(oneOf(w.dice, queueName, w.anyName()), w.dice.Between(0, time.Second))
}

func (w *worker) holdLooselyFor(name string, work time.Duration) {
	if lease, err := w.client.Lock(context.Background(), name, redlock.BestEffort(), redlock.WaitAtMost(time.Second)); err == nil {
		w.hold(lease, work)
	}
}
