package main

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/quorate/quorate/bench/internal/locks"
	"github.com/quorate/quorate/bench/internal/servers"
	"github.com/quorate/quorate/redlock"
)

func queueLoadWorkloads() (list []workload) {
	add := func(name, about string, spec servers.Spec, run func(context.Context, *trial) error) {
		list = append(list, workload{name: name, about: about, entrants: on(spec, locks.Quorate), once: true, run: run})
	}
	add("leases-far", "one client holds 10,000 leases for 15 s, and takes new locks", servers.Masters(3).Delayed(100*time.Millisecond), lockBesideRenewals)
	for _, n := range []int{20, 500} {
		add(fmt.Sprint("queue-", n), "this many clients take turns on one name for 10 s", five, takeTurns(n))
	}
	return inGroup("load", list...)
}

func lockBesideRenewals(ctx context.Context, t *trial) error {
	const leaseCount, atOnce = 10_000, 500
	client, err := t.dial(ctx)
	if err != nil {
		return err
	}
	leases := make([]*redlock.Lease, leaseCount)
	var locking errgroup.Group
	locking.SetLimit(atOnce)
	for i := range leases {
		locking.Go(func() (err error) {
			leases[i], err = client.Lock(ctx, t.prefix+strconv.Itoa(i))
			return err
		})
	}
	if err := locking.Wait(); err != nil {
		return err
	}
	var tries, won, lost float64
	for end := time.Now().Add(locks.TTL * 3 / 2); time.Now().Before(end); tries++ {
		_, err := client.TryLock(ctx, fmt.Sprint(t.prefix, "new:", tries))
		if err == nil {
			won++
		}
	}
	for _, lease := range leases {
		if lease.Err() != nil {
			lost++
		}
	}
	t.record(metric{"lost", true}, lost)
	t.record(metric{"% of new locks won", false}, 100*won/tries)
	return nil
}

// takeTurns counts cycles while all n clients are in the queue.
func takeTurns(n int) func(context.Context, *trial) error {
	const settle, watch = 3 * time.Second, 10 * time.Second
	return func(ctx context.Context, t *trial) error {
		clients, err := t.connect(ctx, n)
		if err != nil {
			return err
		}
		ctx, stop := context.WithCancel(ctx)
		var running sync.WaitGroup
		defer running.Wait()
		defer stop()
		var cycles, inside atomic.Int64
		work := func(context.Context) error {
			if inside.Add(1) > 1 {
				atomic.AddInt64(&t.overlaps, 1)
			}
			inside.Add(-1)
			cycles.Add(1)
			return nil
		}
		for _, client := range clients {
			running.Go(func() {
				for ctx.Err() == nil {
					err := locks.Unwrap(client).Do(ctx, t.prefix+"hot", work)
					if err != nil && ctx.Err() == nil {
						atomic.AddInt64(&t.errors, 1)
					}
				}
			})
		}
		time.Sleep(settle)
		before := cycles.Load()
		time.Sleep(watch)
		t.record(cyclesPerSecond, float64(cycles.Load()-before)/watch.Seconds())
		return nil
	}
}
