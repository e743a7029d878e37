package master

import (
	"crypto/tls"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/faults"
	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
)

func TestAWriteAfterTheServerHasHungUpShowsItsRefusal(t *testing.T) {
	t.Parallel()
	ca := bedtest.CA(t)
	config, err := ca.ClientConfig()
	require.NoError(t, err)
	config.Certificates = nil
	conn, err := tls.Dial("tcp", bedtest.Master(t, testbed.WithMutualTLS(ca, "127.0.0.1")).TLSAddr(), config)
	require.NoError(t, err)
	defer conn.Close()
	require.Eventually(t, func() bool {
		_, err = tlsConn{conn}.Write([]byte("PING\r\n"))
		return err != nil
	}, 30*time.Second, time.Millisecond)
	require.Equal(t, faults.CauseTLS, faults.CauseOf(err), "%v", err)
}
