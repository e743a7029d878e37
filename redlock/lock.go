package redlock

import (
	"context"
	"errors"
	"time"

	"github.com/quorate/quorate/internal/master"
)

// Lock waits for the lock on name until ctx ends. Waiters are served in the order
// in which they began, across all clients. The context bounds only the wait: the
// lease keeps its values, and outlives it.
func (c *Client) Lock(ctx context.Context, name string, opts ...LockOption) (*Lease, error) {
	return c.lock(ctx, &contender{}, name, opts)
}

// TryLock takes the lock if it is free and no one is waiting for it, and returns
// [ErrHeld] otherwise. Of several simultaneous tries on a free name, one wins.
func (c *Client) TryLock(ctx context.Context, name string, opts ...LockOption) (*Lease, error) {
	return c.lock(ctx, &contender{request: request{try: true}}, name, opts)
}

// Do runs fn under the lock, and releases it when fn returns or panics. The
// context of fn ends when ctx does or the lease is lost, and carries the lease;
// see [FromContext].
//
// Do returns fn's error. If the lease was lost while fn ran, the error matches
// [ErrLost] as well; if the client was closed, [ErrClosed]. A release that fails
// is no error, since it is repeated in the background.
func (c *Client) Do(ctx context.Context, name string, fn func(context.Context) error, opts ...LockOption) (err error) {
	if fn == nil {
		return configError("the function is nil")
	}
	lease, err := c.lock(ctx, &contender{request: request{guarded: true}}, name, opts)
	if err != nil {
		return err
	}
	defer func() {
		ended := lease.Err()
		if released := lease.Unlock(context.WithoutCancel(ctx)); errors.Is(released, ErrLost) {
			ended = released
		}
		if ended != nil && !errors.Is(ended, ErrReleased) {
			err = errors.Join(ended, err)
		}
	}()
	return fn(lease.bind(ctx))
}

func (c *Client) lock(ctx context.Context, w *contender, name string, opts []LockOption) (*Lease, error) {
	if err := c.parse(&w.request, name, opts); err != nil {
		return nil, err
	}
	return c.leaseCall(ctx, w, (*contender).obtain)
}

// leaseCall is what all calls that return a lease have in common.
func (c *Client) leaseCall(ctx context.Context, w *contender, obtain func(*contender, context.Context) (*Lease, *failure)) (*Lease, error) {
	if err := c.enter(ctx, w.name); err != nil {
		return nil, err
	}
	defer c.leave()
	c.fleet.Activate()
	w.client, w.values, w.began = c, ctx, time.Now()
	wait := ctx
	if w.waitAtMost > 0 {
		var cancel context.CancelFunc
		wait, cancel = context.WithTimeout(ctx, w.waitAtMost)
		defer cancel()
	}

	lease, failed := obtain(w, wait)
	var err error
	switch {
	case failed != nil && c.closed.Load():
		err = &failure{verdict: ErrClosed, name: w.name}
	case failed != nil:
		err = failed.endedBy(ctx)
	}
	if c.observer != nil {
		c.observer.Waited(ctx, WaitEvent{Name: w.name, Kind: kindOf(w.kind), Began: w.began, Lease: lease, Err: err})
	}
	return lease, err
}

// heldHere is what a line reports while one of its own has the lock.
var heldHere = &failure{verdict: ErrHeld}

// obtain gets the lock from the caller's context, from the goroutine ahead in the
// local line, or from the masters.
func (w *contender) obtain(ctx context.Context) (*Lease, *failure) {
	if lease, err := w.reenter(); lease != nil || err != nil {
		return lease, err
	}
	if w.try {
		return w.contend(ctx, true)
	}
	c, key := w.client, w.lineKey()
	if w.kind != master.Exclusive {
		// Readers and permits go side by side, and line up only once they must wait.
		if _, waiting := c.lines.Behind(key); !waiting {
			if lease, err := w.contend(ctx, true); err == nil || err.is(ErrConfig) || w.interrupted(ctx) {
				return lease, err
			}
		}
	}

	w.place.Value = w
	line, first := c.lines.Join(key, &w.place, w.maxWaiters)
	if line == nil {
		return nil, &failure{verdict: ErrHeld, name: w.name, detail: "MaxWaiters goroutines are waiting for it already"}
	}
	if w.line, w.waited = line, !first; w.waited && !w.awaitTurn(ctx) {
		return nil, w.obstacle()
	}
	if w.inherited != nil {
		return w.inherited, nil
	}
	lease, err := w.contend(ctx, false)
	// An exclusive hold keeps the turn until it is released.
	if err != nil || w.kind != master.Exclusive {
		line.Pass()
	}
	return lease, err
}

// awaitTurn reports whether the contender has come to the front of its line.
func (w *contender) awaitTurn(ctx context.Context) bool {
	select {
	case <-w.place.Turn():
		return true
	case <-ctx.Done():
	case <-w.client.life.Done():
	}
	if w.place.Leave() {
		return false
	}
	<-w.place.Turn()
	return true
}

// obstacle returns the latest verdict, the contender's own or that of one ahead of it.
func (w *contender) obstacle() *failure {
	verdict := failure{verdict: ErrNoQuorum}
	if w.last != nil {
		verdict = *w.last
	}
	if w.line != nil {
		if ahead, ok := w.line.Obstacle().(*failure); ok { //nolint:errorlint // as it was reported
			verdict = *ahead
		}
	}
	verdict.name = w.name
	return &verdict
}
