package main

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/quorate/quorate/bench/internal/locks"
	"github.com/quorate/quorate/internal/server"
	"github.com/quorate/quorate/internal/testbed"
)

// load is the job, its rivals and the service. It owns their clients and goroutines.
type load struct {
	connect func() (locks.Client, error)
	clients []locks.Client
	job     *job
	service service

	stop    chan struct{} // closed by finish
	running sync.WaitGroup
}

func startLoad(ctx context.Context, connect func() (locks.Client, error)) (*load, error) {
	clients, err := testbed.StartAll(4, connect)
	if err != nil {
		return nil, err
	}
	worker, rival, services := clients[0], clients[1], clients[2:]
	j, err := startJob(ctx, worker)
	if err != nil {
		return nil, errors.Join(err, testbed.CloseAll(clients))
	}
	l := &load{connect: connect, clients: clients, job: j, stop: make(chan struct{})}
	l.service.lastGrant = time.Now()
	l.running.Go(func() { j.rival(ctx, rival, l.stop) })
	l.running.Go(func() { l.service.run(ctx, services, l.stop) })
	return l, nil
}

func (l *load) addRival(ctx context.Context) error {
	client, err := l.connect()
	if err != nil {
		return err
	}
	l.clients = append(l.clients, client)
	l.running.Go(func() { l.job.rival(ctx, client, l.stop) })
	return nil
}

// finish ends the load, and returns what it saw.
func (l *load) finish(ctx context.Context) result {
	close(l.stop)
	end := time.Now()
	server.Sleep(ctx, deadline) // for the requests under way
	r := result{survived: l.job.survived(), twoHolders: l.job.twoHolders.Load()}
	release(ctx, l.job.held)
	// Closing comes first, because nothing else ends a call of etcd's that waits for a session.
	_ = testbed.CloseAll(l.clients) // which cannot change the result
	l.running.Wait()
	r.sent = l.service.sent
	r.failed = l.service.failed
	r.stall = l.service.stall(end)
	return r
}
