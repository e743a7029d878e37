package dbtest

import (
	"context"
	"database/sql"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/fencetest"
	"github.com/quorate/quorate/redlock/fence"
)

const tokenA, tokenB = fencetest.TokenA, fencetest.TokenB

func onEachRow(t *testing.T, test func(*testing.T, fencetest.Resource)) {
	onEach(t, allDatabases, func(t *testing.T, d database) {
		test(t, d.resource(t, newTable(t, d.open(t))))
	})
}

// resource returns the row of a table that newTable has created.
func (d database) resource(t *testing.T, name string) fencetest.Resource {
	if d.native {
		return pgxResource(t, d, name)
	}
	return sqlResource(t, d, name)
}

func sqlResource(t *testing.T, d database, name string) fencetest.Resource {
	db, table := d.open(t), describe[int](t, d, name, "id", "mark")
	read := "SELECT value FROM " + name
	write := func(ctx context.Context, tx *sql.Tx, value string) error {
		_, err := tx.ExecContext(ctx, "UPDATE "+name+" SET value = "+d.pick("$1", "?"), value)
		return err
	}
	return fencetest.Resource{
		Get: func(ctx context.Context, token int64) (value string, err error) {
			err = table.Do(ctx, db, 1, token, func(tx *sql.Tx) error { return tx.QueryRowContext(ctx, read).Scan(&value) })
			return value, err
		},
		Set: func(ctx context.Context, token int64, value string) error {
			return table.Do(ctx, db, 1, token, func(tx *sql.Tx) error { return write(ctx, tx, value) })
		},
		Update: func(ctx context.Context, change func(string) (string, error)) error {
			return table.Update(ctx, db, 1, func(tx *sql.Tx) (err error) {
				var value string
				if err := tx.QueryRowContext(ctx, read).Scan(&value); err != nil {
					return err
				}
				if value, err = change(value); err != nil {
					return err
				}
				return write(ctx, tx, value)
			})
		},
		Peek: func(ctx context.Context) (value string, err error) {
			err = db.QueryRowContext(ctx, read).Scan(&value)
			return value, err
		},
	}
}

func pgxTable(t *testing.T, name string) *fence.PgxTable[int, pgx.Tx] {
	table, err := fence.NewPgxTable[int, pgx.Tx](name, "id", "mark")
	require.NoError(t, err)
	return table
}

func pgxResource(t *testing.T, d database, name string) fencetest.Resource {
	pool, table := d.openPool(t), pgxTable(t, name)
	read := "SELECT value FROM " + name
	write := func(ctx context.Context, tx pgx.Tx, value string) error {
		_, err := tx.Exec(ctx, "UPDATE "+name+" SET value = $1", value)
		return err
	}
	return fencetest.Resource{
		Get: func(ctx context.Context, token int64) (value string, err error) {
			err = table.Do(ctx, pool, 1, token, func(tx pgx.Tx) error { return tx.QueryRow(ctx, read).Scan(&value) })
			return value, err
		},
		Set: func(ctx context.Context, token int64, value string) error {
			return table.Do(ctx, pool, 1, token, func(tx pgx.Tx) error { return write(ctx, tx, value) })
		},
		Update: func(ctx context.Context, change func(string) (string, error)) error {
			return table.Update(ctx, pool, 1, func(tx pgx.Tx) (err error) {
				var value string
				if err := tx.QueryRow(ctx, read).Scan(&value); err != nil {
					return err
				}
				if value, err = change(value); err != nil {
					return err
				}
				return write(ctx, tx, value)
			})
		},
		Peek: func(ctx context.Context) (value string, err error) {
			err = pool.QueryRow(ctx, read).Scan(&value)
			return value, err
		},
	}
}
