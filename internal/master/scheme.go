package master

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"syscall"
)

// A server cannot say that a URL has the wrong scheme. Its TLS port hangs up on plain text, and its
// plain port takes a handshake for the start of a command, and waits for the rest. A proxy whose
// server is down and a frozen server look just the same. So these errors get a hint, but remain
// passing faults, which a caller waits out.

// HungUp reports whether something listens at an address, and has ended a connection.
func HungUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

// plainConn is a connection without TLS. It adds a hint if the server hangs up before its first byte.
type plainConn struct {
	net.Conn
	answered atomic.Bool
}

func (c *plainConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 {
		c.answered.Store(true)
	}
	if err != nil && !c.answered.Load() && HungUp(err) {
		return n, hinted{err, "it takes a connection, and hangs up without an answer; use rediss:// if this port speaks TLS"}
	}
	return n, err
}

// handshakeTimedOut reports whether a dial with TLS ran out of time after it had connected.
func handshakeTimedOut(err error) bool {
	_, unconnected := errors.AsType[*net.OpError](err)
	return errors.Is(err, context.DeadlineExceeded) && !unconnected
}

const plainTextHint = "use redis:// if this port has no TLS"

// handshakes is what a master knows of its dials with TLS.
type handshakes struct{ tried, succeeded atomic.Bool }

// watched returns a dial with TLS that notes its outcome, and adds a hint if the server leaves it unanswered.
func (h *handshakes) watched(dial dialFunc) dialFunc {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		h.tried.Store(true)
		conn, err := dial(ctx, network, addr)
		if err == nil {
			h.succeeded.Store(true)
		}
		if handshakeTimedOut(err) {
			return nil, hinted{err, "it takes a connection, and leaves the TLS handshake unanswered; " + plainTextHint}
		}
		return conn, err
	}
}

// ExplainSilence adds the hint to the error of a round that has ended without this master. A
// round has about as long as a handshake, and may be the first to run out of time.
func (m *Master) ExplainSilence(err error) error {
	if !m.handshakes.tried.Load() || m.handshakes.succeeded.Load() {
		return err
	}
	return fmt.Errorf("%w, and no TLS handshake has succeeded yet; %s", err, plainTextHint)
}

// hinted is a network error in words that say what may be behind it.
type hinted struct {
	cause error
	text  string
}

func (h hinted) Error() string { return h.text }

// Unwrap returns a list, because go-redis replaces an error of connecting with the one that it wraps, if that is a single one.
func (h hinted) Unwrap() []error { return []error{h.cause} }
