package redlock_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

func Example() {
	addrs, stop := exampleMasters() // such as "10.0.0.1:6379", "10.0.0.2:6379", "10.0.0.3:6379"
	defer stop()

	ctx := context.Background()
	client, err := redlock.Dial(ctx, addrs)
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	err = client.Do(ctx, "invoice:42", func(ctx context.Context) error {
		// ctx ends if the lock is lost. Send the token with each write.
		lease, _ := redlock.FromContext(ctx)
		fmt.Println("holding", lease.Name(), "with a token:", lease.Token() > 0)
		return nil
	})
	fmt.Println("error:", err)
	// Output:
	// holding invoice:42 with a token: true
	// error: <nil>
}

func ExampleNew() {
	addrs, stop := exampleMasters()
	defer stop()

	var masters []redis.UniversalClient
	for _, addr := range addrs {
		rdb := redis.NewClient(&redis.Options{Addr: addr})
		defer rdb.Close()
		masters = append(masters, rdb)
	}
	client, err := redlock.New(masters, redlock.WithTTL(5*time.Second))
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	fmt.Println("ready:", client.Ready(context.Background()) == nil)
	// Output: ready: true
}

func ExampleClient_Lock() {
	client, stop := exampleClient()
	defer stop()

	// The deadline bounds the wait. The lease is renewed until it is unlocked.
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	lease, err := client.Lock(ctx, "report")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("while held:", lease.Context().Err())

	if err := lease.Unlock(ctx); err != nil {
		log.Fatal(err)
	}
	fmt.Println("afterwards:", context.Cause(lease.Context()))
	// Output:
	// while held: <nil>
	// afterwards: the lease was released
}

func ExampleClient_TryLock() {
	client, stop := exampleClient()
	defer stop()
	ctx := context.Background()

	for range 2 {
		lease, err := client.TryLock(ctx, "report")
		switch {
		case errors.Is(err, redlock.ErrHeld):
			fmt.Println("someone else has it")
		case err != nil:
			log.Fatal(err)
		default:
			defer lease.Unlock(ctx)
			fmt.Println("got it")
		}
	}
	// Output:
	// got it
	// someone else has it
}

func ExampleShared() {
	client, stop := exampleClient()
	defer stop()
	ctx := context.Background()

	for range 2 {
		reader, err := client.Lock(ctx, "catalog", redlock.Shared())
		if err != nil {
			log.Fatal(err)
		}
		defer reader.Unlock(ctx)
		fmt.Println("reading")
	}
	_, err := client.TryLock(ctx, "catalog") // a writer is a plain lock
	fmt.Println("a writer must wait:", errors.Is(err, redlock.ErrHeld))
	// Output:
	// reading
	// reading
	// a writer must wait: true
}

func ExamplePermits() {
	client, stop := exampleClient()
	defer stop()
	ctx := context.Background()

	for range 3 {
		permit, err := client.TryLock(ctx, "exports", redlock.Permits(2))
		if err != nil {
			fmt.Println("no permit is left:", errors.Is(err, redlock.ErrHeld))
			continue
		}
		defer permit.Unlock(ctx)
		fmt.Println("exporting")
	}
	// Output:
	// exporting
	// exporting
	// no permit is left: true
}

func ExampleTogether() {
	client, stop := exampleClient()
	defer stop()
	ctx := context.Background()

	// Both accounts or neither, so opposite transfers cannot deadlock.
	lease, err := client.Lock(ctx, "account:1", redlock.Together("account:2"))
	if err != nil {
		log.Fatal(err)
	}
	defer lease.Unlock(ctx)

	_, err = client.TryLock(ctx, "account:2")
	fmt.Println("account:2 is held:", errors.Is(err, redlock.ErrHeld))
	// Output: account:2 is held: true
}

func ExampleReentrant() {
	client, stop := exampleClient()
	defer stop()

	addItem := func(ctx context.Context) error {
		return client.Do(ctx, "cart:7", func(context.Context) error {
			fmt.Println("item added")
			return nil
		}, redlock.Reentrant())
	}
	// The context carries the lease, so addItem enters the lock that its caller holds.
	if err := client.Do(context.Background(), "cart:7", addItem); err != nil {
		log.Fatal(err)
	}
	// Output: item added
}

func ExampleHoldAtLeast() {
	client, stop := exampleClient()
	defer stop()
	ctx := context.Background()

	for replica := range 3 {
		err := client.Do(ctx, "alert", func(context.Context) error {
			fmt.Println("replica", replica, "pages the operator")
			return nil
		}, redlock.WaitAtMost(0), redlock.HoldAtLeast(time.Minute))
		if err != nil && !errors.Is(err, redlock.ErrHeld) {
			log.Fatal(err)
		}
	}
	// Output: replica 0 pages the operator
}

func ExampleClient_Inspect() {
	client, stop := exampleClient()
	defer stop()
	ctx := context.Background()

	lease, err := client.Lock(ctx, "migration", redlock.Label("deploy 118"))
	if err != nil {
		log.Fatal(err)
	}
	defer lease.Unlock(ctx)

	info, err := client.Inspect(ctx, "migration")
	if err != nil {
		log.Fatal(err) // unknown, which is not the same as free
	}
	for _, holder := range info.Holders {
		fmt.Printf("%s, held by %s, %d waiting\n", holder.Kind, holder.Label, info.Waiters)
	}
	// Output: exclusive, held by deploy 118, 0 waiting
}

func ExampleLease_Detach() {
	client, stop := exampleClient()
	defer stop()
	ctx := context.Background()

	lease, err := client.Lock(ctx, "video:9")
	if err != nil {
		log.Fatal(err)
	}
	detached, err := lease.Detach() // a string, to send along with the job
	if err != nil {
		log.Fatal(err)
	}

	// In any process, before lease.Until():
	resumed, err := client.Resume(ctx, detached)
	if err != nil {
		log.Fatal(err)
	}
	defer resumed.Unlock(ctx)
	fmt.Println(resumed.Name(), "has a higher token:", resumed.Token() > lease.Token())
	// Output: video:9 has a higher token: true
}

// exampleMasters starts three Redis servers that can vote at once.
func exampleMasters() (addrs []string, stop func()) {
	masters, stop := rig.ExampleMasters(3)
	return testbed.Addrs(masters), stop
}

// exampleClient returns a client of new masters.
func exampleClient() (client *redlock.Client, stop func()) {
	addrs, stopMasters := exampleMasters()
	client, err := redlock.Dial(context.Background(), addrs)
	if err != nil {
		log.Fatal(err)
	}
	return client, func() {
		_ = client.Close()
		stopMasters()
	}
}

func ExampleBestEffort() {
	server, err := testbed.Start() // new, so a strict lock would wait for its quarantine
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	ctx := context.Background()
	client, _ := redlock.Dial(ctx, []string{server.Addr()})
	defer client.Close()
	rebuild := func(context.Context) error { return nil }

	// After a restart or failover, two processes may run this at once.
	err = client.Do(ctx, "rebuild-sitemap", rebuild, redlock.BestEffort())
	fmt.Println(err)
	// Output: <nil>
}

func ExampleHolderOf() {
	client, stop := exampleClient()
	defer stop()
	ctx := context.Background()
	if _, err := client.Lock(ctx, "report", redlock.Label("web-1")); err != nil {
		log.Fatal(err)
	}

	_, err := client.TryLock(ctx, "report")
	holder, known := redlock.HolderOf(err)
	fmt.Println(holder.Label, known)
	fmt.Println(err)
	// Output:
	// web-1 true
	// redlock: "report": the lock is held by "web-1"
}
