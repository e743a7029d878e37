package compat

import (
	"io"
	"net"
	"net/rpc/jsonrpc"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/compat/release"
	"github.com/quorate/quorate/internal/testbed/compat/testdata/driver"
	"github.com/quorate/quorate/redlock"
)

const (
	// longTTL is above the driver's patience, so no wait is ended by a vote's expiry.
	longTTL = 2 * time.Minute
	// shortTTL is the MaxTTL of the tests that wait out a quarantine.
	shortTTL = 2 * time.Second
)

// A version starts a driver, which ends when the returned connection is closed.
type version func(t *testing.T) io.ReadWriteCloser

// released runs the driver of the latest release as a program.
func released(t *testing.T) io.ReadWriteCloser {
	return release.Run(t, requireDriver(t, release.Latest))
}

// requireReleased builds that program, so that no lease or look-up runs out during the build.
func requireReleased(t *testing.T) {
	t.Helper()
	requireDriver(t, release.Latest)
}

// current runs the driver in this process, where the race detector sees it.
func current(t *testing.T) io.ReadWriteCloser { return serve(t) }

func serve(t *testing.T, options ...redlock.Option) io.ReadWriteCloser {
	near, far := net.Pipe()
	served := make(chan error, 1)
	go func() { served <- driver.Serve(far, options...) }()
	t.Cleanup(func() { assert.NoError(t, <-served) })
	return near
}

// open returns a new client, which is closed when the test ends.
func (v version) open(t *testing.T, config driver.Config) *client {
	t.Helper()
	c := &client{t: t, rpc: jsonrpc.NewClient(v(t))}
	t.Cleanup(func() { _ = c.rpc.Close() })
	c.do("Open", config)
	t.Cleanup(c.close)
	return c
}

// prepare has this version write the ledgers of new masters, and returns how to use them.
// It raises MaxTTL only afterwards, to keep the first quarantine short.
func (v version) prepare(t *testing.T, masters []string, maxTTL time.Duration) driver.Config {
	t.Helper()
	config := driver.Config{Masters: masters, MaxTTL: 100 * time.Millisecond}
	c := v.open(t, config)
	c.awaitAllVoting()
	c.close()

	config.MaxTTL = maxTTL
	c = v.open(t, config)
	c.do("SetMaxTTL", maxTTL)
	c.close()
	return config
}

// deploy starts n masters, whose ledgers this version writes.
func (v version) deploy(t *testing.T, n int) driver.Config {
	t.Helper()
	return v.prepare(t, testbed.Addrs(bedtest.Masters(t, n)), longTTL)
}

// bothWays runs a test once with each version going first.
func bothWays(t *testing.T, test func(t *testing.T, first, second version)) {
	t.Helper()
	requireReleased(t)
	t.Run("released first", func(t *testing.T) {
		t.Parallel()
		test(t, released, current)
	})
	t.Run("current first", func(t *testing.T) {
		t.Parallel()
		test(t, current, released)
	})
}
