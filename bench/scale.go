package main

import (
	"context"
	"fmt"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/quorate/quorate/bench/internal/locks"
	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/redlock"
)

func scaleWorkloads() (list []workload) {
	add := func(name, about string, run func(context.Context, *trial) error) {
		list = append(list, workload{name: name, about: about, entrants: on(five, locks.Quorate), once: true, run: run})
	}
	for _, n := range []int{1000, 100_000} {
		add(fmt.Sprint("leases-", n), "one client holds this many leases for 15 s, at the default TTL", holdMany(n, locks.TTL))
	}
	add("leases-2s", "one client holds 10,000 leases for 15 s, with a TTL of 2 s", holdMany(10_000, 2*time.Second))
	for _, n := range []int{500, 5000} {
		add(fmt.Sprint("waiters-", n), "this many goroutines of 10 clients wait behind one long hold", waitMany(n))
	}
	for _, n := range []int{10, 1000} {
		add(fmt.Sprint("members-", n), "one goroutine cycles a permit of 1,024, and a read lock, beside this many holders", cycleBeside(n))
	}
	add("million", "a million distinct names, from 64 goroutines", millionNames)
	add("dead-waiters", "a release while 20 waiters ahead of a live one have died", deadWaiters)
	return inGroup("scale", list...)
}

// dial returns a Quorate client that is closed after the trial.
func (t *trial) dial(ctx context.Context) (*redlock.Client, error) {
	clients, err := t.connect(ctx, 1)
	if err != nil {
		return nil, err
	}
	return locks.Unwrap(clients[0]), nil
}

// each calls do for 0 to n-1 from 64 goroutines.
func each(n int, do func(i int) error) error {
	var next atomic.Int64
	var group errgroup.Group
	for range 64 {
		group.Go(func() error {
			for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
				if err := do(i); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

func liveMemory() float64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc + stats.StackInuse)
}

func infoNumber(ctx context.Context, node testbed.Node, section, field string) (float64, error) {
	text, err := testbed.Info(ctx, node, section, field)
	if err != nil {
		return 0, err
	}
	return strconv.ParseFloat(text, 64)
}

func holdMany(n int, ttl time.Duration) func(context.Context, *trial) error {
	return func(ctx context.Context, t *trial) error {
		client, err := t.dial(ctx)
		if err != nil {
			return err
		}
		leases, before := make([]*redlock.Lease, n), liveMemory()
		if err := each(n, func(i int) (err error) {
			if leases[i], err = client.Lock(ctx, t.prefix+strconv.Itoa(i), redlock.TTL(ttl)); err == nil {
				leases[i].Context()
			}
			return err
		}); err != nil {
			return err
		}
		time.Sleep(locks.TTL * 3 / 2)
		t.record(metric{"client bytes per lease", true}, (liveMemory()-before)/float64(n))
		lost := 0
		for _, lease := range leases {
			if lease.Err() != nil {
				lost++
			}
		}
		t.record(metric{"lost", true}, float64(lost))
		return nil
	}
}

func waitMany(n int) func(context.Context, *trial) error {
	const clientCount, watch = 10, 3 * time.Second
	return func(ctx context.Context, t *trial) error {
		clients, err := t.connect(ctx, clientCount+1)
		if err != nil {
			return err
		}
		name := t.prefix + "long"
		held, err := clients[clientCount].Lock(ctx, name)
		if err != nil {
			return err
		}
		var waiters errgroup.Group
		var inside atomic.Int64
		for i := range n {
			waiters.Go(func() error {
				held, err := clients[i%clientCount].Lock(ctx, name)
				if err != nil {
					return err
				}
				if inside.Add(1) > 1 {
					atomic.AddInt64(&t.overlaps, 1)
				}
				inside.Add(-1)
				return held.Unlock(ctx)
			})
		}
		var commands [2]float64
		for i, pause := range []time.Duration{time.Second, watch} {
			time.Sleep(pause)
			if commands[i], err = infoNumber(ctx, t.servers.Nodes[0], "stats", "total_commands_processed"); err != nil {
				return err
			}
		}
		t.record(metric{"commands/s per client and master", true}, (commands[1]-commands[0])/watch.Seconds()/clientCount)
		released := time.Now()
		if err := held.Unlock(ctx); err != nil {
			return err
		}
		err = waiters.Wait()
		t.record(metric{"ms until all were served", true}, millis(time.Since(released)))
		return err
	}
}

func cycleBeside(holders int) func(context.Context, *trial) error {
	return func(ctx context.Context, t *trial) error {
		client, err := t.dial(ctx)
		if err != nil {
			return err
		}
		for i, option := range []redlock.LockOption{redlock.Permits(1024), redlock.Shared()} {
			kind := []string{"permit", "read"}[i]
			if err := each(holders, func(int) error {
				_, err := client.Lock(ctx, t.prefix+kind, option)
				return err
			}); err != nil {
				return err
			}
			cycles, start := 0, time.Now()
			for ; time.Since(start) < t.length; cycles++ {
				if err := client.Do(ctx, t.prefix+kind, func(context.Context) error { return nil }, option); err != nil {
					return err
				}
			}
			t.record(metric{kind + " cycles/s", false}, float64(cycles)/time.Since(start).Seconds())
		}
		return nil
	}
}

func millionNames(ctx context.Context, t *trial) error {
	const n = 1_000_000
	client, err := t.dial(ctx)
	if err != nil {
		return err
	}
	before, err := infoNumber(ctx, t.servers.Nodes[0], "memory", "used_memory")
	if err != nil {
		return err
	}
	start := time.Now()
	if err := each(n, func(i int) error {
		return client.Do(ctx, t.prefix+strconv.Itoa(i), func(context.Context) error { return nil })
	}); err != nil {
		return err
	}
	t.record(cyclesPerSecond, n/time.Since(start).Seconds())
	time.Sleep(time.Second)
	after, err := infoNumber(ctx, t.servers.Nodes[0], "memory", "used_memory")
	t.record(metric{"KiB more on a master", true}, (after-before)/1024)
	return err
}

func deadWaiters(ctx context.Context, t *trial) error {
	const dead = 20
	live, err := t.dial(ctx)
	if err != nil {
		return err
	}
	name := t.prefix + "contested"
	holder, err := t.dial(ctx)
	if err != nil {
		return err
	}
	held, err := holder.Lock(ctx, name)
	if err != nil {
		return err
	}
	var links []*testbed.Proxy
	for _, addr := range t.servers.Addrs {
		link, err := testbed.NewProxy(addr)
		if err != nil {
			return err
		}
		defer link.Close()
		links = append(links, link)
	}
	var waiting sync.WaitGroup
	defer waiting.Wait()
	for range dead {
		doomed, err := locks.Dial(ctx, testbed.Addrs(links))
		if err != nil {
			return err
		}
		defer doomed.Close()
		waiting.Go(func() { _, _ = doomed.Lock(ctx, name) }) // ends with Close
	}
	if err := testbed.Await(ctx, func() error {
		if info, err := live.Inspect(ctx, name); err != nil || info.Waiters < dead {
			return fmt.Errorf("%d of %d are waiting (%w)", info.Waiters, dead, err)
		}
		return nil
	}); err != nil {
		return err
	}
	for _, link := range links {
		link.Cut()
	}
	released := time.Now()
	if err := held.Unlock(ctx); err != nil {
		return err
	}
	_, err = live.Lock(ctx, name)
	t.record(metric{"ms until the live one has it", true}, millis(time.Since(released)))
	return err
}
