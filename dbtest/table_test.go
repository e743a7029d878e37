package dbtest

import (
	"database/sql"
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock/fence"
)

// awaitWaiter returns once a statement is waiting for a row of the table. MariaDB's list
// of lock waits is not refreshed while it is polled, so there the statement's age tells.
func (d database) awaitWaiter(t *testing.T, db *sql.DB, table string) {
	waiting := d.pick(`SELECT pid FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND strpos(query, $1) > 0`,
		`SELECT id FROM information_schema.processlist WHERE id != CONNECTION_ID() AND time_ms > 100 AND INSTR(info, ?) > 0`)
	require.NoError(t, testbed.Await(t.Context(), func() error {
		return db.QueryRowContext(t.Context(), waiting, table).Scan(new(int))
	}))
}

func TestAStaleClaimThatWaitedForTheRowIsRefused(t *testing.T) {
	t.Parallel()
	onEach(t, allDatabases, func(t *testing.T, d database) {
		ctx, db := rig.Context(t), d.open(t)
		name := newTable(t, db)
		r, tx := d.resource(t, name), begin(t, db)
		require.NoError(t, describe[int](t, d, name, "id", "mark").Claim(ctx, tx, 1, tokenB))

		stale := make(chan error, 1)
		go func() { stale <- r.Set(ctx, tokenA, "A") }()
		d.awaitWaiter(t, db, name)
		require.NoError(t, tx.Commit())
		require.ErrorIs(t, <-stale, fence.ErrStale)
		r.RequireValue(t, "")
	})
}

// The holder's second claim changes nothing, and must lock the row all the same.
func TestTheNextHolderWaitsAndThenSeesEveryWrite(t *testing.T) {
	t.Parallel()
	onEach(t, sqlDatabases, func(t *testing.T, d database) {
		ctx, db := rig.Context(t), d.open(t)
		name, other := newTable(t, db), newTable(t, db)
		table := describe[int](t, d, name, "id", "mark")
		require.NoError(t, table.Do(ctx, db, 1, tokenA, nothing))
		tx := begin(t, db)
		require.NoError(t, table.Claim(ctx, tx, 1, tokenA))

		var seen string
		next := make(chan error, 1)
		go func() {
			next <- table.Do(ctx, db, 1, tokenB, func(tx *sql.Tx) error {
				return tx.QueryRowContext(ctx, "SELECT value FROM "+other).Scan(&seen)
			})
		}()
		d.awaitWaiter(t, db, name)
		_, err := tx.ExecContext(ctx, "UPDATE "+other+" SET value = 'A'")
		require.NoError(t, err)
		require.NoError(t, tx.Commit())
		require.NoError(t, <-next)
		require.Equal(t, "A", seen)
	})
}

func TestSQLNamesAndKeysStayText(t *testing.T) {
	t.Parallel()
	onEach(t, sqlDatabases, func(t *testing.T, d database) {
		ctx, db := rig.Context(t), d.open(t)
		quoted := func(name string) string { return d.pick(`"`+name+`"`, "`"+name+"`") }
		schema, mark := newName()+" Shop", `$2 ? 'mark $$ {key} %s \`+d.pick("`", `"`)
		name := quoted(schema) + "." + quoted("order; --")
		execute(t, db, "CREATE SCHEMA "+quoted(schema),
			"CREATE TABLE "+name+" ("+quoted("user")+" varchar(20) PRIMARY KEY, "+quoted(mark)+" bigint)",
			"INSERT INTO "+name+" VALUES ('it''s', 0), ('other', 0)")
		table := describe[string](t, d, schema+". order; -- ", " user", mark)
		execute(t, db, table.TriggerSQL())

		refusal := errors.New("no")
		require.NoError(t, table.Do(ctx, db, "it's", tokenB, nothing))
		require.ErrorIs(t, table.Do(ctx, db, "it's", tokenA, nothing), fence.ErrStale)
		require.ErrorIs(t, table.Do(ctx, db, "other", tokenB, func(*sql.Tx) error { return refusal }), refusal)
		require.NoError(t, table.Do(ctx, db, "other", tokenA, nothing), "rows are apart, and the failed claim was rolled back")
		require.ErrorIs(t, table.Do(ctx, db, "' OR ''='", tokenB, nothing), sql.ErrNoRows)
		require.ErrorIs(t, table.Update(ctx, db, "missing", nothing), sql.ErrNoRows)

		_, err := db.ExecContext(ctx, "UPDATE "+name+" SET "+quoted(mark)+" = 1 WHERE "+quoted("user")+" = 'other'")
		require.ErrorContains(t, err, "cannot fall from 1798778328000001 to 1")
	})
}

func TestTablesWithLongNamesThatStartAlikeEachGetATrigger(t *testing.T) {
	t.Parallel()
	onEach(t, sqlDatabases, func(t *testing.T, d database) {
		db, start := d.open(t), newName()+strings.Repeat("n", 57)
		for _, name := range []string{start + "a", start + "b"} {
			execute(t, db, "CREATE TABLE "+name+" (id int, mark bigint)", "INSERT INTO "+name+" VALUES (1, 400)",
				describe[int](t, d, name, "id", "mark").TriggerSQL())
			_, err := db.ExecContext(t.Context(), "UPDATE "+name+" SET mark = 300")
			require.ErrorContains(t, err, "cannot fall")
		}
	})
}
