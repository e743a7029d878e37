package redlock_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

// It counts the goroutines of the whole process, so it does not run in parallel.
func TestCloseLeavesNoGoroutine(t *testing.T) {
	dial := func(_ *testing.T, r *rig.Rig) *redlock.Client { return r.Client(patient) }
	borrow := func(t *testing.T, r *rig.Rig) *redlock.Client {
		c, _ := borrowing(t, r, patient)
		return c
	}
	for name, test := range map[string]struct {
		open    func(*testing.T, *rig.Rig) *redlock.Client
		fault   func(*testbed.Process) error
		failing int
	}{
		"Dial":                    {open: dial},
		"New":                     {open: borrow},
		"every master down":       {dial, (*testbed.Process).Kill, 3},
		"one master frozen":       {dial, (*testbed.Process).Pause, 1},
		"every master frozen":     {func(_ *testing.T, r *rig.Rig) *redlock.Client { return r.Client() }, (*testbed.Process).Pause, 3},
		"New, one master is down": {borrow, (*testbed.Process).Kill, 1},
	} {
		t.Run(name, func(t *testing.T) {
			r := rig.New(t, 3, longTTL)
			onMasters(t, r.Masters, "set", "taken", "another's", "px", longTTL.Milliseconds())
			before := goleak.IgnoreCurrent()
			c := test.open(t, r)
			mustLock(t, c, job)
			waiter := inBackground(func() error {
				_, err := c.Lock(t.Context(), "taken")
				return err
			})
			pollUntil(t, "the waiter listens", func() bool { return len(r.Masters[2].Admin().PubSubChannels(t.Context(), "*").Val()) > 0 })
			for _, m := range r.Masters[:test.failing] {
				require.NoError(t, test.fault(m))
			}

			require.NoError(t, receiveFrom(t, inBackground(c.Close)))
			requireVerdict(t, receiveFrom(t, waiter), redlock.ErrClosed)
			goleak.VerifyNone(t, before)
		})
	}
}

func TestCloseReleasesAndRefusesFurtherCalls(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3, longTTL)
	c := r.Client()
	lease := mustLock(t, c, job)
	require.NoError(t, c.Close())
	requireVerdict(t, context.Cause(lease.Context()), redlock.ErrClosed)
	require.NoError(t, tryErr(t, r.Client(), job))

	for _, err := range []error{tryErr(t, c, "other"), c.Ready(t.Context()), lease.Extend(t.Context()), lease.Unlock(t.Context())} {
		requireVerdict(t, err, redlock.ErrClosed)
	}
}

func TestCloseKeepsTheLockOfARunningDo(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, longTTL)
	var log logBook
	c, rival := r.Client(log.option()), connected(t, r.Client())
	var closed <-chan error
	err := c.Do(t.Context(), job, func(ctx context.Context) error {
		closed = inBackground(c.Close)
		receiveFrom(t, ctx.Done())
		requireVerdict(t, context.Cause(ctx), redlock.ErrClosed)
		require.NoError(t, receiveFrom(t, closed), "Close does not wait for ever")
		requireVerdict(t, tryErr(t, rival, job), redlock.ErrHeld)
		return nil
	})
	requireVerdict(t, err, redlock.ErrClosed)
	require.Empty(t, log.String())
}

func TestShutdownKeepsALeaseThatIsInUse(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3, longTTL)
	c, rival := r.Client(patient), r.Client(patient)
	lease, err := c.TryLock(t.Context(), job)
	require.NoError(t, err)
	closed := inBackground(func() error { return c.Shutdown(rig.Context(t)) })
	receiveFrom(t, c.Closing())

	requireVerdict(t, tryErr(t, c, "other"), redlock.ErrClosed)
	require.NoError(t, lease.Extend(t.Context()))
	requireVerdict(t, tryErr(t, rival, job), redlock.ErrHeld)
	require.NoError(t, lease.Unlock(t.Context()))
	require.NoError(t, receiveFrom(t, closed))
	require.NoError(t, tryErr(t, rival, job))
}

func TestShutdownThatRunsOutOfTimeReleasesNoLeaseThatIsInUse(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, longTTL)
	c := r.Client(patient)
	lease := mustLock(t, c, job)
	over, cancel := context.WithCancel(t.Context())
	cancel()
	requireVerdict(t, c.Shutdown(over), redlock.ErrClosed, context.Canceled)
	requireVerdict(t, context.Cause(lease.Context()), redlock.ErrClosed)
	require.NoError(t, c.Close())
	requireHeld(t, r.Client(patient), job)
}

func TestCloseReleasesOnceDoHasReturned(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, longTTL)
	c := r.Client()
	var closed <-chan error
	err := c.Do(t.Context(), job, func(ctx context.Context) error {
		closed = inBackground(c.Close)
		<-ctx.Done()
		return nil
	})
	requireVerdict(t, err, redlock.ErrClosed)
	require.NoError(t, receiveFrom(t, closed))
	require.False(t, hasKey(t, r.Masters[0], job))
}
