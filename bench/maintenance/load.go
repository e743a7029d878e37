package main

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/quorate/quorate/bench/internal/locks"
	"github.com/quorate/quorate/internal/server"
	"github.com/quorate/quorate/internal/testbed"
)

// load is the job, its rivals and the service. It owns their clients and goroutines.
type load struct {
	site     *site
	clients  []locks.Client
	job      *job
	service  service
	overlaps int // races that both clients won

	stop    chan struct{} // closed by finish
	running sync.WaitGroup
}

func startLoad(ctx context.Context, set *site) (*load, error) {
	clients, err := testbed.StartAll(1+processes, func() (locks.Client, error) { return set.connect(ctx, set.Addrs) })
	if err != nil {
		return nil, err
	}
	rival, services := clients[0], slices.Clone(clients[1:])
	worker, err := set.connect(ctx, set.addrsOfJob())
	if err != nil {
		return nil, errors.Join(err, testbed.CloseAll(clients))
	}
	clients = append(clients, worker)
	j, err := startJob(ctx, worker)
	if err != nil {
		return nil, errors.Join(err, testbed.CloseAll(clients))
	}
	l := &load{site: set, clients: clients, job: j, stop: make(chan struct{})}
	l.service.clients, l.service.lastGrant = services, time.Now()
	l.running.Go(func() { j.rival(ctx, rival, l.stop) })
	l.running.Go(func() { l.service.run(ctx, l.stop) })
	return l, nil
}

func (l *load) addRival(ctx context.Context) error {
	client, err := l.site.connect(ctx, l.site.Addrs)
	if err != nil {
		return err
	}
	l.clients = append(l.clients, client)
	l.running.Go(func() { l.job.rival(ctx, client, l.stop) })
	return nil
}

// redeploy replaces one process of the service by one with the site's present addresses.
func (l *load) redeploy(ctx context.Context, process int) error {
	client, err := l.site.connect(ctx, l.site.Addrs)
	if err != nil {
		return err
	}
	old := l.service.replace(process, client)
	l.clients[slices.Index(l.clients, old)] = client
	server.Sleep(ctx, 2*deadline) // for its requests under way, and their releases
	return old.Close()
}

// finish ends the load, and returns what it saw.
func (l *load) finish(ctx context.Context) result {
	close(l.stop)
	end := time.Now()
	server.Sleep(ctx, deadline) // for the requests under way
	r := result{survived: l.job.survived(), twoHolders: l.job.twoHolders.Load(), overlaps: l.overlaps}
	release(ctx, l.job.held)
	// Closing comes first, because nothing else ends a call of etcd's that waits for a session.
	_ = testbed.CloseAll(l.clients) // which cannot change the result
	l.running.Wait()
	r.sent = l.service.sent
	r.failed = l.service.failed
	r.stall = l.service.stall(end)
	return r
}
