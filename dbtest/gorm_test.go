package dbtest

import (
	"database/sql"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	gormmysql "gorm.io/driver/mysql"
	gormpostgres "gorm.io/driver/postgres"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock/fence"
)

// record is a row of newTable.
type record struct {
	ID    int
	Value string
	Mark  int64
}

func (d database) openGORM(db *sql.DB, config gorm.Config) *gorm.DB {
	dialector := gormpostgres.New(gormpostgres.Config{Conn: db})
	if d.driver == "mysql" {
		dialector = gormmysql.New(gormmysql.Config{Conn: db})
	}
	config.Logger = logger.Discard
	orm, err := gorm.Open(dialector, &config)
	check(err)
	return orm
}

func TestARowLoadedBeforeTheClaimCannotBeSavedWhole(t *testing.T) {
	t.Parallel()
	onEach(t, sqlDatabases, func(t *testing.T, d database) {
		ctx, db := rig.Context(t), d.open(t)
		name, orm := newTable(t, db), d.openGORM(db, gorm.Config{})
		table := describe[int](t, d, name, "id", "mark")
		loadClaimAndSave := func() error {
			require.NoError(t, table.Do(ctx, db, 1, 300, nothing))
			var loaded record
			require.NoError(t, orm.Table(name).First(&loaded, 1).Error)
			require.NoError(t, table.Do(ctx, db, 1, 400, nothing))
			loaded.Value += "x"
			return orm.Table(name).Save(&loaded).Error
		}

		require.NoError(t, loadClaimAndSave(), "there is no trigger yet")
		requireMark(t, db, name, 300)

		require.NoError(t, orm.Exec(table.TriggerSQL()).Error)
		d.requireTriggerError(t, loadClaimAndSave(), "fence: the token cannot fall from 400 to 300")
		requireMark(t, db, name, 400)
		d.resource(t, name).RequireValue(t, "x")
		require.ErrorIs(t, table.Do(ctx, db, 1, 300, nothing), fence.ErrStale)
	})
}

func TestGORMWritesInTheTransactionOfTheClaim(t *testing.T) {
	t.Parallel()
	onEach(t, sqlDatabases, func(t *testing.T, d database) {
		for _, prepare := range []bool{false, true} {
			ctx, db := rig.Context(t), d.open(t)
			name, orm := newTable(t, db), d.openGORM(db, gorm.Config{PrepareStmt: prepare})
			table := describe[int](t, d, name, "id", "mark")
			execute(t, db, table.TriggerSQL())
			appendX := func(token int64, outcome error) error {
				return table.Do(ctx, db, 1, token, func(tx *sql.Tx) error {
					claimed := orm.WithContext(ctx)
					claimed.Statement.ConnPool = tx
					var row record
					require.NoError(t, claimed.Table(name).First(&row, 1).Error)
					row.Value += "x"
					require.NoError(t, claimed.Table(name).Save(&row).Error)
					return outcome
				})
			}

			refusal := errors.New("no")
			require.NoError(t, appendX(tokenB, nil))
			require.ErrorIs(t, appendX(tokenB, refusal), refusal)
			require.ErrorIs(t, appendX(tokenA, nil), fence.ErrStale)
			var row record
			require.NoError(t, orm.Table(name).First(&row, 1).Error, "orm itself is in no transaction")
			require.Equal(t, record{ID: 1, Value: "x", Mark: tokenB}, row)
		}
	})
}
