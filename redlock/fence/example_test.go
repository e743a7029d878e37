package fence_test

import (
	"context"
	"database/sql"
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

func ExampleTable() {
	locks, _, stop := rig.ExampleClients()
	defer stop()
	db := exampleDatabase(`
		CREATE TEMPORARY TABLE accounts (id bigint PRIMARY KEY, balance bigint, token bigint);
		INSERT INTO accounts VALUES (7, 100, 0)`)
	defer db.Close()
	ctx := context.Background()

	accounts, err := fence.NewTable[int64]("accounts", "id", "token")
	check(err)
	var balance int64
	err = locks.Do(ctx, "account:7", func(ctx context.Context) error {
		lease, _ := redlock.FromContext(ctx)
		return accounts.Do(ctx, db, 7, lease.Token(), func(tx *sql.Tx) error {
			const debit = "UPDATE accounts SET balance = balance - 30 WHERE id = 7 RETURNING balance"
			return tx.QueryRowContext(ctx, debit).Scan(&balance)
		})
	})
	fmt.Println(balance, err)
	// Output: 70 <nil>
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

func exampleDatabase(schema string) *sql.DB {
	check(startPostgres())
	db, err := sql.Open("pgx", sharedPostgres.URL())
	check(err)
	_, err = db.Exec(schema)
	check(err)
	return db
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
