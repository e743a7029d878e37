package dbtest

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock/fence"
)

// serializable is PostgreSQL with another default isolation.
var serializable = []database{
	{name: "PostgreSQL", driver: "pgx", source: serializableURL},
	{name: "pgxpool", driver: "pgx", source: serializableURL, native: true},
}

func serializableURL() string { return postgresURL() + "&default_transaction_isolation=serializable" }

// together runs n calls at once, and joins their errors.
func together(n int, call func(i int) error) error {
	errs := make([]error, n)
	var calls sync.WaitGroup
	for i := range n {
		calls.Go(func() { errs[i] = call(i) })
	}
	calls.Wait()
	return errors.Join(errs...)
}

// meeting returns a function for each of two callers. Its first call waits for the other's.
func meeting(ctx context.Context) [2]func() {
	arrived := [2]chan struct{}{make(chan struct{}), make(chan struct{})}
	var meet [2]func()
	for i := range meet {
		meet[i] = sync.OnceFunc(func() {
			close(arrived[i])
			select {
			case <-arrived[1-i]:
			case <-ctx.Done():
			}
		})
	}
	return meet
}

// On MariaDB each order takes a shared lock on the item, which the other buyers' writes wait for.
func TestBuyersWhoseOrdersReferToTheItemAllSucceed(t *testing.T) {
	t.Parallel()
	onEach(t, allDatabases, func(t *testing.T, d database) {
		db, orders := d.open(t), newName()
		items := createTable(t, db, "id int PRIMARY KEY, stock int, mark bigint", "(1, 100, 0)")
		execute(t, db, "CREATE TABLE "+orders+" (item int, FOREIGN KEY (item) REFERENCES "+items+" (id))")
		item := d.guard(rig.Context(t), t, items)
		buy := running("INSERT INTO "+orders+" VALUES (1)", "UPDATE TBL SET stock = stock - 1")
		for range 25 { // in rounds, so that no buyer can lose all its attempts to the others' later orders
			require.NoError(t, together(4, func(int) error { return item.update(buy) }))
		}
		requireCount(t, db, orders, 100)
		requireCount(t, db, items+" WHERE stock = 0 AND mark = 100", 1)
	})
}

func TestAnUpdateThatDeadlocksIsTriedAgain(t *testing.T) {
	t.Parallel()
	onEach(t, allDatabases, func(t *testing.T, d database) {
		ctx, db := rig.Context(t), d.open(t)
		counters := createTable(t, db, "id int PRIMARY KEY, n int", "(0, 0), (1, 0)")
		count := func(id int) string { return fmt.Sprintf("UPDATE %s SET n = n + 1 WHERE id = %d", counters, id) }
		rows := []guardedRow{d.guard(ctx, t, newTable(t, db)), d.guard(ctx, t, newTable(t, db))}
		meet := meeting(ctx)
		require.NoError(t, together(2, func(i int) error {
			return rows[i].update(func(exec execer) error {
				if err := exec(count(i)); err != nil {
					return err
				}
				meet[i]()
				return exec(count(1 - i))
			})
		}))
		requireCount(t, db, counters+" WHERE n = 2", 2)
	})
}

func TestAnUpdateWhoseCommitFailsToSerializeIsTriedAgain(t *testing.T) {
	t.Parallel()
	onEach(t, serializable, func(t *testing.T, d database) {
		ctx, db := rig.Context(t), d.open(t)
		seats := createTable(t, db, "n bigint", "(0)")
		takeNextSeat := "INSERT INTO " + seats + " SELECT COUNT(*) FROM " + seats
		name := newTable(t, db)
		// The trigger is deferred, so the rival and this update come into conflict only at the commit.
		execute(t, db, "CREATE FUNCTION "+name+"() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN "+takeNextSeat+"; RETURN NULL; END $$",
			"CREATE CONSTRAINT TRIGGER seat AFTER UPDATE ON "+name+" INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION "+name+"()")
		rival := sync.OnceFunc(func() { execute(t, db, takeNextSeat) })
		require.NoError(t, d.guard(ctx, t, name).update(func(execer) error {
			rival()
			return nil
		}))
		requireCount(t, db, "(SELECT DISTINCT n FROM "+seats+") AS taken", 3)
		requireMark(t, db, name, 1)
	})
}

func TestAnUpdateDoesNotLoseToTheWritersOfAnotherRow(t *testing.T) {
	t.Parallel()
	onEach(t, allDatabases, func(t *testing.T, d database) {
		db := d.open(t)
		total := createTable(t, db, "id int PRIMARY KEY, n int", "(1, 0)")
		count := "UPDATE " + total + " SET n = n + 1"
		rivals := 0
		require.NoError(t, d.guard(rig.Context(t), t, newTable(t, db)).update(func(exec execer) error {
			execute(t, db, count)
			rivals++
			return exec(count)
		}))
		requireCount(t, db, fmt.Sprintf("%s WHERE n = %d", total, rivals+1), 1)
	})
}

func TestAnUpdateThatNoSnapshotProtectsLocksItsRow(t *testing.T) {
	t.Parallel()
	onEach(t, allDatabases, func(t *testing.T, d database) {
		ctx, db := rig.Context(t), d.open(t)
		name, other := newTable(t, db), newTable(t, db)
		attempts := 0
		require.NoError(t, d.guard(ctx, t, name).update(func(exec execer) error {
			attempts++
			_, err := db.ExecContext(ctx, "SELECT 1 FROM "+name+" FOR UPDATE NOWAIT")
			require.Equal(t, attempts > 1, err != nil, "attempt %d: %v", attempts, err)
			execute(t, db, fmt.Sprintf("UPDATE %s SET mark = %d", other, attempts))
			return exec("DELETE FROM " + other)
		}))
		require.Equal(t, 2, attempts)
	})
}

// Both number their order by the version, so the loser's insert fails before its version is checked.
func TestAnErrorThatALostRaceCausedIsNotTheResult(t *testing.T) {
	t.Parallel()
	onEach(t, allDatabases, func(t *testing.T, d database) {
		db := d.open(t)
		orders := createTable(t, db, "n int PRIMARY KEY", "(0)")
		row := d.guard(rig.Context(t), t, newTable(t, db))
		rival := sync.OnceFunc(func() { require.NoError(t, row.update(running("INSERT INTO "+orders+" VALUES (1)"))) })
		attempts := 0
		require.NoError(t, row.update(func(exec execer) error {
			attempts++
			rival()
			if err := exec(fmt.Sprintf("INSERT INTO %s VALUES (%d)", orders, attempts)); err != nil {
				return errors.New("the driver's error is hidden")
			}
			return nil
		}))
		requireCount(t, db, orders, 3)
	})
}

func TestAnUpdateThatFailsByItselfRunsOnce(t *testing.T) {
	t.Parallel()
	onEach(t, allDatabases, func(t *testing.T, d database) {
		attempts := 0
		err := d.guard(rig.Context(t), t, newTable(t, d.open(t))).update(func(exec execer) error {
			attempts++
			return exec("INSERT INTO TBL VALUES (1, 'Error 1213 (40001): twice', 0)")
		})
		require.ErrorContains(t, err, "uplicate")
		require.Equal(t, 1, attempts)
	})
}

func TestAnUpdateWhoseCommitIsNotAnsweredRunsOnce(t *testing.T) {
	t.Parallel()
	db := onPostgres.open(t)
	name, link := newTable(t, db), bedtest.Proxy(t, sharedPostgres.Addr())
	distant := onPostgres
	distant.source = func() string { return strings.Replace(postgresURL(), sharedPostgres.Addr(), link.Addr(), 1) }
	attempts := 0
	err := distant.guard(rig.Context(t), t, name).update(func(execer) error {
		attempts++
		if attempts == 1 {
			link.DropReplyTo("commit\x00")
		}
		return nil
	})
	require.Error(t, err)
	require.Equal(t, 1, attempts)
	requireMark(t, db, name, 1)
}

func TestAClaimThatFailsToSerializeGetsItsVerdict(t *testing.T) {
	t.Parallel()
	onEach(t, serializable, func(t *testing.T, d database) {
		for token, want := range map[int64]error{300: fence.ErrStale, 500: nil} {
			ctx, db := rig.Context(t), d.open(t)
			name, tx := newTable(t, db), begin(t, db)
			row := d.guard(ctx, t, name)
			require.NoError(t, describe[int](t, d, name, "id", "mark").Claim(ctx, tx, 1, 400))
			verdict := make(chan error, 1)
			go func() { verdict <- row.do(token, running()) }()
			d.awaitWaiter(t, db, name)
			require.NoError(t, tx.Commit())
			require.ErrorIs(t, <-verdict, want)
		}
	})
}

func TestUpdateLeavesItsConnectionAsItWas(t *testing.T) {
	t.Parallel()
	onEach(t, mariaDBs, func(t *testing.T, d database) {
		db := d.open(t)
		db.SetMaxOpenConns(1)
		table := describe[int](t, d, newTable(t, db), "id", "mark")
		settings := func() (text string) {
			const query = "SELECT CONCAT(@@innodb_snapshot_isolation, @@tx_isolation, @@in_transaction)"
			require.NoError(t, db.QueryRowContext(rig.Context(t), query).Scan(&text))
			return text
		}
		before := settings()
		require.NoError(t, table.Update(t.Context(), db, 1, nothing))
		require.Equal(t, before, settings())

		require.Panics(t, func() { _ = table.Update(t.Context(), db, 1, func(*sql.Tx) error { panic("no") }) })
		require.Equal(t, before, settings())

		ctx, cancel := context.WithCancel(t.Context())
		require.ErrorIs(t, table.Update(ctx, db, 1, func(*sql.Tx) error { cancel(); return nil }), context.Canceled)
		require.Equal(t, before, settings())
	})
}

// pgx gives a savepoint for a transaction inside another, and that can have no snapshot of its own.
func TestAnUpdateInsideATransactionOfPgxLocksItsRow(t *testing.T) {
	t.Parallel()
	ctx, db := rig.Context(t), onPgx.open(t)
	name := newTable(t, db)
	require.NoError(t, pgx.BeginFunc(ctx, onPgx.openPool(t), func(outer pgx.Tx) error {
		return pgxTable(t, name).Update(ctx, outer, 1, func(pgx.Tx) error {
			_, err := db.ExecContext(ctx, "SELECT 1 FROM "+name+" FOR UPDATE NOWAIT")
			require.ErrorContains(t, err, "could not obtain lock")
			return nil
		})
	}))
	requireMark(t, db, name, 1)
}
