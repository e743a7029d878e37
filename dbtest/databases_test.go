package dbtest

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"sync"
	"sync/atomic"
	"testing"

	_ "github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5/pgxpool"
	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/mariadb"
	"github.com/quorate/quorate/internal/testbed/postgres"
	"github.com/quorate/quorate/redlock/fence"
)

// All tests share one server of each kind, which starts when it is first needed.
var (
	sharedPostgres *postgres.Server
	sharedMariaDB  *mariadb.Server

	postgresURL = sync.OnceValue(func() string {
		var err error
		sharedPostgres, err = postgres.Start(context.Background())
		check(err)
		return sharedPostgres.URL()
	})
	mariaDBDSN = sync.OnceValue(func() string {
		var err error
		sharedMariaDB, err = mariadb.Start(context.Background())
		check(err)
		return sharedMariaDB.DSN()
	})

	tables atomic.Int64
)

func TestMain(m *testing.M) {
	m.Run()
	if sharedPostgres != nil {
		check(sharedPostgres.Close())
	}
	if sharedMariaDB != nil {
		check(sharedMariaDB.Close())
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// database is one way to reach a server.
type database struct {
	name, driver string
	source       func() string
	native       bool // fence is given pgx's own pool
}

var (
	onPostgres = database{name: "PostgreSQL", driver: "pgx", source: postgresURL}
	onPgx      = database{name: "pgxpool", driver: "pgx", source: postgresURL, native: true}
	onMariaDB  = database{name: "MariaDB", driver: "mysql", source: func() string {
		return mariaDBDSN() + "?innodb_snapshot_isolation=OFF" // the default differs by version
	}}
	// Every setting that bears on fence's SQL is the other way here.
	onOtherMariaDB = database{name: "OtherMariaDB", driver: "mysql", source: func() string {
		return mariaDBDSN() + "?clientFoundRows=true&interpolateParams=true&innodb_snapshot_isolation=ON&sql_mode='ANSI_QUOTES'"
	}}

	mariaDBs     = []database{onMariaDB, onOtherMariaDB}
	sqlDatabases = []database{onPostgres, onMariaDB, onOtherMariaDB}
	allDatabases = []database{onPostgres, onPgx, onMariaDB, onOtherMariaDB}
)

func onEach(t *testing.T, databases []database, test func(*testing.T, database)) {
	for _, d := range databases {
		t.Run(d.name, func(t *testing.T) {
			t.Parallel()
			test(t, d)
		})
	}
}

// pick returns the one of two texts that is meant for this database.
func (d database) pick(forPostgres, forMySQL string) string {
	if d.driver != "pgx" {
		return forMySQL
	}
	return forPostgres
}

func (d database) open(t *testing.T) *sql.DB {
	db, err := sql.Open(d.driver, d.source())
	require.NoError(t, err)
	db.SetMaxIdleConns(8)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func (d database) openPool(t *testing.T) *pgxpool.Pool {
	pool, err := pgxpool.New(t.Context(), d.source())
	require.NoError(t, err)
	t.Cleanup(pool.Close)
	return pool
}

func describe[K any](t *testing.T, d database, name, keyColumn, markColumn string) *fence.Table[K] {
	newTable := fence.NewTable[K]
	if d.driver != "pgx" {
		newTable = fence.NewMySQLTable[K]
	}
	table, err := newTable(name, keyColumn, markColumn)
	require.NoError(t, err)
	return table
}

func newName() string { return fmt.Sprintf("t%04d", tables.Add(1)) }

// createTable creates a table with those columns and rows, and returns its name.
func createTable(t *testing.T, db *sql.DB, columns, rows string) string {
	name := newName()
	execute(t, db, "CREATE TABLE "+name+" ("+columns+")", "INSERT INTO "+name+" VALUES "+rows)
	return name
}

// newTable creates a table whose row 1 is empty, and has a NULL mark.
func newTable(t *testing.T, db *sql.DB) string {
	return createTable(t, db, "id int PRIMARY KEY, value text, mark bigint", "(1, '', NULL)")
}

func execute(t *testing.T, db *sql.DB, statements ...string) {
	t.Helper()
	for _, statement := range statements {
		_, err := db.ExecContext(t.Context(), statement)
		require.NoError(t, err, statement)
	}
}

func begin(t *testing.T, db *sql.DB) *sql.Tx {
	tx, err := db.BeginTx(t.Context(), nil)
	require.NoError(t, err)
	return tx // rolled back as the test's context ends
}

func requireMark(t *testing.T, db *sql.DB, table string, want int64) {
	t.Helper()
	var mark int64
	require.NoError(t, db.QueryRowContext(t.Context(), "SELECT COALESCE(MAX(mark), 0) FROM "+table).Scan(&mark))
	require.Equal(t, want, mark)
}

func nothing(*sql.Tx) error { return nil }
