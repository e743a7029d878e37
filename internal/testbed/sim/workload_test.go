package sim_test

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/quorate/quorate/internal/testbed/history"
	"github.com/quorate/quorate/internal/testbed/sim"
	"github.com/quorate/quorate/redlock"
)

// The names that the crews contend for.
const (
	first, second = "first", "second"
	semaphore     = "semaphore"
	cronJob       = "job" // for HoldAtLeast; never revoked, which would cut that short
)

// crew is a client whose workers take locks all through a run.
type crew struct {
	client  *sim.Client
	stop    context.CancelFunc
	workers sync.WaitGroup
}

func (r *run) startCrew() *crew {
	roundTimeout := r.dice.Between(100*time.Millisecond, 2*r.maxTTL)
	c := &crew{client: r.readyClient("crew", redlock.WithRoundTimeout(roundTimeout))}
	ctx, stop := context.WithCancel(r.t.Context())
	c.stop = stop
	for i := range 2 {
		w := worker{run: r, client: c.client, maxTTL: r.maxTTL, dice: r.world.Dice(fmt.Sprint(c.client, "/", i))}
		c.workers.Go(func() { w.work(ctx) })
	}
	return c
}

func (r *run) stopCrews() {
	for _, crew := range r.crews {
		crew.stop()
	}
	for _, crew := range r.crews {
		crew.workers.Wait()
	}
}

type worker struct {
	run    *run
	client *sim.Client
	maxTTL time.Duration // its client's
	dice   sim.Dice
}

func (w worker) work(ctx context.Context) {
	tasks := []func(context.Context){w.hold, w.hold, w.hold, w.hold, w.handOver, w.runJob, w.detach, w.revoke, w.holdLoosely}
	for sleep(ctx, w.dice.Between(0, time.Second)) {
		pick(w.dice, tasks)(ctx)
	}
}

func (w worker) request() request {
	q := request{
		names:  []string{pick(w.dice, []string{first, first, second})},
		ttl:    pick(w.dice, []time.Duration{w.maxTTL, w.dice.Between(w.maxTTL/4, w.maxTTL)}),
		wait:   pick(w.dice, []time.Duration{0, w.dice.Between(0, w.maxTTL)}),
		manual: w.dice.OneIn(4),
	}
	switch w.dice.IntN(8) {
	case 0, 1:
		q.kind = history.Shared
	case 2, 3:
		q.kind, q.names, q.smaller = history.Permit, []string{semaphore}, w.dice.OneIn(4)
	case 4:
		q.names = []string{semaphore}
	}
	if q.kind != history.Permit && w.dice.OneIn(4) {
		q.names = []string{second, first}
	}
	return q
}

func (w worker) hold(ctx context.Context) {
	q := w.request()
	work := workTime(w.dice, 2*q.ttl)
	if lease := w.run.lock(ctx, w.client, q); lease != nil {
		w.run.keep(w.client, lease, q, work)
	}
}

// handOver has several goroutines ask on equal terms, and unlock at once.
func (w worker) handOver(ctx context.Context) {
	q := w.request()
	q.kind, q.wait = history.Exclusive, q.ttl
	var goroutines sync.WaitGroup
	for range 3 {
		work := w.dice.Between(time.Microsecond, 1500*time.Microsecond)
		goroutines.Go(func() {
			if lease := w.run.lock(ctx, w.client, q); lease != nil {
				w.run.keep(w.client, lease, q, work)
			}
		})
		time.Sleep(time.Microsecond)
	}
	goroutines.Wait()
}

func (w worker) runJob(ctx context.Context) {
	q := request{names: []string{cronJob}, ttl: w.dice.Between(shortMaxTTL/4, shortMaxTTL), atLeast: w.dice.Between(0, shortMaxTTL)}
	if lease := w.run.lock(ctx, w.client, q); lease != nil {
		w.run.keep(w.client, lease, q, time.Millisecond)
	}
}

// detach has two clients race to resume a lease, perhaps after it has expired.
func (w worker) detach(ctx context.Context) {
	q := w.request()
	pause, work, other := workTime(w.dice, q.ttl*5/4), workTime(w.dice, q.ttl), w.dice.Uint32()
	lease := w.run.lock(ctx, w.client, q)
	if lease == nil {
		return
	}
	time.Sleep(time.Millisecond)
	handle, err := lease.Detach()
	if err != nil {
		w.run.checkError(w.client, "Detach", err)
		w.run.unlock(w.client, lease)
		return
	}
	time.Sleep(pause)

	q.manual = false
	clients := w.run.world.Clients()
	var resumers sync.WaitGroup
	for _, client := range []*sim.Client{w.client, clients[other%uint32(len(clients))]} {
		resumers.Go(func() {
			w.run.world.Logf("%v resumes %q", client, q.names)
			resume := func() (*redlock.Lease, error) { return client.Resume(ctx, handle) }
			if lease := w.run.record(client, q, resume); lease != nil {
				w.run.keep(client, lease, q, work)
			}
		})
		time.Sleep(time.Microsecond)
	}
	resumers.Wait()
}

func (w worker) revoke(ctx context.Context) {
	name := pick(w.dice, []string{first, second, semaphore})
	w.run.world.Logf("%v revokes %q", w.client, name)
	_, err := w.client.Revoke(ctx, name)
	w.run.checkError(w.client, "Revoke", err)
}

// holdLoosely takes a best-effort lock. It may have two holders, so it stays out of the
// history; the strict ones beside it must not.
func (w worker) holdLoosely(ctx context.Context) {
	work := workTime(w.dice, w.maxTTL)
	lease, err := w.client.Lock(ctx, "loose", redlock.BestEffort(), redlock.TTL(2*w.maxTTL), redlock.WaitAtMost(w.maxTTL))
	w.run.checkError(w.client, "a best-effort call", err)
	if err == nil {
		w.run.keep(w.client, lease, request{}, work)
	}
}

// keep holds a lease for the time of the work or until it is lost, and unlocks it.
func (r *run) keep(client *sim.Client, lease *redlock.Lease, q request, work time.Duration) {
	ctx, cancel := context.WithTimeout(lease.Context(), work)
	defer cancel()
	for q.manual && sleep(ctx, q.ttl*3/4) {
		r.checkError(client, "Extend", lease.Extend(ctx))
	}
	<-ctx.Done()
	r.unlock(client, lease)
}

// workTime is as often short enough for a hand-over as it is long.
func workTime(dice sim.Dice, longest time.Duration) time.Duration {
	return dice.Between(time.Microsecond, pick(dice, []time.Duration{time.Millisecond, longest / 10, longest}))
}

func pick[T any](dice sim.Dice, choices []T) T { return choices[dice.IntN(len(choices))] }

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
