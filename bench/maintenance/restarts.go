package main

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/quorate/quorate/bench/internal/servers"
	"github.com/quorate/quorate/internal/server"
	"github.com/quorate/quorate/internal/testbed"
)

type order int

const (
	together order = iota
	inTurn
	inTurnGated // each must vote again before the next stops
)

// restart stops and starts every server. Redis comes back empty, and etcd with its disk.
type restart struct {
	size  int
	down  time.Duration
	order order
}

// nodes are servers by number. Start returns once the server answers.
type nodes interface {
	Stop(ctx context.Context, i int) error
	Start(ctx context.Context, i int) error
}

type redisNodes []testbed.Node

func (n redisNodes) Stop(_ context.Context, i int) error  { return n[i].Kill() }
func (n redisNodes) Start(_ context.Context, i int) error { return n[i].Restart(testbed.Empty) }

func (r restart) onRedis(ctx context.Context, set *site) (action, error) {
	if err := servers.Masters(r.size).Start(ctx, &set.Set); err != nil {
		return nil, err
	}
	return func(ctx context.Context) error { return r.all(ctx, redisNodes(set.Nodes), set.Addrs, set.lock) }, nil
}

func (r restart) onEtcd(ctx context.Context, set *site) (action, error) {
	ensemble, err := startEtcd(ctx, set, r.size)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context) error { return r.all(ctx, ensemble, set.Addrs, set.lock) }, nil
}

func (r restart) all(ctx context.Context, n nodes, addrs []string, lock lockKind) error {
	if r.order == together {
		var restarts errgroup.Group
		for i := range r.size {
			restarts.Go(func() error { return r.one(ctx, n, i) })
		}
		return restarts.Wait()
	}
	for i := range r.size {
		if err := r.one(ctx, n, i); err != nil {
			return err
		}
		if r.order != inTurnGated {
			continue
		}
		if err := lock.awaitVote(ctx, addrs, i); err != nil {
			return err
		}
	}
	return nil
}

func (r restart) one(ctx context.Context, n nodes, i int) error {
	if err := n.Stop(ctx, i); err != nil {
		return err
	}
	server.Sleep(ctx, r.down)
	return n.Start(ctx, i)
}

func flush(ctx context.Context, set *site) (action, error) {
	if err := servers.Masters(1).Start(ctx, &set.Set); err != nil {
		return nil, err
	}
	return func(ctx context.Context) error { return testbed.Flush(ctx, set.Nodes[0]) }, nil
}
