package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/quorate/quorate/bench/internal/locks"
	"github.com/quorate/quorate/bench/internal/servers"
	"github.com/quorate/quorate/redlock/stock"
)

// serviceRoundTrip is how far a service is from its Redis.
const serviceRoundTrip = 4 * time.Millisecond

func serviceWorkloads() (list []workload) {
	one := servers.Masters(1)
	far := one.Delayed(serviceRoundTrip)
	for _, masters := range []int{1, 5} {
		entrants := on(servers.Masters(masters).Delayed(serviceRoundTrip), locks.Quorate, locks.RedsyncTuned, locks.Redsync)
		for _, clients := range []int{1, 50} {
			list = append(list, workload{
				name:     fmt.Sprintf("overload-%dx%d", masters, clients),
				about:    fmt.Sprintf("one name, 400 callers a second in %d client(s), a deadline of 500 ms, 5 ms under the lock", clients),
				entrants: entrants, noWarmUp: true, run: overload(clients),
			})
		}
	}
	peers := on(far, locks.Quorate, locks.Redislock)
	return inGroup("services", append(list,
		workload{name: "pause-3s", about: "the first Lock after this pause", entrants: peers, noWarmUp: true, sideBySide: true, run: lockAfter(3 * time.Second)},
		workload{name: "pause-50s", about: "the first Lock after this pause", entrants: peers, once: true, sideBySide: true, run: lockAfter(50 * time.Second)},
		workload{name: "first-lock", about: "from making a client to its first lock", entrants: on(far, locks.QuorateBorrowing, locks.Redislock), run: firstLock},
		workload{name: "refused", about: "one goroutine tries a name that another client holds", entrants: on(one, locks.Quorate, locks.Redislock), run: refusedTries},
		workload{name: "holders", about: "what 1,000 clients that hold a lease each cost a master", entrants: on(one, locks.Quorate, locks.RedsyncRenewing(locks.TTL)), once: true, run: holdOneEach},
		workload{name: "take", about: "one buyer; the time of stock.Take over that of a PING", entrants: on(far, locks.Quorate), run: takeRoundTrips},
	)...)
}

// overload has callers arrive at a fixed rate, whether or not the earlier ones were served. It
// counts only after a lead-in, since even a queue that collapses serves until its wait reaches the deadline.
func overload(clientCount int) func(context.Context, *trial) error {
	const (
		interval, deadline = time.Second / 400, 500 * time.Millisecond
		work, leadIn       = 5 * time.Millisecond, time.Second
	)
	return func(ctx context.Context, t *trial) error {
		clients, err := t.connectTogether(ctx, clientCount)
		if err != nil {
			return err
		}
		start := time.Now()
		countFrom, end := start.Add(leadIn), start.Add(leadIn+t.length)
		open, closeShop := context.WithCancel(ctx)
		defer closeShop()
		var served, inside atomic.Int64
		call := func(client locks.Client) {
			wait, cancel := context.WithTimeout(open, deadline)
			defer cancel()
			held, err := client.Lock(wait, t.prefix+"hot")
			if err != nil {
				return // most callers must fail
			}
			if now := time.Now(); now.After(countFrom) && now.Before(end) {
				served.Add(1)
			}
			if inside.Add(1) > 1 {
				atomic.AddInt64(&t.overlaps, 1)
			}
			time.Sleep(work)
			inside.Add(-1)
			if held.Unlock(ctx) != nil {
				atomic.AddInt64(&t.errors, 1)
			}
		}
		var callers sync.WaitGroup
		for due := start; due.Before(end) && ctx.Err() == nil; due = due.Add(interval) {
			client := clients[rand.N(clientCount)]
			callers.Go(func() { call(client) })
			time.Sleep(time.Until(due.Add(interval)))
		}
		closeShop()
		callers.Wait()
		rate := float64(served.Load()) / t.length.Seconds()
		t.record(metric{"served/s", false}, rate)
		t.record(metric{"% of one per round trip and work", false}, 100*rate*(serviceRoundTrip+work).Seconds())
		return nil
	}
}

// timeLock returns how long a free name took to lock.
func timeLock(ctx context.Context, client locks.Client, name string) (time.Duration, error) {
	began := time.Now()
	held, err := client.Lock(ctx, name)
	took := time.Since(began)
	if err != nil {
		return 0, err
	}
	return took, held.Unlock(ctx)
}

// lockAfter has its clients pause side by side. They begin at random times, so that few locks meet.
func lockAfter(pause time.Duration) func(context.Context, *trial) error {
	const clientCount, spread = 30, time.Second
	return func(ctx context.Context, t *trial) error {
		clients, err := t.connectTogether(ctx, clientCount)
		if err != nil {
			return err
		}
		times := make([]time.Duration, clientCount)
		var pausing errgroup.Group
		for i, client := range clients {
			pausing.Go(func() (err error) {
				for _, rest := range []time.Duration{rand.N(spread), pause} {
					select {
					case <-time.After(rest):
					case <-ctx.Done():
					}
					if times[i], err = timeLock(ctx, client, t.prefix+strconv.Itoa(i)); err != nil {
						return err
					}
				}
				return nil
			})
		}
		err = pausing.Wait()
		t.record(metric{"median Lock ms", true}, millis(median(times)))
		return err
	}
}

func firstLock(ctx context.Context, t *trial) error {
	var times []time.Duration
	for end := time.Now().Add(t.length); time.Now().Before(end); {
		began := time.Now()
		client, err := t.Connect(ctx, t.servers.Addrs)
		if err != nil {
			return err
		}
		making := time.Since(began)
		locking, err := timeLock(ctx, client, t.prefix+strconv.Itoa(len(times)))
		if err := errors.Join(err, client.Close()); err != nil {
			return err
		}
		times = append(times, making+locking)
	}
	t.record(metric{"median ms", true}, millis(median(times)))
	return nil
}

func refusedTries(ctx context.Context, t *trial) error {
	clients, err := t.connect(ctx, 2)
	if err != nil {
		return err
	}
	name, rival := t.prefix+"taken", clients[1].(locks.Trier)
	held, err := clients[0].Lock(ctx, name)
	if err != nil {
		return err
	}
	t.recordRate(ctx, metric{"refusals/s", false}, 1, func(_, _ int) error {
		won, err := rival.Try(ctx, name)
		if won {
			t.overlaps++
		}
		return err
	})
	return held.Unlock(ctx)
}

// holdOneEach watches for one TTL, so that every lease is renewed equally often. A lost lease is an error.
func holdOneEach(ctx context.Context, t *trial) error {
	const clientCount, settle, watch = 1000, 3 * time.Second, locks.TTL
	clients, err := t.connectTogether(ctx, clientCount)
	if err != nil {
		return err
	}
	leases := make([]locks.Held, clientCount)
	var locking errgroup.Group
	for i, client := range clients {
		locking.Go(func() (err error) {
			// The clients of a service start at different times, so their renewals do not come in one burst.
			time.Sleep(rand.N(settle))
			leases[i], err = client.Lock(ctx, t.prefix+strconv.Itoa(i))
			return err
		})
	}
	if err := locking.Wait(); err != nil {
		return err
	}
	before, err := t.usage(ctx)
	if err != nil {
		return err
	}
	time.Sleep(watch)
	spent, err := t.spent(ctx, before)
	t.record(metric{"% of a master's core", true}, 100*spent.cpuSeconds/watch.Seconds())
	t.record(metric{"commands/s", true}, spent.commands/watch.Seconds())
	return errors.Join(err, each(clientCount, func(i int) error {
		if errors.Join(leases[i].(locks.Watched).Err(), leases[i].Unlock(ctx)) != nil {
			atomic.AddInt64(&t.errors, 1)
		}
		return nil
	}))
}

// takeRoundTrips keeps the stock on the master, behind the same delay.
func takeRoundTrips(ctx context.Context, t *trial) error {
	client, err := t.dial(ctx)
	if err != nil {
		return err
	}
	store := redis.NewClient(&redis.Options{Addr: t.servers.Addrs[0]})
	defer store.Close()
	item, err := stock.New(client, store, t.prefix+"item", 10)
	if err != nil {
		return err
	}
	if err := item.Restock(ctx, "all", stock.MaxQuantity); err != nil {
		return err
	}
	take := func(work func(context.Context) error) error {
		_, err := item.Take(ctx, strconv.FormatInt(rand.Int64(), 36), 1, work)
		return err
	}
	steps := []func() error{
		func() error { return store.Ping(ctx).Err() },
		func() error { return take(nil) },
		func() error { return take(func(context.Context) error { return nil }) },
	}
	times := make([][]time.Duration, len(steps))
	for end := time.Now().Add(t.length); time.Now().Before(end); {
		for i, step := range steps {
			began := time.Now()
			if err := step(); err != nil {
				return err
			}
			times[i] = append(times[i], time.Since(began))
		}
	}
	ping := millis(median(times[0]))
	t.record(metric{"round trips with no work", true}, millis(median(times[1]))/ping)
	t.record(metric{"round trips with a work", true}, millis(median(times[2]))/ping)
	return nil
}
