package redlock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/quorate/quorate/internal/acquire"
)

// Lock waits for the lock on name until ctx ends. Waiters are served in the order
// in which they began, across all clients; one that is about to reach its deadline is
// passed over. The context bounds only the wait: the lease keeps its values, and outlives it.
//
// A call that fails waits briefly for the masters to confirm that it has withdrawn, so the process may
// exit straight afterwards.
func (c *Client) Lock(ctx context.Context, name string, opts ...LockOption) (*Lease, error) {
	return c.lock(ctx, &request{}, name, opts)
}

// TryLock takes the lock if it is free and no one is waiting for it, and returns
// [ErrHeld] otherwise. Of several simultaneous tries on a free name, one wins. If their
// votes stay split, so that nobody is seen to have won, the error is [ErrNoQuorum].
func (c *Client) TryLock(ctx context.Context, name string, opts ...LockOption) (*Lease, error) {
	return c.lock(ctx, &request{isTry: true}, name, opts)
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
	lease, err := c.lock(ctx, &request{Call: acquire.Call{Guarded: true}}, name, opts)
	if err != nil {
		return err
	}
	defer func() {
		ended := lease.Err()
		released := lease.Unlock(context.WithoutCancel(ctx))
		if errors.Is(released, ErrLost) {
			ended = released
		}
		switch {
		case ended == nil || errors.Is(ended, ErrReleased):
		case err == nil || errors.Is(ended, err): // fn may have returned its context's cause
			err = ended
		default:
			err = fmt.Errorf("%w; its function returned: %w", ended, err)
		}
	}()
	c.functions.Add(1)
	defer c.functions.Add(-1)
	return fn(lease.bind(ctx))
}

func (c *Client) lock(ctx context.Context, r *request, name string, opts []LockOption) (*Lease, error) {
	invalid := c.parse(r, name, opts)
	if invalid != nil {
		return nil, invalid
	}
	lease, err := c.leaseCall(ctx, r, (*Client).obtain)
	if err != nil || r.AtLeast == 0 {
		return lease, err
	}
	return lease.deliver(ctx)
}

// obtain re-enters a lease that the caller's context comes from, if there is one on these names.
// Otherwise it has the engine try or wait for the lock.
func (c *Client) obtain(ctx context.Context, r *request) (*Lease, *failure) {
	lease, err := c.reenter(r)
	switch {
	case lease != nil || err != nil:
		return lease, err
	case r.isTry:
		return c.leaseOf(r, c.engine.Try(ctx, &r.Call))
	}
	return c.leaseOf(r, c.engine.Wait(ctx, &r.Call))
}

func (c *Client) leaseOf(r *request, outcome *acquire.Outcome) (*Lease, *failure) {
	if outcome.Failure != nil {
		return nil, failureOf(r.Name, outcome.Failure)
	}
	if handedOver, ok := outcome.Lease.(*Lease); ok {
		return handedOver, nil
	}
	return c.begin(&r.Call, &outcome.Grant)
}

// deliver is the last step of a call with HoldAtLeast, which binds from here on. If Close, a
// loss or the end of ctx has come first, the caller would do no work. The name is then freed,
// so that another replica can run the job.
func (l *Lease) deliver(ctx context.Context) (*Lease, error) {
	var tooLate error
	if ctx.Err() != nil {
		tooLate = (&failure{verdict: ErrNoQuorum, name: l.name}).endedBy(ctx)
	}
	l.hold.look(func(time.Time) {
		tooLate = cmp.Or(l.cause, tooLate)
		if tooLate == nil {
			l.hold.life.Deliver()
		}
	})
	if tooLate != nil {
		_ = l.Unlock(context.WithoutCancel(ctx)) // a release that fails is repeated in the background
		return nil, tooLate
	}
	return l, nil
}

// leaseCall is what all calls that return a lease have in common.
func (c *Client) leaseCall(ctx context.Context, r *request, obtain func(*Client, context.Context, *request) (*Lease, *failure)) (*Lease, error) {
	c.calls.Add(1)
	defer c.calls.Add(-1)
	r.Life = c.lifeOf(ctx)
	if err := refuseCall(ctx, r.Life, r.Name); err != nil {
		return nil, err
	}
	r.Fleet, r.Values, r.Began = c.fleetFor(r.BestEffort), ctx, time.Now()
	if r.Fleet == nil {
		return nil, &failure{verdict: ErrClosed, name: r.Name}
	}
	r.Fleet.Activate()
	wait := ctx
	if r.waitAtMost > 0 {
		var cancel context.CancelFunc
		wait, cancel = context.WithTimeout(ctx, r.waitAtMost)
		defer cancel()
	}

	lease, failed := obtain(c, wait, r)
	var err error
	switch {
	case failed != nil && r.Life.Err() != nil:
		err = &failure{verdict: ErrClosed, name: r.Name}
	case failed != nil:
		err = failed.endedBy(ctx)
	}
	if c.observer != nil {
		c.observer.Waited(ctx, WaitEvent{Name: r.Name, Kind: kinds[r.Kind], Began: r.Began, Lease: lease, Err: err})
	}
	return lease, err
}
