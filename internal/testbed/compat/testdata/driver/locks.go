package driver

import (
	"context"
	"time"

	"github.com/quorate/quorate/redlock"
)

// Request is a name and the options to lock it with. A zero field gives no option.
type Request struct {
	Name        string
	Together    []string
	Shared      bool
	Permits     int
	Label       string
	TTL         time.Duration
	HoldAtLeast time.Duration
}

func (r Request) options() []redlock.LockOption {
	var opts []redlock.LockOption
	if len(r.Together) > 0 {
		opts = append(opts, redlock.Together(r.Together...))
	}
	if r.Shared {
		opts = append(opts, redlock.Shared())
	}
	if r.Permits > 0 {
		opts = append(opts, redlock.Permits(r.Permits))
	}
	if r.Label != "" {
		opts = append(opts, redlock.Label(r.Label))
	}
	if r.TTL > 0 {
		opts = append(opts, redlock.TTL(r.TTL))
	}
	if r.HoldAtLeast > 0 {
		opts = append(opts, redlock.HoldAtLeast(r.HoldAtLeast))
	}
	return opts
}

// Lease stands for a lease that the driver has.
type Lease struct {
	ID    int
	Name  string
	Token int64
}

// acquire keeps the lease that take wins, for later commands.
func (d *Driver) acquire(reply *Lease, take func(context.Context) (*redlock.Lease, error)) error {
	return run(func(ctx context.Context) error {
		lease, err := take(ctx)
		if err != nil {
			return err
		}
		d.mu.Lock()
		defer d.mu.Unlock()
		*reply = Lease{ID: len(d.leases), Name: lease.Name(), Token: lease.Token()}
		d.leases = append(d.leases, lease)
		return nil
	})
}

func (d *Driver) find(lease Lease) *redlock.Lease {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.leases[lease.ID]
}

func (d *Driver) Lock(r Request, reply *Lease) error {
	return d.acquire(reply, func(ctx context.Context) (*redlock.Lease, error) {
		return d.client.Lock(ctx, r.Name, r.options()...)
	})
}

func (d *Driver) TryLock(r Request, reply *Lease) error {
	return d.acquire(reply, func(ctx context.Context) (*redlock.Lease, error) {
		return d.client.TryLock(ctx, r.Name, r.options()...)
	})
}

func (d *Driver) Resume(detached string, reply *Lease) error {
	return d.acquire(reply, func(ctx context.Context) (*redlock.Lease, error) {
		return d.client.Resume(ctx, detached)
	})
}

func (d *Driver) Unlock(lease Lease, _ *None) error { return run(d.find(lease).Unlock) }

func (d *Driver) Extend(lease Lease, _ *None) error { return run(d.find(lease).Extend) }

// Err fails if the lease has ended.
func (d *Driver) Err(lease Lease, _ *None) error { return encodeError(d.find(lease).Err()) }

func (d *Driver) Detach(lease Lease, detached *string) (err error) {
	*detached, err = d.find(lease).Detach()
	return encodeError(err)
}
