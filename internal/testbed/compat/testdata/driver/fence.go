package driver

import (
	"context"
	"database/sql"

	"github.com/quorate/quorate/redlock/fence"
)

// Schema creates the table of the row commands.
const Schema = `CREATE TABLE resources (id text PRIMARY KEY, value text NOT NULL DEFAULT '', mark bigint)`

// Access is a read or write of a key, or of a row.
type Access struct {
	Database string // a PostgreSQL's URL, for a row
	Key      string
	Token    int64
	Value    string
}

func (d *Driver) GetKey(a Access, value *string) error {
	return run(func(ctx context.Context) (err error) {
		*value, err = fence.Get(ctx, d.store, a.Key, a.Token)
		return err
	})
}

func (d *Driver) PeekKey(key string, value *string) error {
	return run(func(ctx context.Context) (err error) {
		*value, err = fence.Peek(ctx, d.store, key)
		return err
	})
}

func (d *Driver) SetKey(a Access, _ *None) error {
	return run(func(ctx context.Context) error { return fence.Set(ctx, d.store, a.Key, a.Token, a.Value) })
}

// AppendToKey adds to a versioned key's value.
func (d *Driver) AppendToKey(a Access, _ *None) error {
	return run(func(ctx context.Context) error {
		return fence.Update(ctx, d.store, a.Key, func(old string) (string, error) { return old + a.Value, nil })
	})
}

// AppendToRow adds to a row's value. The row is fenced if there is a token, and else versioned.
// The program must have registered the SQL driver "pgx".
func (d *Driver) AppendToRow(a Access, _ *None) error {
	return run(func(ctx context.Context) error {
		table, err := fence.NewTable[string]("resources", "id", "mark")
		if err != nil {
			return err
		}
		db, err := sql.Open("pgx", a.Database)
		if err != nil {
			return err
		}
		defer db.Close()
		write := func(tx *sql.Tx) error {
			_, err := tx.ExecContext(ctx, `UPDATE resources SET value = value || $1 WHERE id = $2`, a.Value, a.Key)
			return err
		}
		if a.Token == 0 {
			return table.Update(ctx, db, a.Key, write)
		}
		return table.Do(ctx, db, a.Key, a.Token, write)
	})
}
