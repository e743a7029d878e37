package postgres_test

import (
	"database/sql"
	"net"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/postgres"
)

func TestServesOnLoopbackUntilClosed(t *testing.T) {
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

func TestABadSettingIsNamed(t *testing.T) {
	t.Parallel()
	_, err := postgres.Start(t.Context(), "no_such_setting=1")
	require.ErrorContains(t, err, "no_such_setting")
}
