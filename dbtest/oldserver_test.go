package dbtest

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/fencetest"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock/fence"
)

// onOldMariaDB stands for a server that has no innodb_snapshot_isolation, as MySQL has none.
// Its driver misspells that name, so the refusal is the real server's.
var onOldMariaDB = database{name: "OldMariaDB", driver: "old", source: onMariaDB.source}

func init() { sql.Register(onOldMariaDB.driver, oldDriver{}) }

type oldDriver struct{}

func (oldDriver) Open(source string) (driver.Conn, error) {
	conn, err := mysql.MySQLDriver{}.Open(source)
	if err != nil {
		return nil, err
	}
	return oldConn{conn}, nil
}

type oldConn struct{ driver.Conn }

func (c oldConn) Prepare(query string) (driver.Stmt, error) {
	return c.Conn.Prepare(strings.ReplaceAll(query, "innodb_snapshot_isolation", "innodb_no_such_setting"))
}

func (c oldConn) BeginTx(ctx context.Context, opts driver.TxOptions) (driver.Tx, error) {
	return c.Conn.(driver.ConnBeginTx).BeginTx(ctx, opts)
}

func TestAServerWithNoSnapshotIsolationLocksForAnUpdate(t *testing.T) {
	t.Parallel()
	ctx, db := rig.Context(t), onOldMariaDB.open(t)
	name := newTable(t, db)
	require.NoError(t, describe[int](t, onOldMariaDB, name, "id", "mark").Update(ctx, db, 1, func(*sql.Tx) error {
		_, err := db.ExecContext(ctx, "SELECT 1 FROM "+name+" FOR UPDATE NOWAIT")
		require.ErrorContains(t, err, "Lock wait timeout")
		return nil
	}))
	fencetest.RequireNoLostUpdate(t, onOldMariaDB.resource(t, name))
}

func TestAServerWithNoSnapshotIsolationTakesAClaim(t *testing.T) {
	t.Parallel()
	ctx, db := rig.Context(t), onOldMariaDB.open(t)
	name, tx := newTable(t, db), begin(t, db)
	table := describe[int](t, onOldMariaDB, name, "id", "mark")
	require.NoError(t, table.Claim(ctx, tx, 1, 400))
	require.ErrorIs(t, table.Claim(ctx, tx, 1, 300), fence.ErrStale)
	require.NoError(t, tx.Commit())
	requireMark(t, db, name, 400)
}
