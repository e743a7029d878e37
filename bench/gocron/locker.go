// Package gocron has code for gocron v2, to copy into a program. It is here so
// that gocron stays out of the library's go.mod.
package gocron

import (
	"context"
	"time"

	"github.com/go-co-op/gocron/v2"

	"github.com/quorate/quorate/redlock"
)

// Locker runs each tick of a job on one scheduler at most. The lock's name is the job's. A tick is
// skipped during an outage or a quarantine, and not retried if it fails; [ScheduleMail] avoids both.
type Locker struct {
	Client *redlock.Client
	// Spread must be above the time between the first and the last scheduler's firing
	// of one tick, and below the job's period less that time. A job that is over
	// sooner would otherwise run again on a scheduler whose clock is behind.
	Spread time.Duration
}

// Lock implements [gocron.Locker].
func (l Locker) Lock(ctx context.Context, job string) (gocron.Lock, error) {
	lease, err := l.Client.TryLock(ctx, "gocron:"+job, redlock.HoldAtLeast(l.Spread))
	if err != nil {
		return nil, err
	}
	return lease, nil
}
