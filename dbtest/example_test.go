package dbtest

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"gorm.io/gorm"

	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
	"github.com/quorate/quorate/redlock/fence"
)

func Example_postgreSQL() {
	locks, _, stop := rig.ExampleClients()
	defer stop()
	db := exampleDatabase(onPostgres)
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

func Example_pgx() {
	locks, _, stop := rig.ExampleClients()
	defer stop()
	check(exampleDatabase(onPgx).Close())
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, postgresURL())
	check(err)
	defer pool.Close()
	var balance int64

	accounts, err := fence.NewPgxTable[int64, pgx.Tx]("accounts", "id", "token")
	check(err)
	err = locks.Do(ctx, "account:7", func(ctx context.Context) error {
		lease, _ := redlock.FromContext(ctx)
		return accounts.Do(ctx, pool, 7, lease.Token(), func(tx pgx.Tx) error {
			const debit = "UPDATE accounts SET balance = balance - 30 WHERE id = 7 RETURNING balance"
			return tx.QueryRow(ctx, debit).Scan(&balance)
		})
	})
	fmt.Println(balance, err)
	// Output: 70 <nil>
}

type Account struct {
	ID      int64
	Balance int64
	Token   int64
}

func Example_gormOnMariaDB() {
	locks, _, stop := rig.ExampleClients()
	defer stop()
	db := exampleDatabase(onMariaDB)
	defer db.Close()
	orm := onMariaDB.openGORM(db, gorm.Config{})
	ctx := context.Background()

	accounts, err := fence.NewMySQLTable[int64]("accounts", "id", "token")
	check(err)
	_, err = db.ExecContext(ctx, accounts.TriggerSQL())
	check(err)

	err = locks.Do(ctx, "account:7", func(ctx context.Context) error {
		lease, _ := redlock.FromContext(ctx)
		return accounts.Do(ctx, db, 7, lease.Token(), func(tx *sql.Tx) error {
			claimed := orm.WithContext(ctx)
			claimed.Statement.ConnPool = tx
			var account Account
			if err := claimed.First(&account, 7).Error; err != nil {
				return err
			}
			account.Balance -= 30
			return claimed.Save(&account).Error
		})
	})
	check(err)

	var account Account
	check(orm.First(&account, 7).Error)
	fmt.Println(account.Balance, account.Token > 0)
	// Output: 70 true
}

// exampleDatabase has a new table of accounts. Examples run one at a time.
func exampleDatabase(d database) *sql.DB {
	db, err := sql.Open(d.driver, d.source())
	check(err)
	for _, statement := range []string{
		"DROP TABLE IF EXISTS accounts",
		"CREATE TABLE accounts (id bigint PRIMARY KEY, balance bigint, token bigint)",
		"INSERT INTO accounts VALUES (7, 100, 0)",
	} {
		_, err = db.Exec(statement)
		check(err)
	}
	return db
}
