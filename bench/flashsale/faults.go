package main

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/quorate/quorate/internal/testbed"
)

// moment is a point in an order, under the lock, at which a shop can be kept waiting.
type moment string

const (
	duringWork  moment = "work"  // it has read the stock
	beforeWrite moment = "write" // it has also made its last check of the lock, and has yet to charge
)

// fault is what happens while one order is kept waiting under the lock.
type fault struct {
	name      string
	at        moment  // empty if no order is kept waiting
	ttls      float64 // how long it waits at most
	onServers bool
	stopsShop bool
}

func (f fault) String() string { return f.name }

var (
	// Server faults end within the TTL, so that expiry cannot be what breaks the lock.
	failover = fault{name: "failover", at: duringWork, ttls: 0.5, onServers: true}
	restart  = fault{name: "restart", at: duringWork, ttls: 0.5, onServers: true}
	pause    = fault{name: "pause", at: beforeWrite, ttls: 2, stopsShop: true}
	noFault  = fault{name: "none"}
	// storeCrash keeps no order waiting, and leaves the lock's servers alone.
	storeCrash = fault{name: "store-crash"}

	faults = []fault{noFault, failover, restart, {name: "slow", at: duringWork, ttls: 1.5}, pause, storeCrash}
)

// senseless says why a pair cannot be run, or returns "".
func (p pair) senseless() string {
	switch p.fault.name {
	case failover.name:
		return p.lock.noServerFault
	case restart.name:
		return cmp.Or(p.lock.noServerFault, p.lock.noRestart)
	case storeCrash.name:
		return p.lock.noStoreCrash
	}
	return ""
}

// mustHold reports whether overselling fails the command. No lock can put back a count that the
// store has lost, and only package stock says that it will.
func (p pair) mustHold() bool {
	return p.lock.mustHold && (p.fault.name != storeCrash.name || p.lock.hasBooks)
}

// mustChargeOnce reports whether a double charge fails the command. No lock can stop a paused
// holder's charge, or remember a payment that the store has forgotten.
func (p pair) mustChargeOnce() bool {
	return p.lock.strict && p.fault.name != pause.name && p.fault.name != storeCrash.name
}

// trap is an HTTP handler that shops call from under the lock. It keeps the first
// caller waiting until its go-ahead, and lets all others through.
type trap struct {
	at      moment
	sprung  atomic.Bool
	caught  chan int // the shop's number; has room for the one
	goAhead chan struct{}
}

func newTrap(at moment) *trap {
	return &trap{at: at, caught: make(chan int, 1), goAhead: make(chan struct{})}
}

// wanted is the moment at which a new order should call, if any.
func (t *trap) wanted() moment {
	if t.sprung.Load() {
		return ""
	}
	return t.at
}

func (t *trap) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	shop, err := strconv.Atoi(r.FormValue("shop"))
	if err != nil || t.sprung.Swap(true) {
		return
	}
	t.caught <- shop
	select {
	case <-t.goAhead:
	case <-r.Context().Done():
	}
}

// inject waits for the trap to catch an order, and strikes. The order goes on when the
// fault's time is up, or as soon as another has overtaken it, which inject reports.
func (s *sale) inject(ctx context.Context, firstSale <-chan struct{}) (overtaken bool, err error) {
	defer close(s.trap.goAhead)
	var shop *testbed.Child
	select {
	case i := <-s.trap.caught:
		shop = s.shops[i].process
	case <-ctx.Done():
		return false, ctx.Err()
	}
	switch {
	case s.fault.onServers:
		err = s.deployment.strike(ctx)
	case s.fault.stopsShop:
		err = shop.Pause()
		defer func() { err = errors.Join(err, shop.Resume()) }()
	}
	if err != nil {
		return false, err
	}
	if s.lock.segmented {
		firstSale = nil
	}
	select {
	case <-firstSale:
		return true, nil
	case <-time.After(time.Duration(s.fault.ttls * float64(s.settings.ttl))):
		return false, nil
	case <-ctx.Done():
		return false, ctx.Err()
	}
}

// crashStore kills the store when half of the stock has been sold, and starts it again from
// the snapshot that it took as the sale opened.
func (s *sale) crashStore(ctx context.Context, buyers *crowd) error {
	select {
	case <-buyers.halfSold:
	case <-ctx.Done():
		return ctx.Err()
	}
	// An order that has read the count would write it back after the crash, and so mend the
	// store by luck. DECR and package stock write back no count, and keep their orders under way.
	if !s.lock.segmented {
		buyers.gate.Lock()
		defer buyers.gate.Unlock()
	}
	return s.store.Restart(testbed.FromSnapshot)
}
