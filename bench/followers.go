package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quorate/quorate/bench/internal/locks"
	"github.com/quorate/quorate/bench/internal/servers"
	"github.com/quorate/quorate/redlock/elect"
)

func followerWorkloads() (list []workload) {
	for _, replicas := range []int{70, 700} {
		list = append(list, workload{
			name: fmt.Sprint("followers-", replicas), about: "this many clients stand in one election, and watch it",
			entrants: on(servers.Masters(1), locks.Quorate), once: true, run: follow(replicas),
		})
	}
	return inGroup("load", list...)
}

func follow(replicas int) func(context.Context, *trial) error {
	const spread, settle, watch = 3 * time.Second, 6 * time.Second, locks.TTL
	return func(ctx context.Context, t *trial) error {
		clients, err := t.connectTogether(ctx, replicas)
		if err != nil {
			return err
		}
		var running sync.WaitGroup
		defer running.Wait()
		election, end := context.WithCancel(ctx)
		defer end()
		for _, client := range clients {
			candidate := elect.New(locks.Unwrap(client), t.prefix+"leader")
			running.Go(func() {
				time.Sleep(rand.N(spread))
				running.Go(func() { _ = candidate.Run(election, nil) }) // until the election ends
				for _, err := range candidate.Watch(election) {
					if err != nil && !errors.Is(err, elect.ErrNoLeader) {
						atomic.AddInt64(&t.errors, 1)
					}
				}
			})
		}
		time.Sleep(settle)
		before, err := t.usage(ctx)
		if err != nil {
			return err
		}
		time.Sleep(watch)
		spent, err := t.spent(ctx, before)
		t.record(metric{"% of a master's core", true}, 100*spent.cpuSeconds/watch.Seconds())
		return err
	}
}
