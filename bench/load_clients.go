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

func clientLoadWorkloads() (list []workload) {
	add := func(name, about string, spec servers.Spec, run func(context.Context, *trial) error) {
		list = append(list, workload{name: name, about: about, entrants: on(spec, locks.Quorate), once: true, run: run})
	}
	far := servers.Masters(3).Delayed(10 * time.Millisecond)
	add("stream-readers", "300 readers a second in one client, a second after a write of 100 ms", far, streamAfterWrite(redlock.Shared()))
	add("stream-permits", "the same with permits of 32", far, streamAfterWrite(redlock.Permits(32)))
	add("idle-clients", "what 1,000 clients that hold nothing cost a master", servers.Masters(1), idleClients)
	for _, n := range []int{1, 20} {
		add(fmt.Sprint("ready-", n), "this many clients call Ready on a new Cluster", servers.Cluster(3), readyTogether(n))
	}
	return inGroup("load", list...)
}

func streamAfterWrite(kind redlock.LockOption) func(context.Context, *trial) error {
	const perSecond, write, patience = 300, 100 * time.Millisecond, 500 * time.Millisecond
	return func(ctx context.Context, t *trial) error {
		clients, err := t.connect(ctx, 2)
		if err != nil {
			return err
		}
		client, name := locks.Unwrap(clients[0]), t.prefix+"stream"
		var calls sync.WaitGroup
		stream := func(n int) (won *atomic.Int64) {
			won = new(atomic.Int64)
			start := time.Now()
			for i := range n {
				time.Sleep(time.Until(start.Add(time.Duration(i) * time.Second / perSecond)))
				calls.Go(func() {
					err := client.Do(ctx, name, func(context.Context) error { return nil }, kind, redlock.WaitAtMost(patience))
					if err == nil {
						won.Add(1)
					}
				})
			}
			return won
		}
		held, err := clients[1].Lock(ctx, name)
		if err != nil {
			return err
		}
		stream(int(perSecond * write / time.Second))
		calls.Go(func() { err = held.Unlock(ctx) })
		stream(perSecond)
		won := stream(2 * perSecond)
		calls.Wait()
		t.record(metric{"% of calls that succeed", false}, 100*float64(won.Load())/(2*perSecond))
		return err
	}
}

// spent returns what all servers together have done since an earlier usage.
func (t *trial) spent(ctx context.Context, before []usage) (sum usage, err error) {
	after, err := t.usage(ctx)
	for i := range after {
		sum.commands += after[i].commands - before[i].commands
		sum.cpuSeconds += after[i].cpuSeconds - before[i].cpuSeconds
	}
	return sum, err
}

func idleClients(ctx context.Context, t *trial) error {
	const clientCount, settle, watch = 1000, 5 * time.Second, 20 * time.Second
	clients, err := t.connect(ctx, clientCount)
	if err != nil {
		return err
	}
	// Every token mark is then in use, and a sweep finds full pages.
	if err := each(20_000, func(i int) error {
		return locks.Unwrap(clients[0]).Do(ctx, t.prefix+strconv.Itoa(i), func(context.Context) error { return nil })
	}); err != nil {
		return err
	}
	time.Sleep(settle)
	before, err := t.usage(ctx)
	if err != nil {
		return err
	}
	time.Sleep(watch)
	spent, err := t.spent(ctx, before)
	t.record(metric{"% of a master's core", true}, 100*spent.cpuSeconds/watch.Seconds())
	t.record(metric{"commands/s", true}, spent.commands/watch.Seconds())
	return err
}

func readyTogether(n int) func(context.Context, *trial) error {
	return func(ctx context.Context, t *trial) error {
		for _, node := range t.servers.Nodes {
			if err := node.Admin().FlushAll(ctx).Err(); err != nil {
				return err
			}
		}
		before, err := t.usage(ctx)
		if err != nil {
			return err
		}
		var clients errgroup.Group
		start := time.Now()
		for range n {
			client, err := locks.Dial(ctx, t.servers.Addrs)
			if err != nil {
				return err
			}
			defer client.Close()
			clients.Go(func() error { return client.Ready(ctx) })
		}
		if err := clients.Wait(); err != nil {
			return err
		}
		t.record(metric{"s until all are ready", true}, time.Since(start).Seconds())
		spent, err := t.spent(ctx, before)
		t.record(metric{"s of the nodes' CPU", true}, spent.cpuSeconds)
		t.record(metric{"commands", true}, spent.commands)
		return err
	}
}
