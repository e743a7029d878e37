package main

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/quorate/quorate/bench/internal/locks"
)

const (
	jobName = hashTag + "job"
	// Shorter than a quarantine, so that servers that were not admitted fail the run.
	jobStartDeadline = 5 * time.Second
	rivalPause       = 10 * time.Millisecond
)

// job holds one lock from before the event to the end.
type job struct {
	held       locks.Held
	overtaken  atomic.Bool // a rival got the lock
	twoHolders atomic.Bool // and the job did not know
}

func startJob(ctx context.Context, client locks.Client) (*job, error) {
	ctx, cancel := context.WithTimeout(ctx, jobStartDeadline)
	defer cancel()
	held, err := client.Lock(ctx, jobName)
	if err != nil {
		return nil, fmt.Errorf("starting the job: %w", err)
	}
	return &job{held: held}, nil
}

func (j *job) believesItHolds() bool { return j.held.(locks.Watched).Err() == nil }

func (j *job) survived() bool { return j.believesItHolds() && !j.overtaken.Load() }

// rival tries for the job's lock until it gets it, or stop is closed.
func (j *job) rival(ctx context.Context, client locks.Client, stop <-chan struct{}) {
	for {
		select {
		case <-stop:
			return
		case <-time.After(rivalPause):
		}
		held, err := lockInTime(ctx, client, jobName)
		if err != nil {
			continue
		}
		// The job is asked after the grant, so a yes means that both held the lock at once.
		if j.believesItHolds() {
			j.twoHolders.Store(true)
		}
		j.overtaken.Store(true)
		release(ctx, held)
		return
	}
}
