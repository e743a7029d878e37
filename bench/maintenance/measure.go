package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/quorate/quorate/internal/server"
)

const (
	pollInterval = 100 * time.Millisecond
	longestEvent = 90 * time.Second
)

// waits say how long the load runs.
type waits struct {
	before      time.Duration // the event
	least, most time.Duration // after it
}

// Twelve seconds outlast every lease from before the event.
var usualWaits = waits{before: 2 * time.Second, least: 12 * time.Second, most: 45 * time.Second}

// measure runs one event under one lock, on servers of its own.
func measure(ctx context.Context, start stage, lock lockKind, w waits) (r result, err error) {
	set := &site{lock: lock}
	defer func() { err = errors.Join(err, set.Close()) }()
	act, err := start(ctx, set)
	if err != nil {
		return r, err
	}
	if set.load, err = startLoad(ctx, set); err != nil {
		return r, err
	}
	w.most += set.longer
	recovered, err := undergo(ctx, set.load, act, w)
	r = set.load.finish(ctx)
	r.recovered = recovered
	return r, err
}

// undergo does the maintenance, and reports whether locking worked again in time.
func undergo(ctx context.Context, l *load, act action, w waits) (recovered bool, err error) {
	server.Sleep(ctx, w.before)
	eventCtx, cancel := context.WithTimeout(ctx, longestEvent)
	defer cancel()
	if err := act(eventCtx); err != nil {
		return false, fmt.Errorf("the event: %w", err)
	}
	limit := time.Now().Add(w.most)
	// Only new connections follow an address that has moved, so a process that starts now
	// may see what the first rival does not.
	if err := l.addRival(ctx); err != nil {
		return false, err
	}
	server.Sleep(ctx, w.least)
	for ctx.Err() == nil && time.Now().Before(limit) {
		if l.service.works() {
			return true, nil
		}
		server.Sleep(ctx, pollInterval)
	}
	return false, ctx.Err()
}
