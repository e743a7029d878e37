package dbtest

import (
	"database/sql/driver"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
	"github.com/quorate/quorate/redlock/fence"
)

func TestAClaimSeesPastItsSnapshot(t *testing.T) {
	t.Parallel()
	ctx, db := rig.Context(t), onMariaDB.open(t)
	name := newTable(t, db)
	table := describe[int](t, onMariaDB, name, "id", "mark")
	require.NoError(t, table.Do(ctx, db, 1, tokenA, nothing))

	tx := begin(t, db)
	requireSnapshot := func() {
		var mark int64
		require.NoError(t, tx.QueryRowContext(ctx, "SELECT mark FROM "+name).Scan(&mark))
		require.Equal(t, tokenA, mark)
	}
	requireSnapshot()
	require.NoError(t, table.Do(ctx, db, 1, tokenB, nothing))
	requireSnapshot()
	require.ErrorIs(t, table.Claim(ctx, tx, 1, tokenA), fence.ErrStale)
}

func TestAClaimThatComesFirstTakesNoSnapshot(t *testing.T) {
	t.Parallel()
	ctx, db := rig.Context(t), onMariaDB.open(t)
	name, other := newTable(t, db), newTable(t, db)
	table := describe[int](t, onMariaDB, name, "id", "mark")
	earlier, later := begin(t, db), begin(t, db)
	require.NoError(t, table.Claim(ctx, earlier, 1, tokenA))
	_, err := earlier.ExecContext(ctx, "UPDATE "+other+" SET mark = 7")
	require.NoError(t, err)

	claimed := make(chan error, 1)
	go func() { claimed <- table.Claim(ctx, later, 1, tokenB) }()
	onMariaDB.awaitWaiter(t, db, name)
	require.NoError(t, earlier.Commit())
	require.NoError(t, <-claimed)
	var seen int
	require.NoError(t, later.QueryRowContext(ctx, "SELECT mark FROM "+other).Scan(&seen))
	require.Equal(t, 7, seen)
}

func TestAKeyThatMatchesOnlyLooselyIsRefused(t *testing.T) {
	t.Parallel()
	onEach(t, mariaDBs, func(t *testing.T, d database) {
		type email string
		ctx, db := rig.Context(t), d.open(t)
		name := createTable(t, db, "id varchar(20) CHARACTER SET latin1 PRIMARY KEY, mark bigint", "('7Zoé', 0)")
		table := describe[email](t, d, name, "id", "mark")
		for _, key := range []email{"7zoé", "7Zoé "} {
			err := table.Do(ctx, db, key, tokenB, nothing)
			require.ErrorIs(t, err, redlock.ErrConfig)
			require.ErrorContains(t, err, `takes this key for "7Zoé"`)
			require.ErrorIs(t, table.Update(ctx, db, key, nothing), redlock.ErrConfig)
		}
		require.ErrorIs(t, describe[int](t, d, name, "id", "mark").Do(ctx, db, 7, tokenB, nothing), redlock.ErrConfig)
		require.ErrorIs(t, describe[uint](t, d, name, "id", "mark").Do(ctx, db, 7, tokenB, nothing), redlock.ErrConfig)
		require.ErrorIs(t, describe[string](t, d, newTable(t, db), "id", "mark").Do(ctx, db, "01", tokenB, nothing), redlock.ErrConfig)
		requireMark(t, db, name, 0)

		require.NoError(t, table.Do(ctx, db, "7Zoé", tokenA, nothing))
		requireMark(t, db, name, tokenA)
	})
}

func TestAClaimLowersNoRowThatMatchesLoosely(t *testing.T) {
	t.Parallel()
	onEach(t, mariaDBs, func(t *testing.T, d database) {
		ctx, db := rig.Context(t), d.open(t)
		name := createTable(t, db, "id varchar(20) PRIMARY KEY, mark bigint", "('7', 0), ('7.0', 900)")
		require.NoError(t, describe[int](t, d, name, "id", "mark").Do(ctx, db, 7, 500, nothing))
		require.ErrorIs(t, describe[string](t, d, name, "id", "mark").Do(ctx, db, "7.0", 600, nothing), fence.ErrStale)
	})
}

// shouted is stored otherwise than it is spelled.
type shouted string

func (s shouted) Value() (driver.Value, error) { return strings.ToUpper(string(s)), nil }

func TestKeysOfOtherTypesAreLeftToTheDriver(t *testing.T) {
	t.Parallel()
	onEach(t, mariaDBs, func(t *testing.T, d database) {
		ctx, db := rig.Context(t), d.open(t)
		name := createTable(t, db, "id varbinary(16) PRIMARY KEY, mark bigint", "('KEY', 0), (x'00ff', 0)")
		require.NoError(t, describe[[]byte](t, d, name, "id", "mark").Do(ctx, db, []byte{0, 0xff}, tokenA, nothing))
		requireMark(t, db, name, tokenA)
		require.NoError(t, describe[shouted](t, d, name, "id", "mark").Do(ctx, db, "key", tokenB, nothing))
		requireMark(t, db, name, tokenB)
	})
}

func TestAColumnTooNarrowForTheTokenIsRefused(t *testing.T) {
	t.Parallel()
	db := onOtherMariaDB.open(t) // not in strict mode
	name := createTable(t, db, "id int PRIMARY KEY, mark int", "(1, 0)")
	err := describe[int](t, onOtherMariaDB, name, "id", "mark").Do(rig.Context(t), db, 1, tokenA, nothing)
	require.ErrorIs(t, err, redlock.ErrConfig)
	require.ErrorContains(t, err, "kept 2147483647 in place of 1798778328000001; make it a BIGINT")
	requireMark(t, db, name, 0)
}

func TestATableWithNoTransactionsIsRefused(t *testing.T) {
	t.Parallel()
	onEach(t, mariaDBs, func(t *testing.T, d database) {
		ctx, db := rig.Context(t), d.open(t)
		for engine, schema := range map[string]string{"MyISAM": "", "Aria": "quorate.", "MEMORY": ""} {
			name := newName()
			table := describe[int](t, d, schema+name, "id", "mark")
			require.ErrorContains(t, table.Do(ctx, db, 1, 400, nothing), "doesn't exist")
			execute(t, db, "CREATE TABLE "+name+" (id int PRIMARY KEY, mark bigint) ENGINE = "+engine, "INSERT INTO "+name+" VALUES (1, 0)")
			tx := begin(t, db)
			for _, err := range []error{table.Do(ctx, db, 1, 400, nothing), table.Update(ctx, db, 1, nothing), table.Claim(ctx, tx, 1, 400)} {
				require.ErrorIs(t, err, redlock.ErrConfig)
				require.ErrorContains(t, err, engine)
			}
			require.NoError(t, tx.Rollback())
			requireMark(t, db, name, 0)

			execute(t, db, "ALTER TABLE "+name+" ENGINE = InnoDB")
			require.NoError(t, table.Do(ctx, db, 1, 400, nothing))
		}
	})
}

func TestAClaimIsRefusedIfItsSnapshotMissesThePreviousHolder(t *testing.T) {
	t.Parallel()
	onEach(t, mariaDBs, func(t *testing.T, d database) {
		for _, previous := range []int64{200, 300} { // the row has the first already
			ctx, db := rig.Context(t), d.open(t)
			name := createTable(t, db, "id int PRIMARY KEY, value text, mark bigint", "(1, '', 200)")
			tx := begin(t, db)
			require.NoError(t, tx.QueryRowContext(ctx, "SELECT value FROM "+name).Scan(new(string)))
			require.NoError(t, d.resource(t, name).Set(ctx, previous, "unseen"))
			err := describe[int](t, d, name, "id", "mark").Claim(ctx, tx, 1, 400)
			require.ErrorContains(t, err, "claim before the first read")
			requireMark(t, db, name, previous)
		}
	})
}

// A claim must take no snapshot itself, or the first of two would hide the second row's last holder.
func TestTwoClaimsInOneTransactionSeeBothPreviousHolders(t *testing.T) {
	t.Parallel()
	onEach(t, mariaDBs, func(t *testing.T, d database) {
		ctx, db := rig.Context(t), d.open(t)
		first, second, other := newTable(t, db), newTable(t, db), newTable(t, db)
		tx := begin(t, db)
		require.NoError(t, describe[int](t, d, first, "id", "mark").Claim(ctx, tx, 1, 400))
		require.NoError(t, d.guard(ctx, t, second).do(300, running("UPDATE "+other+" SET mark = 7")))
		require.NoError(t, describe[int](t, d, second, "id", "mark").Claim(ctx, tx, 1, 400))
		var seen int
		require.NoError(t, tx.QueryRowContext(ctx, "SELECT mark FROM "+other).Scan(&seen))
		require.Equal(t, 7, seen)
	})
}
