package redlock_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

func mustLock(t *testing.T, c *redlock.Client, name string, opts ...redlock.LockOption) *redlock.Lease {
	t.Helper()
	lease, err := c.Lock(rig.Context(t), name, opts...)
	require.NoError(t, err)
	return lease
}

// lockEverywhere takes a lock, and returns once no master lags behind the others.
func lockEverywhere(t *testing.T, c *redlock.Client, name string, opts ...redlock.LockOption) *redlock.Lease {
	t.Helper()
	lease := mustLock(t, c, name, opts...)
	pollUntil(t, "every master has the vote", func() bool {
		info, err := c.Inspect(t.Context(), name)
		require.NoError(t, err)
		for _, holder := range info.Holders {
			if holder.Token == lease.Token() && len(holder.Masters) == len(info.Masters) {
				return true
			}
		}
		// A renewal also fills in a master that a rival's vote had blocked.
		require.NoError(t, lease.Extend(t.Context()))
		return false
	})
	return lease
}

func mustUnlock(t *testing.T, leases ...*redlock.Lease) {
	t.Helper()
	for _, lease := range leases {
		require.NoError(t, lease.Unlock(rig.Context(t)))
	}
}

func mustDetach(t *testing.T, lease *redlock.Lease) string {
	t.Helper()
	detached, err := lease.Detach()
	require.NoError(t, err)
	return detached
}

// tryErr returns the error of a TryLock. A lease that it wins is kept.
func tryErr(t *testing.T, c *redlock.Client, name string, opts ...redlock.LockOption) error {
	_, err := c.TryLock(rig.Context(t), name, opts...)
	return err
}

// nextToken locks and unlocks the job, and returns the token that it had.
func nextToken(t *testing.T, c *redlock.Client) int64 {
	t.Helper()
	lease := mustLock(t, c, job)
	require.NoError(t, lease.Unlock(rig.Context(t)))
	return lease.Token()
}

// requireVerdict checks that err matches the wanted errors, and no other verdict or
// context error.
func requireVerdict(t *testing.T, err error, want ...error) {
	t.Helper()
	require.Error(t, err)
	for _, verdict := range []error{
		redlock.ErrHeld, redlock.ErrNoQuorum, redlock.ErrLost, redlock.ErrClosed, redlock.ErrConfig,
		context.Canceled, context.DeadlineExceeded,
	} {
		require.Equal(t, slices.Contains(want, verdict), errors.Is(err, verdict), "whether %q matches %q", err, verdict)
	}
}

func requireHeld(t *testing.T, c *redlock.Client, name string, opts ...redlock.LockOption) {
	t.Helper()
	require.ErrorIs(t, tryErr(t, c, name, opts...), redlock.ErrHeld)
}

// requireQuarantine checks that err blames a quarantine, and returns what is left of it.
func requireQuarantine(t *testing.T, err error) time.Duration {
	t.Helper()
	requireVerdict(t, err, redlock.ErrNoQuorum)
	quarantine, ok := errors.AsType[*redlock.QuarantineError](err)
	require.True(t, ok, "no quarantine in %q", err)
	return quarantine.Left
}

// lockCall is a Lock that runs in the background.
type lockCall struct {
	done   chan struct{}
	cancel context.CancelFunc
	lease  *redlock.Lease
	err    error
}

func startLock(ctx context.Context, c *redlock.Client, name string, opts ...redlock.LockOption) *lockCall {
	ctx, cancel := context.WithTimeout(ctx, rig.Patience)
	call := &lockCall{done: make(chan struct{}), cancel: cancel}
	go func() {
		defer close(call.done)
		defer cancel()
		call.lease, call.err = c.Lock(ctx, name, opts...)
	}()
	return call
}

// queueLock starts a Lock, and returns once it is the nth waiter that c can see and
// any later one will rank behind it.
func queueLock(t *testing.T, c *redlock.Client, name string, nth int, opts ...redlock.LockOption) *lockCall {
	t.Helper()
	const clockError = 100 * time.Millisecond // above what two clients' estimates of cluster time differ by
	call := startLock(t.Context(), c, name, opts...)
	untilWaiters(t, c, name, nth)
	time.Sleep(clockError)
	return call
}

func (call *lockCall) won(t *testing.T) *redlock.Lease {
	t.Helper()
	<-call.done
	require.NoError(t, call.err)
	return call.lease
}

func (call *lockCall) returned() bool {
	select {
	case <-call.done:
		return true
	default:
		return false
	}
}

// abandonedLock starts a Lock, and returns a function that cancels it and gives its error.
func abandonedLock(t *testing.T, c *redlock.Client) (abandon func() error) {
	call := startLock(t.Context(), c, job)
	return func() error {
		call.cancel()
		receiveFrom(t, call.done)
		return call.err
	}
}

func numberedNames(prefix string, n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = fmt.Sprint(prefix, i)
	}
	return names
}
