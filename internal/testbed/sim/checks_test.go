package sim_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/quorate/quorate/internal/testbed/history"
	"github.com/quorate/quorate/internal/testbed/sim"
	"github.com/quorate/quorate/redlock"
)

// request is what a call asks for.
type request struct {
	names   []string
	kind    history.Kind
	ttl     time.Duration
	wait    time.Duration // 0 for a try
	atLeast time.Duration
	manual  bool
	smaller bool // it takes the semaphore to have one seat
}

const permits = 2

func (q request) options() []redlock.LockOption {
	opts := []redlock.LockOption{
		redlock.TTL(q.ttl), redlock.WaitAtMost(q.wait), redlock.HoldAtLeast(q.atLeast), redlock.Together(q.names[1:]...),
	}
	switch q.kind {
	case history.Shared:
		opts = append(opts, redlock.Shared())
	case history.Permit:
		size := permits
		if q.smaller {
			size = 1
		}
		opts = append(opts, redlock.Permits(size))
	}
	if q.manual {
		opts = append(opts, redlock.ManualRenewal())
	}
	return opts
}

// lock returns a lease that goes into the history, or nil.
func (r *run) lock(ctx context.Context, client *sim.Client, q request) *redlock.Lease {
	r.world.Logf("%v asks for %v %q, TTL %v, wait %v, at least %v, manual %v", client, q.kind, q.names, q.ttl, q.wait, q.atLeast, q.manual)
	return r.record(client, q, func() (*redlock.Lease, error) { return client.Lock(ctx, q.names[0], q.options()...) })
}

// record makes a call, and adds its lease to the history once that has ended.
func (r *run) record(client *sim.Client, q request, call func() (*redlock.Lease, error)) *redlock.Lease {
	hold := history.Hold{Names: q.names, Kind: q.kind, Limit: permits, Client: client.String(), Began: time.Now()}
	lease, err := call()
	if err != nil {
		r.checkError(client, "the call", err)
		return nil
	}
	hold.Won, hold.Token = time.Now(), lease.Token()
	r.world.Logf("%v wins %q with token %d", client, q.names, hold.Token)
	if errors.Is(lease.Err(), redlock.ErrLost) {
		r.t.Errorf("a lease was given after its validity had ended: %v", hold)
	}
	r.leases.Add(1)
	context.AfterFunc(lease.Context(), func() {
		defer r.leases.Done()
		hold.Ended = time.Now()
		r.world.Logf("%v ends: %v", hold, lease.Err())
		assert.False(r.t, hold.Ended.After(lease.Until()), "a context outlived its lease: %v", hold)
		// The name stays taken that long by the masters' clocks, which may run fast.
		if kept := hold.Began.Add(q.atLeast * 98 / 100); kept.After(hold.Ended) {
			hold.Ended = kept
		}
		r.holds.Add(hold)
	})
	return lease
}

// checkError logs an error, if any, and checks that it has one verdict, and not ErrConfig.
func (r *run) checkError(client *sim.Client, call string, err error) {
	if err == nil {
		return
	}
	r.world.Logf("%v: %s fails: %v", client, call, err)
	verdicts := []error{redlock.ErrHeld, redlock.ErrNoQuorum, redlock.ErrLost, redlock.ErrClosed}
	matched := slices.DeleteFunc(verdicts, func(verdict error) bool { return !errors.Is(err, verdict) })
	assert.Len(r.t, matched, 1, "%v: %s: %v", client, call, err)
}

func (r *run) unlock(client *sim.Client, lease *redlock.Lease) {
	r.checkError(client, "Unlock", lease.Unlock(context.Background()))
}

// mustLock takes a name that is free, or that only dead votes stand on, and frees it.
func (r *run) mustLock(client *sim.Client, name string) {
	// A vote stands longer on a server whose clock was set back.
	patience := 3*r.longestTTL() + stepsBackPerRun*longestStepBack
	lease := r.lock(r.t.Context(), client, request{names: []string{name}, ttl: shortMaxTTL, wait: patience})
	if lease == nil {
		r.t.Errorf("%v: %v did not get %q in %v", history.ErrNoProgress, client, name, patience)
		return
	}
	time.Sleep(time.Millisecond)
	r.unlock(client, lease)
}

// checkProgress has every client that lived through the faults take every name.
func (r *run) checkProgress() {
	for _, crew := range r.crews {
		for _, name := range []string{first, second, semaphore, cronJob} {
			r.mustLock(crew.client, name)
		}
	}
}

// checkOrder has waiters of all clients queue for one name, with no faults.
func (r *run) checkOrder() {
	const (
		name     = "queue"
		slack    = 5 * time.Millisecond // a round trip, and drift since the last heartbeat
		handOver = 2 * time.Millisecond
	)
	var waiters sync.WaitGroup
	for i, crew := range slices.Concat(r.crews, r.crews) {
		dice := r.world.Dice(fmt.Sprint("waiter", i))
		waiters.Go(func() {
			for range 4 {
				time.Sleep(dice.Between(0, 50*time.Millisecond))
				lease := r.lock(r.t.Context(), crew.client, request{names: []string{name}, ttl: shortMaxTTL, wait: 5 * time.Second})
				if !assert.NotNil(r.t, lease, "a waiter starved") {
					return
				}
				time.Sleep(workTime(dice, 40*time.Millisecond))
				r.unlock(crew.client, lease)
			}
		})
	}
	waiters.Wait()
	r.leases.Wait()
	queued := slices.DeleteFunc(r.holds.Holds(), func(h history.Hold) bool { return h.Names[0] != name })
	assert.NoError(r.t, history.CheckOrder(queued, slack, handOver))
}

// checkHistory ends every lease, and checks exclusion and tokens.
func (r *run) checkHistory() {
	r.stopCrews()
	for _, client := range r.world.Clients() {
		client.Close()
	}
	r.leases.Wait()
	assert.NoError(r.t, history.Check(r.holds.Holds()))
}
