package stock_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock/stock"
)

func Example() {
	locks, rdb, stop := rig.ExampleClients()
	defer stop()
	ctx := context.Background()

	phones, err := stock.New(locks, rdb, "phone", 10)
	check(err)
	check(phones.Restock(ctx, "delivery-1", 100)) // 10 segments of 10

	receipt, err := phones.Take(ctx, "order-1", 25, func(ctx context.Context) error {
		return nil // write the order here; an error takes nothing
	})
	check(err)
	fmt.Println("left:", receipt.Left)

	receipt, err = phones.Take(ctx, "order-1", 25, nil)
	check(err)
	fmt.Println("repeat:", receipt.Repeat, "left:", receipt.Left)

	_, err = phones.Take(ctx, "order-2", 76, nil)
	fmt.Println("sold out:", errors.Is(err, stock.ErrSoldOut))

	check(phones.GiveBack(ctx, "order-1"))
	fmt.Println(phones.Count(ctx))
	// Output:
	// left: 75
	// repeat: true left: 75
	// sold out: true
	// 100 <nil>
}

func ExampleWithBooks() {
	locks, rdb, stop := rig.ExampleClients()
	defer stop()
	ctx := context.Background()

	readBooks := func(ctx context.Context) (stock.Books, error) {
		// Read these from your database, in one transaction.
		return stock.Books{
			Left:     75,
			Restocks: map[string]int64{"delivery-1": 100},
			Orders:   map[string]int64{"order-1": 25},
		}, nil
	}
	phones, err := stock.New(locks, rdb, "phone", 10, stock.WithBooks(readBooks))
	check(err)

	check(phones.Restock(ctx, "delivery-1", 100)) // the books have it already
	fmt.Println(phones.Count(ctx))
	// Output: 75 <nil>
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
