package dbtest

import (
	"io"
	"net"
	"net/rpc"
	"net/rpc/jsonrpc"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/compat/release"
	"github.com/quorate/quorate/internal/compat/testdata/driver"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock/fence"
)

const root = ".."

// version is a client of the released version or of the work tree; see package compat.
type version struct{ rpc *rpc.Client }

func runReleased(t *testing.T) io.ReadWriteCloser {
	release.RequireHistory(t, root)
	program, err := release.BuildDriver(root, t.TempDir())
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

func TestRowsServeBothVersions(t *testing.T) {
	t.Parallel()
	db, masters := onPostgres.open(t), rig.New(t, 1, time.Minute)
	released, current := openVersion(t, runReleased(t), masters), openVersion(t, runCurrent(t), masters)
	execute(t, db, "DROP TABLE IF EXISTS resources", driver.Schema)

	share := func(t *testing.T, writer, reader version) {
		fenced, versioned := t.Name()+" fenced", t.Name()+" versioned"
		_, err := db.ExecContext(t.Context(), `INSERT INTO resources (id) VALUES ($1), ($2)`, fenced, versioned)
		require.NoError(t, err)
		requireRow := func(key, wantValue string, wantMark int64) {
			t.Helper()
			var value string
			var mark int64
			found := db.QueryRowContext(t.Context(), `SELECT value, mark FROM resources WHERE id = $1`, key)
			require.NoError(t, found.Scan(&value, &mark))
			require.Equal(t, wantValue, value)
			require.Equal(t, wantMark, mark)
		}

		stale, valid, next := reader.token(t), writer.token(t), reader.token(t)
		require.NoError(t, writer.appendToRow(fenced, valid, "a"))
		require.ErrorIs(t, reader.appendToRow(fenced, stale, "stale"), fence.ErrStale)
		require.NoError(t, reader.appendToRow(fenced, next, "b"))
		requireRow(fenced, "ab", next)

		require.NoError(t, writer.appendToRow(versioned, 0, "a"))
		require.NoError(t, reader.appendToRow(versioned, 0, "b"))
		requireRow(versioned, "ab", 2)
	}
	t.Run("released first", func(t *testing.T) { share(t, released, current) })
	t.Run("current first", func(t *testing.T) { share(t, current, released) })
}
