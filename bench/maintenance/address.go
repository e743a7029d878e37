package main

import (
	"context"
	"time"

	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/server"
	"github.com/quorate/quorate/internal/testbed"
)

// assumedLag is how late Quorate expects a client to see a host name move.
const assumedLag = 30 * time.Second

// addressed is a group, and the one address at which clients reach its primary. As with DNS,
// open connections stay where they are when it is retargeted.
type addressed struct {
	*testbed.Group
	address *testbed.Proxy
	site    *site
}

func startAddressed(ctx context.Context, set *site, replicas int) (addressed, error) {
	group, err := startGroup(ctx, set, replicas)
	if err != nil {
		return addressed{}, err
	}
	address, err := testbed.NewProxy(group.Primary.Addr())
	if err != nil {
		return addressed{}, err
	}
	set.Own(address)
	set.Addrs = []string{address.Addr()}
	set.Nodes = []testbed.Node{group.Primary}
	return addressed{group, address, set}, set.Admit(ctx, ledger.Layout{})
}

func startGroup(ctx context.Context, set *site, replicas int) (*testbed.Group, error) {
	group, err := testbed.StartGroup(ctx, replicas)
	if err == nil {
		set.Own(group)
	}
	return group, err
}

func behindAddress(replicas int, change func(context.Context, addressed) error) stage {
	return func(ctx context.Context, set *site) (action, error) {
		a, err := startAddressed(ctx, set, replicas)
		return func(ctx context.Context) error { return change(ctx, a) }, err
	}
}

func handOver(ctx context.Context, a addressed) error {
	err := testbed.HandOver(ctx, a.Primary, a.Replicas[0])
	a.address.Retarget(a.Replicas[0].Addr())
	return err
}

func handOverAndDrop(ctx context.Context, a addressed) error {
	err := testbed.HandOver(ctx, a.Primary, a.Replicas[0])
	a.address.Switch(a.Replicas[0].Addr())
	return err
}

func promote(ctx context.Context, a addressed) error {
	heir, err := a.Elect(ctx)
	if err == nil {
		a.address.Retarget(heir.Addr())
	}
	return err
}

// crash kills the primary, and promotes its replica after a delay.
func crash(delay time.Duration) func(context.Context, addressed) error {
	return func(ctx context.Context, a addressed) error {
		if err := a.Primary.Kill(); err != nil {
			return err
		}
		server.Sleep(ctx, delay)
		return promote(ctx, a)
	}
}

func killReplica(_ context.Context, a addressed) error { return a.Replicas[0].Kill() }

// staleRoute has the job reach the primary for good, while all others lose it.
func staleRoute(ctx context.Context, set *site) (action, error) {
	a, err := startAddressed(ctx, set, 2)
	if err != nil {
		return nil, err
	}
	set.jobAddrs = []string{a.Primary.Addr()}
	return func(ctx context.Context) error {
		a.Isolate()
		heir, err := a.Elect(ctx)
		if err == nil {
			a.address.Switch(heir.Addr())
		}
		return err
	}, nil
}

func replaceGroup(ctx context.Context, a addressed) error {
	next, err := startGroup(ctx, a.site, len(a.Replicas))
	if err != nil {
		return err
	}
	return a.giveWayTo(next)
}

func toLongRunningGroup(ctx context.Context, set *site) (action, error) {
	next, err := startGroup(ctx, set, 2)
	if err != nil {
		return nil, err
	}
	server.Sleep(ctx, assumedLag)
	set.longer = assumedLag
	a, err := startAddressed(ctx, set, 2)
	return func(context.Context) error { return a.giveWayTo(next) }, err
}

// giveWayTo kills the old primary too, so that the stall is the wait for the first lock.
func (a addressed) giveWayTo(next *testbed.Group) error {
	a.address.Retarget(next.Primary.Addr())
	return a.Primary.Kill()
}
