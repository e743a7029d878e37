package dbtest

import (
	"context"
	"database/sql"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock/fence"
)

// execer runs one statement in a transaction. The word TBL stands for the table's name.
type execer func(statement string) error

// running returns a function for Do or Update that runs the statements in turn.
func running(statements ...string) func(execer) error {
	return func(exec execer) error {
		for _, statement := range statements {
			if err := exec(statement); err != nil {
				return err
			}
		}
		return nil
	}
}

// guardedRow is the row with key 1 of a table, through either kind of driver.
type guardedRow struct {
	do     func(token int64, fn func(execer) error) error
	update func(fn func(execer) error) error
}

func (d database) guard(ctx context.Context, t *testing.T, name string) guardedRow {
	named := strings.NewReplacer("TBL", name).Replace
	if d.native {
		pool, table := d.openPool(t), pgxTable(t, name)
		inTx := func(fn func(execer) error) func(pgx.Tx) error {
			return func(tx pgx.Tx) error {
				return fn(func(statement string) error {
					_, err := tx.Exec(ctx, named(statement))
					return err
				})
			}
		}
		return guardedRow{
			do:     func(token int64, fn func(execer) error) error { return table.Do(ctx, pool, 1, token, inTx(fn)) },
			update: func(fn func(execer) error) error { return table.Update(ctx, pool, 1, inTx(fn)) },
		}
	}
	db, table := d.open(t), describe[int](t, d, name, "id", "mark")
	inTx := func(fn func(execer) error) func(*sql.Tx) error {
		return func(tx *sql.Tx) error {
			return fn(func(statement string) error {
				_, err := tx.ExecContext(ctx, named(statement))
				return err
			})
		}
	}
	return guardedRow{
		do:     func(token int64, fn func(execer) error) error { return table.Do(ctx, db, 1, token, inTx(fn)) },
		update: func(fn func(execer) error) error { return table.Update(ctx, db, 1, inTx(fn)) },
	}
}

// wholeSaves are the ways to write all of row 1, with the value "saved" and that mark.
func (d database) wholeSaves(mark string) [][]string {
	values := " INTO TBL VALUES (1, 'saved', " + mark + ")"
	return [][]string{
		{"UPDATE TBL SET value = 'saved', mark = " + mark},
		{"DELETE FROM TBL", "INSERT" + values},
		{d.pick("INSERT"+values+" ON CONFLICT (id) DO UPDATE SET value = 'saved', mark = "+mark, "REPLACE"+values)},
	}
}

func requireCount(t *testing.T, db *sql.DB, from string, want int) {
	t.Helper()
	var count int
	require.NoError(t, db.QueryRowContext(t.Context(), "SELECT COUNT(*) FROM "+from).Scan(&count))
	require.Equal(t, want, count, from)
}

func TestAHolderThatSavesTheWholeRowKeepsItsToken(t *testing.T) {
	t.Parallel()
	onEach(t, allDatabases, func(t *testing.T, d database) {
		db := d.open(t)
		for _, save := range append(d.wholeSaves("300"), d.wholeSaves("NULL")...) {
			name := newTable(t, db)
			row := d.guard(rig.Context(t), t, name)
			require.NoError(t, row.do(400, running(save...)), save)
			require.ErrorIs(t, row.do(300, running()), fence.ErrStale, save)
			requireCount(t, db, name+" WHERE value = 'saved' AND mark = 400", 1)
		}
	})
}

func TestAHolderMayDeleteItsRowOrChangeItsKey(t *testing.T) {
	t.Parallel()
	onEach(t, allDatabases, func(t *testing.T, d database) {
		db := d.open(t)
		for statement, left := range map[string]int{"DELETE FROM TBL": 0, "UPDATE TBL SET id = 2": 1} {
			name := newTable(t, db)
			row := d.guard(rig.Context(t), t, name)
			require.NoError(t, row.do(400, running(statement)))
			require.ErrorIs(t, row.do(300, running()), sql.ErrNoRows)
			requireCount(t, db, name+" WHERE mark = 400", left)
		}
	})
}

func TestAHolderMayRespellItsKey(t *testing.T) {
	t.Parallel()
	ctx, db := rig.Context(t), onMariaDB.open(t)
	name := createTable(t, db, "id varchar(20) PRIMARY KEY, mark bigint", "('bob', 300)")
	require.NoError(t, describe[string](t, onMariaDB, name, "id", "mark").Do(ctx, db, "bob", 400, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, "UPDATE "+name+" SET id = 'Bob', mark = 300")
		return err
	}))
	requireMark(t, db, name, 400)
}

func TestDoLowersNoTokenThatItsFunctionRaised(t *testing.T) {
	t.Parallel()
	onEach(t, allDatabases, func(t *testing.T, d database) {
		db := d.open(t)
		name := newTable(t, db)
		require.NoError(t, d.guard(rig.Context(t), t, name).do(400, running("UPDATE TBL SET mark = 500")))
		requireMark(t, db, name, 500)
	})
}

func TestASecondClaimRestoresTheTokenInATransactionOfTheCaller(t *testing.T) {
	t.Parallel()
	onEach(t, sqlDatabases, func(t *testing.T, d database) {
		ctx, db := rig.Context(t), d.open(t)
		name, tx := newTable(t, db), begin(t, db)
		table := describe[int](t, d, name, "id", "mark")
		require.NoError(t, table.Claim(ctx, tx, 1, 400))
		_, err := tx.ExecContext(ctx, "UPDATE "+name+" SET mark = 300")
		require.NoError(t, err)
		require.NoError(t, table.Claim(ctx, tx, 1, 400))
		require.NoError(t, tx.Commit())
		requireMark(t, db, name, 400)
	})
}

// The first attempt saves the row as it was at version 0, after a rival has made it version 1.
func TestAnUpdateThatWritesItsVersionBackLosesNoRivalsUpdate(t *testing.T) {
	t.Parallel()
	onEach(t, allDatabases, func(t *testing.T, d database) {
		db := d.open(t)
		for _, save := range d.wholeSaves("0") {
			name := newTable(t, db)
			row := d.guard(rig.Context(t), t, name)
			attempts := 0
			require.NoError(t, row.update(func(exec execer) error {
				attempts++
				if attempts > 1 {
					return exec("UPDATE TBL SET value = CONCAT(value, ' and mine')")
				}
				require.NoError(t, row.update(running("UPDATE TBL SET value = 'rival'")))
				return running(save...)(exec)
			}))
			require.Equal(t, 2, attempts, save)
			requireCount(t, db, name+" WHERE value = 'rival and mine' AND mark = 2", 1)
		}
	})
}

func TestAnUpdateThatSavesAnotherVersionIsToldSo(t *testing.T) {
	t.Parallel()
	onEach(t, allDatabases, func(t *testing.T, d database) {
		db := d.open(t)
		name := createTable(t, db, "id int PRIMARY KEY, value text, mark bigint", "(1, '', 5)")
		err := d.guard(rig.Context(t), t, name).update(running("UPDATE TBL SET value = 'old', mark = 3"))
		require.ErrorIs(t, err, fence.ErrConflict)
		require.ErrorContains(t, err, "wrote version 3 over version 5")
		requireCount(t, db, name+" WHERE value = '' AND mark = 5", 1)
	})
}

func TestAnUpdateMayDeleteItsRow(t *testing.T) {
	t.Parallel()
	onEach(t, allDatabases, func(t *testing.T, d database) {
		db := d.open(t)
		name := newTable(t, db)
		require.NoError(t, d.guard(rig.Context(t), t, name).update(running("DELETE FROM TBL")))
		requireCount(t, db, name, 0)
	})
}

func TestAnUpdateOfARowThatARivalDeletedWritesNothing(t *testing.T) {
	t.Parallel()
	onEach(t, allDatabases, func(t *testing.T, d database) {
		db := d.open(t)
		for _, key := range []string{"PRIMARY KEY", "UNIQUE"} {
			for _, last := range []string{"SELECT 1", "DELETE FROM TBL WHERE id = 1"} {
				name, other := createTable(t, db, "id int "+key+", mark bigint", "(1, 0)"), newTable(t, db)
				err := d.guard(rig.Context(t), t, name).update(func(exec execer) error {
					execute(t, db, "DELETE FROM "+name)
					return running("DELETE FROM "+other, last)(exec)
				})
				require.ErrorIs(t, err, sql.ErrNoRows)
				requireCount(t, db, other, 1)
			}
		}
	})
}
