package dbtest

import (
	"database/sql"
	"io"
	"net"
	"net/rpc"
	"net/rpc/jsonrpc"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/compat/release"
	"github.com/quorate/quorate/internal/testbed/compat/testdata/driver"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock/fence"
)

const root = ".."

// version is a client of a released version or of the work tree; see package compat.
type version struct{ rpc *rpc.Client }

func runReleased(t *testing.T, r release.Release) io.ReadWriteCloser {
	r.RequireHistory(t, root)
	program, err := r.BuildDriver(root, t.TempDir())
	require.NoError(t, err)
	return release.Run(t, program)
}

func runCurrent(t *testing.T) io.ReadWriteCloser {
	near, far := net.Pipe()
	served := make(chan error, 1)
	go func() { served <- driver.Serve(far) }()
	t.Cleanup(func() { assert.NoError(t, <-served) })
	return near
}

func openVersion(t *testing.T, conn io.ReadWriteCloser, masters *rig.Rig) version {
	client := jsonrpc.NewClient(conn)
	t.Cleanup(func() { _ = client.Close() })
	require.NoError(t, client.Call("Driver.Open", driver.Config{Masters: masters.Addrs(), MaxTTL: masters.MaxTTL}, nil))
	t.Cleanup(func() { assert.NoError(t, client.Call("Driver.Close", driver.None{}, nil)) })
	return version{client}
}

// token locks and unlocks a name.
func (v version) token(t *testing.T) int64 {
	var lease driver.Lease
	require.NoError(t, v.rpc.Call("Driver.Lock", driver.Request{Name: "row"}, &lease))
	require.NoError(t, v.rpc.Call("Driver.Unlock", lease, nil))
	return lease.Token
}

func (v version) appendToRow(key string, token int64, value string) error {
	access := driver.Access{Database: postgresURL(), Key: key, Token: token, Value: value}
	return driver.DecodeError(v.rpc.Call("Driver.AppendToRow", access, nil))
}

// rows are a fenced and a versioned row of one test.
type rows struct {
	db                *sql.DB
	fenced, versioned string
}

func insertRows(t *testing.T, db *sql.DB) rows {
	r := rows{db: db, fenced: t.Name() + " fenced", versioned: t.Name() + " versioned"}
	_, err := db.ExecContext(t.Context(), `INSERT INTO resources (id) VALUES ($1), ($2)`, r.fenced, r.versioned)
	require.NoError(t, err)
	return r
}

// begin has one version write both rows, with a token above the one that it returns.
func (r rows) begin(t *testing.T, writer version) (stale int64) {
	stale = writer.token(t)
	require.NoError(t, writer.appendToRow(r.fenced, writer.token(t), "a"))
	require.NoError(t, writer.appendToRow(r.versioned, 0, "a"))
	return stale
}

// requireContinued has another version go on where begin stopped.
func (r rows) requireContinued(t *testing.T, reader version, stale int64) {
	next := reader.token(t)
	require.ErrorIs(t, reader.appendToRow(r.fenced, stale, "stale"), fence.ErrStale)
	require.NoError(t, reader.appendToRow(r.fenced, next, "b"))
	require.NoError(t, reader.appendToRow(r.versioned, 0, "b"))
	for key, wantMark := range map[string]int64{r.fenced: next, r.versioned: 2} {
		var value string
		var mark int64
		found := r.db.QueryRowContext(t.Context(), `SELECT value, mark FROM resources WHERE id = $1`, key)
		require.NoError(t, found.Scan(&value, &mark))
		require.Equal(t, "ab", value, key)
		require.Equal(t, wantMark, mark, key)
	}
}

func TestRowsServeEveryVersion(t *testing.T) {
	t.Parallel()
	db, masters := onPostgres.open(t), rig.New(t, 1, time.Minute)
	execute(t, db, "DROP TABLE IF EXISTS resources", driver.Schema)

	t.Run("the first release has exited", func(t *testing.T) {
		release.First.RequireHistory(t, root)
		r := insertRows(t, db)
		var stale int64
		require.True(t, t.Run("it writes", func(t *testing.T) {
			stale = r.begin(t, openVersion(t, runReleased(t, release.First), masters))
		}))
		r.requireContinued(t, openVersion(t, runCurrent(t), masters), stale)
	})

	released, current := openVersion(t, runReleased(t, release.Latest), masters), openVersion(t, runCurrent(t), masters)
	share := func(t *testing.T, writer, reader version) {
		r := insertRows(t, db)
		r.requireContinued(t, reader, r.begin(t, writer))
	}
	t.Run("released first", func(t *testing.T) { share(t, released, current) })
	t.Run("current first", func(t *testing.T) { share(t, current, released) })
}
