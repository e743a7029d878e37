package master

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/quorate/quorate/internal/faults"
	"github.com/quorate/quorate/internal/server"
)

// connect makes a client that the master owns, set up for a lane. It has no retries of
// its own, and makes no round trips that a lock does not need.
func (m *Master) connect(options redis.Options, addr string, newClient func(*redis.Options) *redis.Client) *redis.Client {
	options.Addr, options.Protocol, options.DisableIdentity = addr, 2, true
	options.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	options.OTelRecorder = unrecorded{}
	options.MaxRetries, options.DialerRetries, options.PipelinePoolSize = -1, 1, -1
	// A negative timeout means none to go-redis, and one silent connection would then hold up every lock.
	options.ReadTimeout, options.WriteTimeout = cmp.Or(max(options.ReadTimeout, 0), m.Timeout), max(options.WriteTimeout, 0)
	// Every look-up allocates these, and go-redis's larger default would be much of its cost.
	options.ReadBufferSize, options.WriteBufferSize = cmp.Or(options.ReadBufferSize, 8<<10), cmp.Or(options.WriteBufferSize, 16<<10)
	// go-redis's own limit must not come first; a dial may include a look-up.
	options.Dialer, options.DialTimeout = m.dialer(m.baseDialer(options), options.TLSConfig != nil), -1
	return newClient(&options)
}

// slowHandshake is how many dial timeouts a dial has after one whose TLS handshake ran out of time.
// A server that has stalled meets all its clients' handshakes at once. If each gave up after one
// timeout, it would for ever be working on those that nobody waits for.
const slowHandshake = 4

// baseDialer is the options' own dialer or go-redis's, within the dial timeout.
func (m *Master) baseDialer(options redis.Options) dialFunc {
	dial := options.Dialer
	if dial == nil {
		dial = redis.NewDialer(&redis.Options{TLSConfig: resuming(options.TLSConfig)})
	}
	timeout := cmp.Or(max(options.DialTimeout, 0), m.DialTimeout())
	var slow atomic.Bool
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		patience := timeout
		if slow.Load() && m.isLone() { // any other may have a successor, which must be found soon
			patience *= slowHandshake
		}
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		conn, err := dial(ctx, network, addr)
		slow.Store(handshakeTimedOut(err))
		return conn, err
	}
}

func (m *Master) isLone() bool { return !m.InGroup && m.Lag == 0 && m.Servers() == 1 }

// resuming returns TLS settings, which may be nil, that spare the server a signature for each look-up.
func resuming(config *tls.Config) *tls.Config {
	if config == nil || config.ClientSessionCache != nil {
		return config
	}
	config = config.Clone()
	config.ClientSessionCache = tls.NewLRUClientSessionCache(1)
	return config
}

type dialFunc = func(ctx context.Context, network, addr string) (net.Conn, error)

// dialer ties connections to the master's life, so that Stop interrupts any call.
// It reports a failed dial at the first write: go-redis would log it to stderr,
// and after a few of them take up to a second to notice that the server is back.
func (m *Master) dialer(dial dialFunc, withTLS bool) dialFunc {
	if withTLS {
		dial = m.handshakes.watched(dial)
	}
	return func(_ context.Context, network, addr string) (net.Conn, error) {
		conn, err := dial(m.Ctx, network, addr)
		if err != nil {
			closed, _ := net.Pipe()
			return failedConn{closed, server.ExplainTLS(err)}, nil
		}
		if secured, ok := conn.(*tls.Conn); ok {
			conn = tlsConn{secured}
		} else {
			conn = &plainConn{Conn: conn}
		}
		return ownedConn{conn, context.AfterFunc(m.open, func() { _ = conn.Close() })}, nil
	}
}

type ownedConn struct {
	net.Conn
	disown func() bool
}

func (c ownedConn) Close() error {
	c.disown()
	return c.Conn.Close()
}

// tlsConn explains the refusal of a client's certificate, which in TLS 1.3 comes after the dial.
type tlsConn struct{ *tls.Conn }

func (c tlsConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	return n, server.ExplainTLS(err)
}

// Write reads the reason, if the server was so quick to hang up that the request failed.
func (c tlsConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	if err == nil {
		return n, nil
	}
	_ = c.SetReadDeadline(time.Now().Add(server.OverdueAfter)) // fails only if the read will
	if _, reason := c.Read(make([]byte, 1)); faults.IsConfig(reason) {
		return n, reason
	}
	return n, err
}

type failedConn struct {
	net.Conn
	err error
}

func (c failedConn) Read([]byte) (int, error)  { return 0, c.err }
func (c failedConn) Write([]byte) (int, error) { return 0, c.err }
