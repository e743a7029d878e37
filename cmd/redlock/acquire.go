package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/quorate/quorate/internal/server"
	"github.com/quorate/quorate/redlock"
)

const shortestPoll, longestPoll = 20 * time.Millisecond, 250 * time.Millisecond

// acquire waits for the lock as -n and -w allow. Time spent on a quarantine does not
// count: a restart of the masters must not skip a job.
func (r *runner) acquire(ctx context.Context) (*redlock.Lease, error) {
	began, told := time.Now(), false
	lease, err := r.lock(ctx, redlock.WaitAtMost(0))
	for ctx.Err() == nil && (errors.Is(err, redlock.ErrHeld) || errors.Is(err, redlock.ErrNoQuorum)) {
		now := time.Now()
		if left, passing := r.quarantineLeft(ctx, err); passing {
			if !told && left > 0 {
				say("waiting %v for a master in quarantine, as %s", brief(left), quarantineReason(err))
				told = true
			}
			server.Sleep(ctx, min(max(left, shortestPoll), longestPoll))
			lease, err = r.lock(ctx, redlock.WaitAtMost(0))
			began = began.Add(time.Since(now))
			continue
		}
		if !r.wait.given {
			if errors.Is(err, redlock.ErrNoQuorum) {
				say("%s; waiting", reason(err))
			}
			return r.lock(ctx)
		}
		left := r.wait.value - time.Since(began)
		if left <= 0 {
			break
		}
		before := err
		// A wait too short for one round has learnt nothing new.
		lease, err = r.lock(ctx, redlock.WaitAtMost(left))
		if left < longestPoll && errors.Is(err, redlock.ErrNoQuorum) {
			err = before
		}
	}
	return lease, err
}

func (r *runner) lock(ctx context.Context, wait ...redlock.LockOption) (*redlock.Lease, error) {
	return r.client.Lock(ctx, r.name, slices.Concat(r.options, wait)...)
}

// quarantineLeft reports whether waiting is all it takes to have a majority again,
// and for how long.
func (r *runner) quarantineLeft(ctx context.Context, refusal error) (left time.Duration, passing bool) {
	if _, found := errors.AsType[*redlock.QuarantineError](refusal); !found || !errors.Is(refusal, redlock.ErrNoQuorum) {
		return 0, false
	}
	status, err := r.client.Status(ctx)
	waits, missing := quarantines(status), status.Majority-status.Voting
	if err != nil || missing > len(waits) {
		return 0, false
	}
	if missing > 0 {
		slices.Sort(waits)
		left = waits[missing-1]
	}
	return left, true
}
