package main

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/bench/internal/locks"
	"github.com/quorate/quorate/bench/internal/servers"
	"github.com/quorate/quorate/redlock/fence"
	"github.com/quorate/quorate/redlock/stock"
)

const (
	stockBuyers = 64
	stockWork   = 2 * time.Millisecond

	tenSegments, oneSegment = "stock, 10 segments", "stock, 1 segment"
	fencedWrite, plainWrite = "fence.Set", "plain SET"
)

func stockWorkloads() []workload {
	named := func(name string) locks.Library { return locks.Library{Name: name, Connect: locks.Quorate.Connect} }
	sellers := on(five, named(tenSegments), named(oneSegment))
	writers := on(servers.Masters(1), named(fencedWrite), named(plainWrite))
	return inGroup("recipes",
		workload{name: "stock", about: "64 buyers on one client, 2 ms under the lock", entrants: sellers, run: sellStock(1)},
		workload{name: "stock-4", about: "64 buyers on 4 clients, 2 ms under the lock", entrants: sellers, run: sellStock(4)},
		workload{name: "fence", about: "one goroutine writes one key", entrants: writers, run: writeFenced})
}

// sellStock keeps the stock on the first master. An item that the count does not
// account for is reported as an overlap.
func sellStock(processes int) func(context.Context, *trial) error {
	return func(ctx context.Context, t *trial) error {
		clients, err := t.connect(ctx, processes)
		if err != nil {
			return err
		}
		segments := map[string]int{tenSegments: 10, oneSegment: 1}[t.Name]
		sellers := make([]*stock.Stock, processes)
		for i, client := range clients {
			store := redis.NewClient(&redis.Options{Addr: t.servers.Addrs[0]})
			defer store.Close()
			if sellers[i], err = stock.New(locks.Unwrap(client), store, t.prefix+"item", segments); err != nil {
				return err
			}
		}
		if err := sellers[0].Restock(ctx, "all", stock.MaxQuantity); err != nil {
			return err
		}
		work := func(context.Context) error { time.Sleep(stockWork); return nil }
		sold := t.recordRate(ctx, metric{"orders/s", false}, stockBuyers, func(buyer, n int) error {
			_, err := sellers[buyer%processes].Take(ctx, fmt.Sprint(buyer, ":", n), 1, work)
			return err
		})
		left, err := sellers[0].Count(ctx)
		if err == nil && t.errors == 0 && sold+left != stock.MaxQuantity {
			t.overlaps++
		}
		return err
	}
}

func writeFenced(ctx context.Context, t *trial) error {
	store := redis.NewClient(&redis.Options{Addr: t.servers.Addrs[0]})
	defer store.Close()
	key, token := t.prefix+"value", time.Now().UnixMicro()
	t.recordRate(ctx, metric{"writes/s", false}, 1, func(_, n int) error {
		if t.Name == plainWrite {
			return store.Set(ctx, key, strconv.Itoa(n), 0).Err()
		}
		return fence.Set(ctx, store, key, token+int64(n), strconv.Itoa(n))
	})
	return nil
}

// recordRate has goroutines repeat op until the round is over, and returns how often it succeeded.
func (t *trial) recordRate(ctx context.Context, rate metric, goroutines int, op func(goroutine, n int) error) int64 {
	var done atomic.Int64
	var running sync.WaitGroup
	start := time.Now()
	for goroutine := range goroutines {
		running.Go(func() {
			for n := 0; time.Since(start) < t.length && ctx.Err() == nil; n++ {
				if op(goroutine, n) == nil {
					done.Add(1)
				} else {
					atomic.AddInt64(&t.errors, 1)
				}
			}
		})
	}
	running.Wait()
	t.record(rate, float64(done.Load())/time.Since(start).Seconds())
	return done.Load()
}
