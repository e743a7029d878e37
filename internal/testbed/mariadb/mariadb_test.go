package mariadb

import (
	"net"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestServesUntilClosed(t *testing.T) {
	server, err := Start(t.Context())
	require.NoError(t, err)
	defer server.Close()
	conn, err := net.Dial("tcp", server.Addr())
	require.NoError(t, err)
	require.NoError(t, conn.Close())

	require.NoError(t, server.Close())
	require.NoDirExists(t, server.dir)
	_, err = net.Dial("tcp", server.Addr())
	require.Error(t, err)
}
