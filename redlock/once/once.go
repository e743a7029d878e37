// Package once runs a job once across processes, such as a cron job that every replica fires.
//
// The caller names the occasion, such as "mail:2027-01-02", and that key is the name of a lock.
// Whoever wins the lock runs the job, while the others wait. If the job fails or its process dies,
// the lock passes to the next. If it succeeds, the lock is not released but becomes the record of
// that success, and every caller returns without running the job.
//
//	        ,-- wins --> running -- succeeds --> finished -- expires, or is revoked --> free
//	free --+                |
//	   ^                    | fails, or dies
//	   `--------------------'
//
// A job may still run twice, as its work and its record are not one step. docs/guides/once.md
// says when.
package once

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/quorate/quorate/redlock"
)

// ErrNotRecorded says that the job has succeeded, but may run again, since the lock was lost or no
// majority confirmed the record. Such an error also matches the verdict of package redlock.
var ErrNotRecorded = errors.New("the job has succeeded, but that is not recorded, so it may run again")

// Do runs job, unless the occasion that key names is finished. It reports whether this call ran it.
// A nil error means that the job has succeeded, here or elsewhere.
//
// While another caller runs the job, and during an outage or a quarantine, Do waits until ctx ends.
// The job's context ends with ctx, or when the lock is lost, and carries the lease; see
// [redlock.FromContext]. A job that returns nil has succeeded, so one that stops early must return
// an error. Do returns that error, and the next caller runs the job.
//
// Those who wait watch the name, so one message tells them all of a success. If that is lost, or an
// ACL denies the channel, they see the record within one MaxTTL. To any other lock call, a finished
// occasion is simply held. The lock is strict or best effort as the client is.
func Do(ctx context.Context, client *redlock.Client, key string, job func(context.Context) error, opts ...Option) (ran bool, err error) {
	o := occasion{client: client, key: key, settings: newSettings(opts)}
	if err := o.check(job); err != nil {
		return false, err
	}
	if o.isFinished(ctx) {
		return false, nil
	}

	// Waiting for the lock alone would not do, as a finished occasion never frees it.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stopWatching := o.watch(ctx, cancel)
	defer stopWatching()
	var finished bool
	var recordErr error
	err = client.Do(ctx, key, func(ctx context.Context) error {
		// A lock can be won beside a record that only a minority of the masters still has.
		finished = stopWatching() || o.isFinished(ctx)
		if finished || ctx.Err() != nil {
			return ctx.Err()
		}
		ran = true
		if err := job(ctx); err != nil {
			return err
		}
		recordErr = o.record(ctx)
		finished = recordErr == nil
		return nil
	}, o.lockOptions...)

	switch {
	case recordErr != nil:
		return true, fmt.Errorf("once: %w: %w", ErrNotRecorded, recordErr)
	case finished || stopWatching():
		return ran, nil
	}
	return ran, err
}

// occasion is one call of Do.
type occasion struct {
	settings
	client *redlock.Client
	key    string
}

func (o *occasion) check(job func(context.Context) error) error {
	switch {
	case job == nil:
		return fmt.Errorf("once: %w: the job is nil", redlock.ErrConfig)
	// A shorter record could end before the waiters see it, and each of them would run the job.
	case o.keep < time.Second || o.keep > redlock.MaxHoldAtLeast:
		return fmt.Errorf("once: %w: For(%v) must be at least 1s and at most %v", redlock.ErrConfig, o.keep, redlock.MaxHoldAtLeast)
	}
	return nil
}

// isRecord reports whether a holder is the record of a success. A revoked one is about to go.
func isRecord(holder redlock.Holder) bool { return holder.Finished && !holder.Revoked }

// isFinished reports false if the masters cannot tell. The wait for the lock then meets the same
// obstacle, and outlasts or reports it.
func (o *occasion) isFinished(ctx context.Context) bool {
	info, _ := o.client.Inspect(ctx, o.key)
	return slices.ContainsFunc(info.Holders, isRecord)
}

// watch calls onFinished once the occasion is finished, unless stop comes first. Stop reports
// whether it was called, and may be repeated.
func (o *occasion) watch(ctx context.Context, onFinished func()) (stop func() (finished bool)) {
	ctx, cancel := context.WithCancel(ctx)
	result := make(chan bool, 1)
	go func() {
		finished := o.awaitRecord(ctx)
		if finished {
			onFinished()
		}
		result <- finished
	}()
	return sync.OnceValue(func() bool {
		cancel()
		return <-result
	})
}

// awaitRecord reports false if ctx ends first, or the client closes.
func (o *occasion) awaitRecord(ctx context.Context) bool {
	for info, err := range o.client.Watch(ctx, o.key) {
		if err == nil && slices.ContainsFunc(info.Holders, isRecord) {
			return true
		}
	}
	return false
}

// record keeps trying for as long as the lease stands. It outlives the job's context by one MaxTTL:
// a job that succeeds just as its process is told to stop must not run again.
func (o *occasion) record(jobCtx context.Context) error {
	lease, _ := redlock.FromContext(jobCtx)
	ctx, cancel := context.WithCancel(context.WithoutCancel(jobCtx))
	defer cancel()
	stop := context.AfterFunc(jobCtx, func() {
		select {
		case <-time.After(o.client.Settings().MaxTTL):
			cancel()
		case <-ctx.Done():
		}
	})
	defer stop()
	return lease.Finish(ctx, o.keep)
}
