package redlock

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/quorate/quorate/internal/server"
)

// A client ends in three steps. Close takes the first two together.
//
//	endOpen   it takes no new work, and Shutdown waits for the rest
//	endCalls  it ends every call; Close also ends the leases, and waits for the functions under Do
//	stop      it gives up the locks that are left, and ends its goroutines

// closeGrace is how long Close waits for the functions that Do is running.
const closeGrace = time.Second

// Shutdown closes the client without interrupting work, as [net/http.Server.Shutdown] does. New
// calls and those that wait fail with [ErrClosed] at once. Each lease stays valid and is renewed as
// before, until it is unlocked or detached. The work under it may still make calls, and take further
// locks, with a context that comes from the lease. Shutdown returns nil once no lease is left, and
// every function under [Client.Do] has returned.
//
// If ctx ends first, the leases end with ErrClosed, which cancels their contexts. Their holders may
// still be at work, so the locks are left to expire. The error then matches ErrClosed and the
// context's, and any other call of Shutdown returns ErrClosed too.
//
// So a lease that is never unlocked holds Shutdown up until ctx ends. Work with no end of its own
// should watch [Client.Closing]. [Client.Close] cuts a Shutdown short.
func (c *Client) Shutdown(ctx context.Context) error {
	draining := func() bool { return c.working() && !c.gaveUp.Load() }
	c.endOpen()
	waitWhile(ctx, draining)
	c.endCalls()
	// A call that has been ended needs a moment to take its vote and ticket back, even if ctx is over.
	grace, cancel := context.WithTimeout(context.Background(), closeGrace)
	defer cancel()
	waitWhile(grace, c.calling)
	// A call may outlive the lease that it came from, and have won just before it was ended.
	waitWhile(ctx, draining)
	c.stop()
	if c.gaveUp.Load() {
		return (&failure{verdict: ErrClosed, detail: c.leftBehind}).endedBy(ctx)
	}
	return nil
}

// Close ends every call and every lease with [ErrClosed] at once, and releases the locks. A
// function under [Client.Do] has a second to return, and keeps its lock meanwhile; after that
// the lock is left to expire. Close returns within about two seconds whatever the masters do, and
// always nil. To let work finish, call [Client.Shutdown].
func (c *Client) Close() error {
	c.endCalls()
	c.eachHold((*liveHold).close)
	grace, cancel := context.WithTimeout(context.Background(), closeGrace)
	defer cancel()
	waitWhile(grace, func() bool { return (c.calling() || c.working()) && !c.gaveUp.Load() })
	c.stop()
	return nil
}

// Closing returns a channel that is closed when [Client.Shutdown] or [Client.Close] begins. It tells
// work that would go on for ever, such as a consumer's loop under a lock, to finish and unlock.
func (c *Client) Closing() <-chan struct{} { return c.open.Done() }

// lifeOf returns the context that ends when the client has no more room for a call. A call from
// under a valid lease is part of the work that Shutdown waits for, and refusing it would fail that
// work halfway.
func (c *Client) lifeOf(ctx context.Context) context.Context {
	for outer, ok := FromContext(ctx); ok; outer, ok = FromContext(outer.values) {
		if outer.hold.client == c && outer.Err() == nil {
			return c.life
		}
	}
	return c.open
}

// waitWhile polls, since signalling would put a cost on every call before the client closes.
func waitWhile(ctx context.Context, busy func() bool) {
	const shortestPause, longestPause = 500 * time.Microsecond, 20 * time.Millisecond
	for began := time.Now(); busy() && ctx.Err() == nil; {
		server.Sleep(ctx, min(max(time.Since(began)/10, shortestPause), longestPause))
	}
}

func (c *Client) calling() bool { return c.calls.Load() > 0 }

// working also counts the functions whose holds have expired.
func (c *Client) working() bool { return c.functions.Load() > 0 || c.holding() }

func (c *Client) endCalls() {
	c.endLife()
	for _, f := range c.fleets() {
		f.Interrupt()
	}
}

// stop does its work once, and has any other caller wait for that. A sync.Once would have them
// wait on a mutex, which stops the clock of a test under testing/synctest.
func (c *Client) stop() {
	if c.stopping.Swap(true) {
		<-c.stopped
		return
	}
	defer close(c.stopped)
	c.leftBehind = c.describeWork()
	c.gaveUp.Store(c.working())
	c.eachHold((*liveHold).giveUp)
	var stopping sync.WaitGroup
	for _, f := range c.fleets() {
		stopping.Go(f.Stop)
	}
	stopping.Wait()
}

// describeWork names a lock that is still in use, so that a forgotten Unlock can be found.
func (c *Client) describeWork() string {
	var names []string
	c.eachHold(func(h *liveHold) { names = append(names, h.Claim.Keys[0][len(c.prefix):]) })
	switch len(names) {
	case 0:
		return "a function under Do still runs, and has lost its lock"
	case 1:
		return fmt.Sprintf("%s was not unlocked, and is left to expire", quote(names[0]))
	}
	return fmt.Sprintf("%s and %d more were not unlocked, and are left to expire", quote(slices.Min(names)), len(names)-1)
}
