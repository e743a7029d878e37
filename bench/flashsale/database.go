package main

import (
	"context"
	"database/sql"

	_ "github.com/jackc/pgx/v5/stdlib" // the driver "pgx"

	"github.com/quorate/quorate/redlock/stock"
)

// databaseSeller keeps the stock in a row of PostgreSQL, which is its own lock.
type databaseSeller struct {
	db     *sql.DB
	method sellMethod
}

type sellMethod func(ctx context.Context, db *sql.DB, o order) error

func inDatabase(method sellMethod) opener {
	return func(ctx context.Context, s *shop) (seller, error) {
		db, err := sql.Open("pgx", s.LockAddrs[0])
		if err != nil {
			return nil, err
		}
		db.SetMaxIdleConns(32)
		db.SetMaxOpenConns(32)
		_, err = db.ExecContext(ctx, `CREATE TABLE IF NOT EXISTS stock (item text PRIMARY KEY, count int, version bigint)`)
		return databaseSeller{db, method}, err
	}
}

func (s databaseSeller) sell(ctx context.Context, o order) error { return s.method(ctx, s.db, o) }

func (s databaseSeller) fill(ctx context.Context, item string, count int) error {
	_, err := s.db.ExecContext(ctx, `INSERT INTO stock VALUES ($1, $2, 0)`, item, count)
	return err
}

func (s databaseSeller) left(ctx context.Context, item string) (left int, err error) {
	err = s.db.QueryRowContext(ctx, `SELECT count FROM stock WHERE item = $1`, item).Scan(&left)
	return left, err
}

// readAndWork runs a query for the count and the version, and then the order's work.
func readAndWork(row *sql.Row, o order) (left int, version int64, err error) {
	if err := row.Scan(&left, &version); err != nil {
		return 0, 0, err
	} else if left == 0 {
		return 0, 0, stock.ErrSoldOut
	}
	return left, version, o.workAndCharge(left, noCheck)
}

const selectStock = `SELECT count, version FROM stock WHERE item = $1`

func sellForUpdate(ctx context.Context, db *sql.DB, o order) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // does nothing after Commit
	left, _, err := readAndWork(tx.QueryRowContext(ctx, selectStock+` FOR UPDATE`, o.item), o)
	if err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, `UPDATE stock SET count = $2 WHERE item = $1`, o.item, left-1); err != nil {
		return err
	}
	return tx.Commit()
}

// sellIfUnchanged starts again whenever another order has written first.
func sellIfUnchanged(ctx context.Context, db *sql.DB, o order) error {
	for ; ; o.waitAt = "" {
		left, version, err := readAndWork(db.QueryRowContext(ctx, selectStock, o.item), o)
		if err != nil {
			return err
		}
		update, err := db.ExecContext(ctx,
			`UPDATE stock SET count = $2, version = version + 1 WHERE item = $1 AND version = $3`, o.item, left-1, version)
		if err != nil {
			return err
		}
		if rows, err := update.RowsAffected(); err != nil || rows == 1 {
			return err
		}
	}
}
