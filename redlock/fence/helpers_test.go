package fence_test

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/postgres"
	"github.com/quorate/quorate/redlock/fence"
)

// Tokens that differ only past the 14 digits that Lua prints.
const tokenA, tokenB int64 = 1798778328000001, 1798778328000002

var (
	sharedPostgres *postgres.Server
	startPostgres  = sync.OnceValue(func() (err error) {
		sharedPostgres, err = postgres.Start(context.Background())
		return err
	})
	tables atomic.Int64
)

func TestMain(m *testing.M) {
	m.Run()
	if sharedPostgres != nil {
		_ = sharedPostgres.Close()
	}
}

// resource is one fenced or versioned value.
type resource struct {
	address string // for open, in any process
	get     func(ctx context.Context, token int64) (string, error)
	set     func(ctx context.Context, token int64, value string) error
	update  func(ctx context.Context, change func(string) (string, error)) error
	peek    func(ctx context.Context) (string, error)
}

func onEachStore(t *testing.T, test func(*testing.T, resource)) {
	for name, create := range map[string]func(*testing.T) string{
		"Redis":      func(t *testing.T) string { return "redis " + bedtest.Master(t).Addr() },
		"PostgreSQL": func(t *testing.T) string { return "sql " + newTable(t) + " " + sharedPostgres.URL() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, open(t, create(t)))
		})
	}
}

func open(t *testing.T, address string) (r resource) {
	if words := strings.Fields(address); words[0] == "redis" {
		r = redisResource(connect(t, words[1]), "key")
	} else {
		r = sqlResource(t, openDB(t, words[2]), words[1])
	}
	r.address = address
	return r
}

// connect returns a client with go-redis's defaults, which send a script again.
func connect(t *testing.T, addr string) *redis.Client {
	rdb := redis.NewClient(&redis.Options{Addr: addr})
	t.Cleanup(func() { _ = rdb.Close() })
	return rdb
}

func redisResource(rdb redis.UniversalClient, key string) resource {
	return resource{
		get: func(ctx context.Context, token int64) (string, error) { return fence.Get(ctx, rdb, key, token) },
		set: func(ctx context.Context, token int64, value string) error {
			return fence.Set(ctx, rdb, key, token, value)
		},
		update: func(ctx context.Context, change func(string) (string, error)) error {
			return fence.Update(ctx, rdb, key, change)
		},
		peek: func(ctx context.Context) (string, error) { return fence.Peek(ctx, rdb, key) },
	}
}

func openDB(t *testing.T, url string) *sql.DB {
	db, err := sql.Open("pgx", url)
	require.NoError(t, err)
	db.SetMaxIdleConns(8)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func database(t *testing.T) *sql.DB {
	require.NoError(t, startPostgres())
	return openDB(t, sharedPostgres.URL())
}

// newTable creates a table whose row 1 is empty, and has a NULL mark.
func newTable(t *testing.T) string {
	name := fmt.Sprintf("t%d_%d", os.Getpid(), tables.Add(1))
	_, err := database(t).ExecContext(t.Context(), fmt.Sprintf(
		`CREATE TABLE %[1]s (id int PRIMARY KEY, value text, mark bigint); INSERT INTO %[1]s VALUES (1, '', NULL)`, name))
	require.NoError(t, err)
	return name
}

func sqlResource(t *testing.T, db *sql.DB, name string) resource {
	table, err := fence.NewTable[int](name, "id", "mark")
	require.NoError(t, err)
	read := "SELECT value FROM " + name
	write := func(ctx context.Context, tx *sql.Tx, value string) error {
		_, err := tx.ExecContext(ctx, "UPDATE "+name+" SET value = $1", value)
		return err
	}
	return resource{
		get: func(ctx context.Context, token int64) (value string, err error) {
			err = table.Do(ctx, db, 1, token, func(tx *sql.Tx) error { return tx.QueryRowContext(ctx, read).Scan(&value) })
			return value, err
		},
		set: func(ctx context.Context, token int64, value string) error {
			return table.Do(ctx, db, 1, token, func(tx *sql.Tx) error { return write(ctx, tx, value) })
		},
		update: func(ctx context.Context, change func(string) (string, error)) error {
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
		peek: func(ctx context.Context) (value string, err error) {
			err = db.QueryRowContext(ctx, read).Scan(&value)
			return value, err
		},
	}
}

func (r resource) requireValue(t *testing.T, want string) {
	t.Helper()
	value, err := r.peek(t.Context())
	require.NoError(t, err)
	require.Equal(t, want, value)
}

func appendX(old string) (string, error) { return old + "x", nil }
