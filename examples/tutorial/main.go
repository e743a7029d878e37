// Command tutorial is the worker of docs/tutorial.md. It takes a lock, holds it until you
// press Enter, and then writes its own name to Redis through a fence.
package main

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"os"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/redlock"
	"github.com/quorate/quorate/redlock/fence"
)

func main() {
	addr := flag.String("redis", "localhost:6400", "the address of a Redis that you may restart")
	maxTTL := flag.Duration("max-ttl", redlock.DefaultMaxTTL, "the longest lease; give every worker the same")
	flag.Parse()
	if flag.NArg() != 1 {
		log.Fatal("give the worker one name, as in: go run ./examples/tutorial alice")
	}
	if err := work(context.Background(), flag.Arg(0), *addr, *maxTTL); err != nil {
		log.Fatal(err)
	}
}

func work(ctx context.Context, worker, addr string, maxTTL time.Duration) error {
	quiet := redlock.WithLogger(slog.New(slog.DiscardHandler)) // the worker tells its own story
	client, err := redlock.Dial(ctx, []string{addr}, redlock.WithMaxTTL(maxTTL), quiet)
	if err != nil {
		return err
	}
	defer client.Close()
	store := redis.NewClient(&redis.Options{Addr: addr})
	defer store.Close()

	lease, err := client.TryLock(ctx, "report", redlock.Label(worker))
	if err != nil {
		fmt.Println("waiting:", err)
		lease, err = client.Lock(ctx, "report", redlock.Label(worker))
	}
	if err != nil {
		return err
	}
	defer lease.Unlock(ctx) //nolint:errcheck // write has shown whether the lease was lost

	fmt.Printf("%s holds the lock with token %d. Press Enter to write.\n", worker, lease.Token())
	bufio.NewScanner(os.Stdin).Scan()
	return write(lease, store, worker)
}

// write goes ahead even if the lease has ended, as a holder would that was paused just after
// its last check. A real program passes lease.Context() as it is, and so stops early if it can.
func write(lease *redlock.Lease, store *redis.Client, worker string) error {
	fmt.Println("lease valid:", lease.Err() == nil)
	ctx := context.WithoutCancel(lease.Context())

	err := fence.Set(ctx, store, "report:author", lease.Token(), worker)
	if errors.Is(err, fence.ErrStale) {
		fmt.Println("refused:", err)
	} else if err != nil {
		return err
	}

	author, err := fence.Peek(ctx, store, "report:author")
	if err != nil {
		return err
	}
	fmt.Println("the report is by", author)
	return nil
}
