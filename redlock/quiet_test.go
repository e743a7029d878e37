package redlock_test

import (
	"crypto/tls"
	"log/slog"
	"runtime"
	"sync/atomic"
	"testing"
	"weak"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

// A client that only looks has no heartbeat, and so comes to rest at once. internal/testbed/sim shows
// that any other does after a minute.
func TestClientAtRestIsCollectedThoughItWasNeverClosed(t *testing.T) {
	t.Parallel()
	borrowed := redis.NewClient(&redis.Options{Addr: rig.New(t, 1, longTTL).Addrs()[0]})
	defer borrowed.Close()
	c, err := redlock.New([]redis.UniversalClient{borrowed}, redlock.WithMaxTTL(longTTL), redlock.WithLogger(slog.New(slog.DiscardHandler)))
	require.NoError(t, err)
	_, err = c.Status(t.Context())
	require.NoError(t, err)

	left := weak.Make(c)
	pollUntil(t, "the client is collected", func() bool {
		runtime.GC()
		return left.Value() == nil
	})
}

func TestLookUpsResumeTheTLSSession(t *testing.T) {
	t.Parallel()
	m := rig.New(t, 1, longTTL, testbed.WithTLS()).Masters[0]
	var resumed atomic.Bool
	config := m.TLSConfig()
	config.VerifyConnection = func(state tls.ConnectionState) error {
		resumed.Store(state.DidResume)
		return nil
	}
	mustLock(t, rig.Dial(t, []string{"rediss://" + m.TLSAddr()}, longTTL, redlock.WithTLS(config)), job)
	pollUntil(t, "a session is resumed", resumed.Load)
}
