package main

import (
	"context"
	"time"

	"github.com/quorate/quorate/bench/internal/locks"
	"github.com/quorate/quorate/bench/internal/servers"
)

// A site is the servers of one cell, and how its clients reach them.
type site struct {
	servers.Set
	lock lockKind
	// load is set once the stage has returned, and so before its action runs.
	load *load

	jobAddrs []string      // the job's own route to the servers, if it has one
	hostName bool          // clients know the one address by a host name
	lag      time.Duration // what clients state, if anything
	longer   time.Duration // how much longer than usual locking may take to recover
}

func (s *site) connect(ctx context.Context, addrs []string) (locks.Client, error) {
	if s.lock.configured != nil {
		return s.lock.configured(s).Connect(ctx, addrs)
	}
	return s.lock.Connect(ctx, addrs)
}

func (s *site) addrsOfJob() []string {
	if s.jobAddrs != nil {
		return s.jobAddrs
	}
	return s.Addrs
}

func byHostName(start stage) stage {
	return func(ctx context.Context, set *site) (action, error) {
		set.hostName = true
		return start(ctx, set)
	}
}

func statingLag(lag time.Duration, start stage) stage {
	return func(ctx context.Context, set *site) (action, error) {
		set.lag = lag
		return start(ctx, set)
	}
}
