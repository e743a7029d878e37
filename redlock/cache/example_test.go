package cache_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock/cache"
)

func Example() {
	ctx := context.Background()
	client, rdb, stop := rig.ExampleClients()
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
