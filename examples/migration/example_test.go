package migration_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
	"github.com/quorate/quorate/redlock/redlockotel"
)

func Example_longExpiry() {
	ctx := context.Background()
	client, rdb, stop := rig.ExampleClients()
	defer stop()
	export := func(ctx context.Context) error {
		fmt.Println("a dead holder would block others for", rdb.PTTL(ctx, "export").Val().Round(10*time.Second))
		return nil
	}

	err := client.Do(ctx, "export", export, redlock.HoldAtMost(30*time.Minute))
	fmt.Println(err)
	// Output:
	// a dead holder would block others for 10s
	// <nil>
}

func Example_longExpiryBestEffort() {
	ctx := context.Background()
	client, rdb, stop := rig.ExampleClients()
	defer stop()
	export := func(ctx context.Context) error {
		fmt.Println("a dead holder would block others for", rdb.PTTL(ctx, "export").Val().Round(time.Minute))
		return nil
	}

	err := client.Do(ctx, "export", export, redlock.BestEffort(), redlock.TTL(30*time.Minute), redlock.ManualRenewal())
	fmt.Println(err)
	// Output:
	// a dead holder would block others for 30m0s
	// <nil>
}

func Example_obtain() {
	ctx := context.Background()
	client, _, stop := rig.ExampleClients()
	defer stop()
	exportUnlessBusy := func(export func(context.Context) error) error {
		err := client.Do(ctx, "export", export, redlock.WaitAtMost(0), redlock.HoldAtMost(time.Minute))
		if errors.Is(err, redlock.ErrHeld) {
			return nil // another process is at it
		}
		return err
	}

	fmt.Println(exportUnlessBusy(func(context.Context) error {
		fmt.Println("the first exports")
		return exportUnlessBusy(func(context.Context) error { return errors.New("the second exports too") })
	}))
	// Output:
	// the first exports
	// <nil>
}

// exporter is a part of an application that takes locks.
type exporter struct{ locks *redlock.Client }

func (e *exporter) export(ctx context.Context, account string, write func(context.Context) error) error {
	return e.locks.Do(ctx, "export:"+account, write)
}

func Example_oneClient() {
	client, _, stop := rig.ExampleClients()
	defer stop()
	e := &exporter{locks: client}
	for _, account := range []string{"ann", "bob"} {
		err := e.export(context.Background(), account, func(ctx context.Context) error {
			lease, _ := redlock.FromContext(ctx)
			fmt.Println("holding", lease.Name())
			return nil
		})
		if err != nil {
			log.Fatal(err)
		}
	}
	// Output:
	// holding export:ann
	// holding export:bob
}

func Example_ownConnections() {
	ctx := context.Background()
	masters, stop := rig.ExampleMasters(1)
	defer stop()
	redisURL := "redis://" + masters[0].Addr()
	observer, err := redlockotel.New()
	if err != nil {
		log.Fatal(err)
	}
	defer observer.Close()

	client, err := redlock.Dial(ctx, []string{redisURL}, redlock.WithObserver(observer))
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	_, err = client.TryLock(ctx, "export")
	fmt.Println(err)
	// Output: <nil>
}

// wrapper is an application's own type around its client.
type wrapper struct{ redis.UniversalClient }

func Example_wrappedClientOnMiniredis() {
	server, err := miniredis.Run()
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	wrapped := wrapper{redis.NewClient(&redis.Options{Addr: server.Addr()})}
	defer wrapped.Close()

	client, err := redlock.New([]redis.UniversalClient{wrapped}, redlock.WithBestEffort())
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	_, err = client.TryLock(context.Background(), "export", redlock.TTL(30*time.Minute))
	fmt.Println(err)
	// Output: <nil>
}
