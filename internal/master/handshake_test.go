package master

import (
	"context"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/server"
)

func TestOnlyALoneServersSlowHandshakeGetsMoreTime(t *testing.T) {
	for name, c := range map[string]struct {
		inGroup bool
		failure error
		second  time.Duration
	}{
		"a handshake":            {false, context.DeadlineExceeded, slowHandshake * time.Second},
		"a handshake in a group": {true, context.DeadlineExceeded, time.Second},
		"no connection":          {false, &net.OpError{Op: "dial", Err: context.DeadlineExceeded}, time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				m := &Master{Shared: server.Shared{Config: &server.Config{Timeout: time.Second}, InGroup: c.inGroup}}
				dial := m.baseDialer(redis.Options{Dialer: func(ctx context.Context, _, _ string) (net.Conn, error) {
					<-ctx.Done()
					return nil, c.failure
				}})
				for _, want := range []time.Duration{time.Second, c.second} {
					began := time.Now()
					_, err := dial(t.Context(), "tcp", "")
					require.Error(t, err)
					require.Equal(t, want, time.Since(began))
				}
			})
		})
	}
}
