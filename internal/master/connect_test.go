package master

import (
	"crypto/tls"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/faults"
	"github.com/quorate/quorate/internal/server"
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

// A lane that waited for ever on a silent connection would hold up every lock. go-redis
// turns read_timeout=0 in a URL into a negative value, which means no limit.
func TestOwnClientHasTimeoutsWhateverItsOptionsSay(t *testing.T) {
	t.Parallel()
	m := &Master{}
	m.Config = &server.Config{Timeout: 700 * time.Millisecond}
	client := m.connect(redis.Options{ReadTimeout: -1, WriteTimeout: -1}, "127.0.0.1:1", redis.NewClient)
	defer client.Close()
	require.Equal(t, m.Timeout, client.Options().ReadTimeout)
	require.Equal(t, m.Timeout, client.Options().WriteTimeout)
}
