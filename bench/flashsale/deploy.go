package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/quorate/quorate/bench/internal/servers"
	"github.com/quorate/quorate/internal/fresh"
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/postgres"
)

// deployment is the servers of one lock, laid out for one fault.
type deployment struct {
	owner
	addrs []string
	// links are cut before the sale opens, so that the lock that the fault hits has not
	// crossed them.
	links []*testbed.Proxy
	// strike injects a fault that is on the servers.
	strike func(ctx context.Context) error
}

// deployer starts servers. The deployment owns them, even after an error.
type deployer func(ctx context.Context, d *deployment, f fault, ttl time.Duration) error

func noServers(context.Context, *deployment, fault, time.Duration) error { return nil }

// replicaAge is how long a replica runs before a sale that promotes it. Redis gives its uptime in whole
// seconds, so a strict client takes a younger one for a restarted server, which may not go on alone.
const replicaAge = 2100 * time.Millisecond

func masterAndReplica(ctx context.Context, d *deployment, f fault, ttl time.Duration) error {
	if err := d.startMasters(ctx, 1, true, f, ttl); err != nil {
		return err
	}
	if f.name == failover.name {
		time.Sleep(replicaAge)
	}
	return nil
}

func fiveMasters(ctx context.Context, d *deployment, f fault, ttl time.Duration) error {
	return d.startMasters(ctx, 5, f.name == failover.name, f, ttl)
}

// startMasters aims server faults at the first master. The lock rests on it, because
// all masters beyond a bare majority are out of reach until the fault has struck.
func (d *deployment) startMasters(ctx context.Context, n int, replicated bool, f fault, ttl time.Duration) error {
	masters, err := testbed.StartN(n)
	if err != nil {
		return err
	}
	for _, m := range masters {
		d.own(m)
		if err := fresh.SkipQuarantine(ctx, m.Admin(), ledger.Layout{}, ttl); err != nil {
			return err
		}
	}
	d.addrs = testbed.Addrs(masters)
	hit := func(context.Context) error { return masters[0].Restart(testbed.Empty) }
	if replicated {
		promote, err := d.addReplica(ctx, masters[0], f)
		if err != nil {
			return err
		}
		if promote != nil {
			hit = promote
		}
	}
	var spare []*testbed.Proxy
	for i := n/2 + 1; i < n && f.onServers; i++ {
		proxy, err := d.proxyMaster(i)
		if err != nil {
			return err
		}
		spare = append(spare, proxy)
	}
	d.links = append(d.links, spare...)
	d.strike = func(ctx context.Context) error {
		err := hit(ctx)
		for _, proxy := range spare {
			proxy.Heal()
		}
		return err
	}
	return nil
}

// addReplica gives the first master a replica. For a failover it returns the function
// that kills the master, promotes the replica and moves the address to it.
func (d *deployment) addReplica(ctx context.Context, primary *testbed.Process, f fault) (func(context.Context) error, error) {
	replica, err := testbed.Start()
	if err != nil {
		return nil, err
	}
	d.own(replica)
	if f.name != failover.name {
		return nil, testbed.ReplicaOf(ctx, replica, primary)
	}
	link, err := d.proxy(primary.Addr())
	if err != nil {
		return nil, err
	}
	d.links = append(d.links, link)
	front, err := d.proxyMaster(0)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context) error {
		err := errors.Join(primary.Kill(), testbed.Promote(ctx, replica))
		front.Retarget(replica.Addr())
		return err
	}, testbed.ReplicaOf(ctx, replica, link)
}

func (d *deployment) proxy(target string) (*testbed.Proxy, error) {
	proxy, err := testbed.NewProxy(target)
	if err == nil {
		d.own(proxy)
	}
	return proxy, err
}

// proxyMaster has the shops reach a master through a proxy.
func (d *deployment) proxyMaster(i int) (*testbed.Proxy, error) {
	proxy, err := d.proxy(d.addrs[i])
	if err == nil {
		d.addrs[i] = proxy.Addr()
	}
	return proxy, err
}

func ensemble(start func(context.Context) (*servers.Ensemble, error)) deployer {
	return func(ctx context.Context, d *deployment, _ fault, _ time.Duration) error {
		nodes, err := start(ctx)
		if err != nil {
			return err
		}
		d.own(nodes)
		d.addrs, d.strike = nodes.Addrs, nodes.KillLeader
		return nil
	}
}

func database(ctx context.Context, d *deployment, _ fault, ttl time.Duration) error {
	// The timeout is a row lock's TTL: it ends the transaction of a silent holder.
	server, err := postgres.Start(ctx, "max_connections=600", fmt.Sprint("idle_in_transaction_session_timeout=", ttl.Milliseconds()))
	if err != nil {
		return err
	}
	d.own(server)
	d.addrs = []string{server.URL()}
	return nil
}

// owner closes what it has been given, last first.
type owner struct{ closers []func() error }

func (o *owner) own(c io.Closer)          { o.onClose(c.Close) }
func (o *owner) onClose(end func() error) { o.closers = append(o.closers, end) }

func (o *owner) Close() (err error) {
	for _, end := range slices.Backward(o.closers) {
		err = errors.Join(err, end())
	}
	return err
}
