package main

import (
	"context"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"

	"github.com/quorate/quorate/bench/internal/locks"
)

const (
	pace     = 10 * time.Millisecond
	deadline = time.Second
	names    = 1000
	// processes is how many clients the service has.
	processes = 2
)

// service takes a lock for each request, and keeps count.
type service struct {
	mu           sync.Mutex
	clients      []locks.Client
	sent, failed int
	lastGrant    time.Time // at first, when the service began
	lastFailure  time.Time
	longestGap   time.Duration // between two grants
}

// run sends requests until stop is closed, and waits for them. Each has a goroutine, since
// a fixed number of workers would slow down in an outage, and so hide most of its failures.
func (s *service) run(ctx context.Context, stop <-chan struct{}) {
	var requests sync.WaitGroup
	defer requests.Wait()
	ticker := time.NewTicker(pace)
	defer ticker.Stop()
	for i := 0; ; i++ {
		select {
		case <-stop:
			return
		case <-ticker.C:
			requests.Go(func() { s.request(ctx, s.client(i%processes)) })
		}
	}
}

func (s *service) client(process int) locks.Client {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.clients[process]
}

// replace sends a process's further requests to another client.
func (s *service) replace(process int, client locks.Client) (old locks.Client) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old, s.clients[process] = s.clients[process], client
	return old
}

func (s *service) request(ctx context.Context, client locks.Client) {
	name := hashTag + "order:" + strconv.Itoa(rand.N(names))
	began := time.Now()
	held, err := lockInTime(ctx, client, name)
	s.record(began, err == nil)
	if err == nil {
		release(ctx, held)
	}
}

func (s *service) record(began time.Time, granted bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	s.sent++
	if granted {
		s.longestGap = max(s.longestGap, now.Sub(s.lastGrant))
		s.lastGrant = now
	}
	// Not every library keeps to the deadline, and a late grant is of no use to the caller.
	if !granted || now.Sub(began) > deadline {
		s.failed++
		s.lastFailure = now
	}
}

// works reports whether locks are being granted, and no request has failed of late.
func (s *service) works() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Since(s.lastGrant) < pollInterval && time.Since(s.lastFailure) > deadline
}

// stall is the longest time with no new lock, up to end.
func (s *service) stall(end time.Time) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return max(s.longestGap, end.Sub(s.lastGrant))
}

func lockInTime(ctx context.Context, client locks.Client, name string) (locks.Held, error) {
	ctx, cancel := context.WithTimeout(ctx, deadline)
	defer cancel()
	return client.Lock(ctx, name)
}

// release ignores a failure: the work is done, and the cost falls on the name's next request.
func release(ctx context.Context, held locks.Held) {
	ctx, cancel := context.WithTimeout(ctx, deadline)
	defer cancel()
	_ = held.Unlock(ctx)
}
