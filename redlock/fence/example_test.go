package fence_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
	"github.com/quorate/quorate/redlock/fence"
)

func Example() {
	locks, rdb, stop := rig.ExampleClients()
	defer stop()
	ctx := context.Background()

	err := locks.Do(ctx, "lock:cart:7", func(ctx context.Context) error {
		lease, _ := redlock.FromContext(ctx)
		cart, err := fence.Get(ctx, rdb, "cart:7", lease.Token())
		if err != nil {
			return err
		}
		return fence.Set(ctx, rdb, "cart:7", lease.Token(), cart+"apple")
	})
	check(err)

	const earlierToken = 1
	err = fence.Set(ctx, rdb, "cart:7", earlierToken, "pear")
	fmt.Println("stale:", errors.Is(err, fence.ErrStale))
	fmt.Println(fence.Peek(ctx, rdb, "cart:7"))
	// Output:
	// stale: true
	// apple <nil>
}

func ExampleUpdate() {
	_, rdb, stop := rig.ExampleClients()
	defer stop()
	ctx := context.Background()

	err := fence.Update(ctx, rdb, "tags:7", func(old string) (string, error) {
		return old + "#new", nil
	})
	check(err)
	fmt.Println(fence.Peek(ctx, rdb, "tags:7"))
	// Output: #new <nil>
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
