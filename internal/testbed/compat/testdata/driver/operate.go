package driver

import (
	"context"
	"time"

	"github.com/quorate/quorate/redlock"
)

// LockInfo is the part of redlock.LockInfo that JSON can carry.
type LockInfo struct {
	Holders []redlock.Holder
	Foreign bool
	Waiters int
}

// MasterStatus is the part of redlock.MasterStatus that comes from the ledger.
type MasterStatus struct {
	State    redlock.MasterState
	Unmarked bool
	MaxTTL   time.Duration
}

func (d *Driver) Ready(_ None, _ *None) error { return run(d.client.Ready) }

func (d *Driver) SetMaxTTL(maxTTL time.Duration, _ *None) error {
	return run(func(ctx context.Context) error { return d.client.SetMaxTTL(ctx, maxTTL) })
}

func (d *Driver) Inspect(name string, reply *LockInfo) error {
	return run(func(ctx context.Context) error {
		info, err := d.client.Inspect(ctx, name)
		*reply = LockInfo{Holders: info.Holders, Foreign: info.Foreign, Waiters: info.Waiters}
		return err
	})
}

func (d *Driver) Names(_ None, names *[]string) error {
	return run(func(ctx context.Context) error {
		found, err := d.client.Names(ctx)
		*names = append(*names, found...) // JSON-RPC takes no nil result
		return err
	})
}

// Revoke does not wait for the holders to go, which only later versions would.
func (d *Driver) Revoke(name string, _ *None) error {
	return run(func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		revoked, err := d.client.Revoke(ctx, name)
		if len(revoked) > 0 {
			return nil
		}
		return err
	})
}

func (d *Driver) Status(_ None, masters *[]MasterStatus) error {
	return run(func(ctx context.Context) error {
		status, err := d.client.Status(ctx)
		for _, m := range status.Masters {
			*masters = append(*masters, MasterStatus{State: m.State, Unmarked: m.Unmarked, MaxTTL: m.MaxTTL})
		}
		return err
	})
}
