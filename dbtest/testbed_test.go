package dbtest

import (
	"database/sql"
	"net"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/postgres"
)

func TestPostgresServesOnLoopbackUntilClosed(t *testing.T) {
	t.Parallel()
	server, err := postgres.Start(t.Context(), "max_connections=17")
	require.NoError(t, err)
	defer server.Close()
	db, err := sql.Open("pgx", server.URL())
	require.NoError(t, err)
	defer db.Close()

	var listens, connections, data string
	require.NoError(t, db.QueryRowContext(t.Context(), `SELECT current_setting('listen_addresses'),
		current_setting('max_connections'), current_setting('data_directory')`).Scan(&listens, &connections, &data))
	require.Equal(t, []string{"127.0.0.1", "17"}, []string{listens, connections})

	require.NoError(t, server.Close())
	require.NoDirExists(t, data)
	_, err = net.Dial("tcp", server.Addr())
	require.Error(t, err)
}

func TestMariaDBServesOnLoopback(t *testing.T) {
	t.Parallel()
	var listens string
	require.NoError(t, onMariaDB.open(t).QueryRowContext(t.Context(), "SELECT @@bind_address").Scan(&listens))
	require.Equal(t, "127.0.0.1", listens)
}
