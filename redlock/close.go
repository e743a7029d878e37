package redlock

import (
	"context"
	"sync"
	"time"

	"github.com/quorate/quorate/internal/server"
)

// closeGrace is how long Close waits for the functions that Do is running.
const closeGrace = time.Second

// Close is [Client.Shutdown] with a second for the functions under [Client.Do]. It
// returns within about two seconds whatever the masters do, and always nil.
func (c *Client) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), closeGrace)
	defer cancel()
	_ = c.Shutdown(ctx) // it fails only by leaving locks to expire, as promised
	return nil
}

// Shutdown ends every lease with [ErrClosed] and releases it, wakes every waiter, and
// stops the client's goroutines. A lock under [Client.Do] is still renewed while its
// function winds down, and released when that returns; Shutdown waits for that even if
// the lock is lost. If ctx ends first, the lock is left to expire, and the error matches
// [ErrClosed] and the context's. Any other call of Shutdown then returns [ErrClosed] too.
func (c *Client) Shutdown(ctx context.Context) error {
	c.closing.Do(func() {
		c.closed.Store(true)
		c.endLife()
		for _, f := range c.fleets() {
			f.Interrupt()
		}
		c.eachHold((*liveHold).close)
	})
	// Signalling instead would put a cost on every call before this one.
	const shortestPause, longestPause = 500 * time.Microsecond, 20 * time.Millisecond
	for began := time.Now(); (c.calls.Load() > 0 || c.working()) && ctx.Err() == nil && !c.gaveUp.Load(); {
		server.Sleep(ctx, min(max(time.Since(began)/10, shortestPause), longestPause))
	}
	c.stopping.Do(c.stop)
	if c.gaveUp.Load() {
		return (&failure{verdict: ErrClosed, detail: "locks whose functions still run are left to expire"}).endedBy(ctx)
	}
	return nil
}

// working also counts the functions whose holds have expired.
func (c *Client) working() bool { return c.functions.Load() > 0 || c.holding() }

func (c *Client) stop() {
	c.gaveUp.Store(c.working())
	c.eachHold((*liveHold).abandon)
	var stopping sync.WaitGroup
	for _, f := range c.fleets() {
		stopping.Go(f.Stop)
	}
	stopping.Wait()
}
