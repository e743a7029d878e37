// Command first is the README's program. Its arguments are the addresses of the masters.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/quorate/quorate/redlock"
)

func main() {
	ctx := context.Background()
	client, err := redlock.Dial(ctx, os.Args[1:]) // the Redis addresses
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	err = client.Do(ctx, "invoice:42", func(ctx context.Context) error {
		// The lock is held here, and ctx ends if it is lost.
		fmt.Println("sending invoice 42")
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
}
