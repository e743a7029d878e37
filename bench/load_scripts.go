package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/bench/internal/locks"
	"github.com/quorate/quorate/bench/internal/servers"
	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/redlock"
	"github.com/quorate/quorate/redlock/stock"
)

// scriptLoadWorkloads are those that could make one script long, or each of them dear.
func scriptLoadWorkloads() (list []workload) {
	add := func(name, about string, run func(context.Context, *trial) error) {
		list = append(list, workload{name: name, about: about, entrants: on(servers.Masters(1), locks.Quorate), once: true, run: run})
	}
	add("give-up", "2,000 goroutines wait for a common name and one of their own, and give up at once", giveUpTogether)
	add("readers-alike", "1,000 readers of one name, with a TTL of 10 s", holdReaders(locks.TTL))
	add("readers-mixed", "1,000 readers of one name, half with a TTL of 5 s and half with 10 s", holdReaders(locks.TTL/2))
	add("readers-crash", "20,000 readers of one name are inspected, and crash", crashReaders)
	add("wide-sets", "64 goroutines on overlapping sets of 256 names", cycleWideSets)
	add("wide-stock", "64 buyers of orders that need most of 256 segments", sellLargeOrders)
	return inGroup("load", list...)
}

// watchScripts records the longest script of the first master during do, and its CPU time.
// A busy machine stretches the first, and hardly the second.
func (t *trial) watchScripts(ctx context.Context, phase string, do func() error) error {
	const slowLogLength = 10_000
	node := t.servers.Nodes[0]
	err := errors.Join(
		node.Admin().ConfigSet(ctx, "slowlog-log-slower-than", "1000").Err(),
		node.Admin().ConfigSet(ctx, "slowlog-max-len", strconv.Itoa(slowLogLength)).Err(),
		node.Admin().SlowLogReset(ctx).Err())
	if err != nil {
		return err
	}
	before, err := cpuMillis(ctx, node)
	if err != nil {
		return err
	}
	if err := do(); err != nil {
		return err
	}
	after, err := cpuMillis(ctx, node)
	if err != nil {
		return err
	}
	entries, err := node.Admin().SlowLogGet(ctx, slowLogLength).Result()
	var longest time.Duration
	for _, entry := range entries {
		longest = max(longest, entry.Duration)
	}
	t.record(metric{phase + ": longest script, ms", true}, millis(longest))
	t.record(metric{phase + ": master's CPU, ms", true}, after-before)
	return err
}

func cpuMillis(ctx context.Context, node testbed.Node) (float64, error) {
	user, userErr := infoNumber(ctx, node, "cpu", "used_cpu_user")
	system, systemErr := infoNumber(ctx, node, "cpu", "used_cpu_sys")
	return 1000 * (user + system), errors.Join(userErr, systemErr)
}

func giveUpTogether(ctx context.Context, t *trial) error {
	client, err := t.dial(ctx)
	if err != nil {
		return err
	}
	bank := t.prefix + "bank"
	if _, err := client.Lock(ctx, bank); err != nil {
		return err
	}
	patience, giveUp := context.WithCancel(ctx)
	defer giveUp()
	var waiters sync.WaitGroup
	err = t.watchScripts(ctx, "waiting", func() error {
		for i := range 2000 {
			account := redlock.Together(fmt.Sprint(t.prefix, "account:", i))
			waiters.Go(func() { _, _ = client.Lock(patience, bank, account) }) // ends by giving up
		}
		time.Sleep(3 * time.Second)
		return nil
	})
	return errors.Join(err, t.watchScripts(ctx, "giving up", func() error {
		giveUp()
		waiters.Wait()
		time.Sleep(time.Second)
		return nil
	}))
}

// holdReaders gives every second reader a TTL, and the others the default.
func holdReaders(ttl time.Duration) func(context.Context, *trial) error {
	return func(ctx context.Context, t *trial) error {
		client, err := t.dial(ctx)
		if err != nil {
			return err
		}
		ttls := [2]time.Duration{locks.TTL, ttl}
		if err := each(1000, func(i int) error {
			_, err := client.Lock(ctx, t.prefix+"read", redlock.Shared(), redlock.TTL(ttls[i%2]))
			return err
		}); err != nil {
			return err
		}
		return t.watchScripts(ctx, "7 s", func() error {
			time.Sleep(7 * time.Second)
			return nil
		})
	}
}

func crashReaders(ctx context.Context, t *trial) error {
	live, err := t.dial(ctx)
	if err != nil {
		return err
	}
	link, err := testbed.NewProxy(t.servers.Addrs[0])
	if err != nil {
		return err
	}
	defer link.Close()
	doomed, err := locks.Dial(ctx, []string{link.Addr()})
	if err != nil {
		return err
	}
	defer doomed.Close()
	name := t.prefix + "read"
	if err := each(20_000, func(int) error {
		_, err := doomed.Lock(ctx, name, redlock.Shared())
		return err
	}); err != nil {
		return err
	}
	link.Cut()
	if err := t.watchScripts(ctx, "Inspect", func() error {
		info, err := live.Inspect(ctx, name)
		t.record(metric{"readers seen", false}, float64(len(info.Holders)))
		return err
	}); err != nil {
		return err
	}
	return t.watchScripts(ctx, "expiry", func() error {
		time.Sleep(locks.TTL)
		return live.Do(ctx, name, func(context.Context) error { return nil })
	})
}

// widePatience is how long a call on many names may take before it counts as an error.
const widePatience = 8 * time.Second

func cycleWideSets(ctx context.Context, t *trial) error {
	clients, err := t.connect(ctx, 4)
	if err != nil {
		return err
	}
	names := make([]string, 2*redlock.MaxTogether)
	for i := range names {
		names[i] = t.prefix + strconv.Itoa(i)
	}
	return t.watchScripts(ctx, "cycling", func() error {
		t.recordRate(ctx, cyclesPerSecond, 64, func(goroutine, _ int) error {
			set, client := names[4*goroutine:][:redlock.MaxTogether], locks.Unwrap(clients[goroutine%len(clients)])
			return client.Do(ctx, set[0], func(context.Context) error { return nil },
				redlock.Together(set[1:]...), redlock.WaitAtMost(widePatience))
		})
		return nil
	})
}

func sellLargeOrders(ctx context.Context, t *trial) error {
	client, err := t.dial(ctx)
	if err != nil {
		return err
	}
	store := redis.NewClient(&redis.Options{Addr: t.servers.Addrs[0]})
	defer store.Close()
	seller, err := stock.New(client, store, t.prefix+"item", stock.MaxSegments)
	if err != nil {
		return err
	}
	const inStock, ordered = 1000 * stock.MaxSegments, 600 * stock.MaxSegments
	if err := seller.Restock(ctx, "all", inStock); err != nil {
		return err
	}
	// An order whose work fails has locked its segments, and leaves them full for the next.
	declined := errors.New("declined")
	return t.watchScripts(ctx, "selling", func() error {
		t.recordRate(ctx, metric{"orders/s", false}, stockBuyers, func(buyer, n int) error {
			patience, cancel := context.WithTimeout(ctx, widePatience)
			defer cancel()
			_, err := seller.Take(patience, fmt.Sprint(buyer, ":", n), ordered, func(context.Context) error { return declined })
			if errors.Is(err, declined) {
				return nil
			}
			return err
		})
		return nil
	})
}
