package embedded

import (
	"net"
	"sync"
	"time"

	"github.com/alicebob/miniredis/v2"
)

// A clock makes the TTLs of a miniredis pass, which they do only when told to. Its
// own ClockTTL would raise the miniredis of every importer to 2.40.
type clock struct {
	data *miniredis.Miniredis

	mu   sync.Mutex
	last time.Time
}

func (c *clock) advance() {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	// In this order, a script that runs between the two sets no TTL too short.
	c.data.FastForward(now.Sub(c.last))
	c.data.SetTime(now)
	c.last = now
}

// A clockedConn advances the clock between a command's arrival and its run.
type clockedConn struct {
	net.Conn
	clock *clock
}

func (c clockedConn) Read(p []byte) (int, error) {
	defer c.clock.advance()
	return c.Conn.Read(p)
}
