package dbtest

import (
	"testing"

	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/rig"
)

// requireTriggerError checks the error that the manual promises.
func (d database) requireTriggerError(t *testing.T, err error, message string) {
	t.Helper()
	if d.driver == "mysql" {
		var refusal *mysql.MySQLError
		require.ErrorAs(t, err, &refusal)
		require.Equal(t, []string{"45000", message}, []string{string(refusal.SQLState[:]), refusal.Message})
		return
	}
	var refusal *pgconn.PgError
	require.ErrorAs(t, err, &refusal)
	require.Equal(t, []string{"23514", message}, []string{refusal.Code, refusal.Message})
}

func TestTheTriggerRefusesAFallingTokenFromAnyWriter(t *testing.T) {
	t.Parallel()
	onEach(t, sqlDatabases, func(t *testing.T, d database) {
		db := d.open(t)
		name := newTable(t, db)
		execute(t, db, describe[int](t, d, name, "id", "mark").TriggerSQL(), "UPDATE "+name+" SET mark = 400")

		upsert := "INSERT INTO " + name + " VALUES (1, 'lost', 300) " + d.pick("ON CONFLICT (id) DO UPDATE SET", "ON DUPLICATE KEY UPDATE")
		for _, write := range []struct{ statement, to string }{
			{"UPDATE " + name + " SET value = 'lost', mark = 399", "399"},
			{"UPDATE " + name + " SET value = 'lost', mark = NULL", "0"},
			{d.pick("UPDATE ", "UPDATE IGNORE ") + name + " SET value = 'lost', mark = 0", "0"},
			{upsert + " value = 'lost', mark = 300", "300"},
		} {
			_, err := db.ExecContext(t.Context(), write.statement)
			d.requireTriggerError(t, err, "fence: the token cannot fall from 400 to "+write.to)
		}
		requireMark(t, db, name, 400)
		d.resource(t, name).RequireValue(t, "")
	})
}

func TestTheTriggerAdmitsAMarkThatStaysOrRises(t *testing.T) {
	t.Parallel()
	onEach(t, sqlDatabases, func(t *testing.T, d database) {
		ctx, db := rig.Context(t), d.open(t)
		name := newTable(t, db)
		table := describe[int](t, d, name, "id", "mark")
		execute(t, db, table.TriggerSQL(), "UPDATE "+name+" SET value = 'a'", "UPDATE "+name+" SET mark = 0")
		require.NoError(t, table.Update(ctx, db, 1, nothing))
		requireMark(t, db, name, 1)
		require.NoError(t, table.Do(ctx, db, 1, 400, nothing))
		execute(t, db, "UPDATE "+name+" SET value = 'b', mark = 400")
		d.resource(t, name).RequireValue(t, "b")
	})
}

// The manual states this limit.
func TestTheTriggerDoesNotSeeAReplace(t *testing.T) {
	t.Parallel()
	db := onMariaDB.open(t)
	name := createTable(t, db, "id int PRIMARY KEY, mark bigint", "(1, 400)")
	execute(t, db, describe[int](t, onMariaDB, name, "id", "mark").TriggerSQL(), "REPLACE INTO "+name+" VALUES (1, 300)")
	requireMark(t, db, name, 300)
}

func TestTheTriggerRefusesARowThatChangesItsPartition(t *testing.T) {
	t.Parallel()
	db, name := onPostgres.open(t), newName()
	execute(t, db, "CREATE TABLE "+name+" (id int, paid bool, mark bigint) PARTITION BY LIST (paid)",
		"CREATE TABLE "+name+"_open PARTITION OF "+name+" FOR VALUES IN (false)",
		"CREATE TABLE "+name+"_paid PARTITION OF "+name+" FOR VALUES IN (true)",
		"INSERT INTO "+name+" VALUES (1, false, 400)",
		describe[int](t, onPostgres, name, "id", "mark").TriggerSQL())
	_, err := db.ExecContext(t.Context(), "UPDATE "+name+" SET paid = true, mark = 300")
	onPostgres.requireTriggerError(t, err, "fence: the token cannot fall from 400 to 300")
}
