package cache_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/master"
	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/redlock"
	"github.com/quorate/quorate/redlock/cache"
)

func Example() {
	ctx := context.Background()
	client, rdb, stop := exampleClients(ctx)
	defer stop()

	prices, err := cache.New(client, rdb, time.Minute)
	if err != nil {
		log.Fatal(err)
	}
	load := func(context.Context) ([]byte, error) {
		fmt.Println("asking the database")
		return []byte("9.99"), nil // or cache.ErrNotFound
	}
	for range 2 {
		price, err := prices.Get(ctx, "price:42", load)
		fmt.Println(string(price), err)
	}
	fmt.Println(prices.Invalidate(ctx, "price:42")) // after the database has changed
	// Output:
	// asking the database
	// 9.99 <nil>
	// 9.99 <nil>
	// <nil>
}

// exampleClients starts one server, as both the master and the cache's Redis.
func exampleClients(ctx context.Context) (*redlock.Client, *redis.Client, func()) {
	server, err := testbed.Start()
	if err != nil {
		log.Fatal(err)
	}
	if err := master.SkipQuarantine(ctx, server.Admin(), ledger.Layout{}, redlock.DefaultMaxTTL); err != nil {
		log.Fatal(err)
	}
	client, err := redlock.Dial(ctx, []string{server.Addr()})
	if err != nil {
		log.Fatal(err)
	}
	return client, server.Admin(), func() {
		client.Close()
		server.Close()
	}
}
