package redlock_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

// onGrant is an observer that acts between a grant and the return of its call.
type onGrant func(*redlock.Lease)

func (act onGrant) Waited(_ context.Context, event redlock.WaitEvent) {
	if event.Lease != nil {
		act(event.Lease)
	}
}
func (onGrant) Held(context.Context, redlock.HoldEvent) {}
func (onGrant) MasterChanged(redlock.MasterEvent)       {}

// doForAnHour is a scheduled job that fails if it is run.
func doForAnHour(ctx context.Context, c *redlock.Client) error {
	return c.Do(ctx, job, func(context.Context) error { return errWork }, redlock.HoldAtLeast(time.Hour))
}

func lockForAnHour(ctx context.Context, c *redlock.Client) error {
	_, err := c.Lock(ctx, job, redlock.HoldAtLeast(time.Hour))
	return err
}

func TestCloseDuringTheAcquireLeavesNoHoldAtLeast(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, longTTL)
	c, links := linked(t, r, patient)
	trap := links[0].HoldReplyTo(onWire("N001"))
	done := inBackground(func() error { return doForAnHour(rig.Context(t), c) })
	receiveFrom(t, trap.Sprung())
	time.Sleep(time.Second) // an old round seldom looks whether the client is closing, so the reply wins it
	closed := inBackground(func() error { return c.Shutdown(rig.Context(t)) })
	pollUntil(t, "the client is closing", func() bool { return isClosed(t, c) })
	trap.Release()

	requireVerdict(t, receiveFrom(t, done), redlock.ErrClosed)
	require.NoError(t, receiveFrom(t, closed))
	untilFree(t, r.Masters...)
}

// isClosed asks no master.
func isClosed(t *testing.T, c *redlock.Client) bool {
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := c.TryLock(ended, job)
	return errors.Is(err, redlock.ErrClosed)
}

func TestGrantThatComesTooLateForItsCallerLeavesNoHoldAtLeast(t *testing.T) {
	t.Parallel()
	for name, call := range map[string]func(context.Context, *redlock.Client) error{"Do": doForAnHour, "Lock": lockForAnHour} {
		t.Run(name+" is cancelled", func(t *testing.T) {
			t.Parallel()
			r := rig.New(t, 3, longTTL)
			ctx, cancel := context.WithCancel(rig.Context(t))
			defer cancel()
			c := r.Client(patient, redlock.WithObserver(onGrant(func(*redlock.Lease) { cancel() })))
			requireVerdict(t, call(ctx, c), redlock.ErrNoQuorum, context.Canceled)
			untilFree(t, r.Masters...)
		})
		t.Run(name+" is closed", func(t *testing.T) {
			t.Parallel()
			r := rig.New(t, 1, longTTL)
			var c *redlock.Client
			var closed <-chan error
			c = r.Client(patient, redlock.WithObserver(onGrant(func(lease *redlock.Lease) {
				closed = inBackground(c.Close)
				receiveFrom(t, lease.Context().Done())
			})))
			err := call(rig.Context(t), c)
			requireVerdict(t, err, redlock.ErrClosed)
			require.NotErrorIs(t, err, errWork)
			require.NoError(t, receiveFrom(t, closed))
			untilFree(t, r.Masters...)
		})
		t.Run(name+" is given up by Shutdown", func(t *testing.T) {
			t.Parallel()
			r := rig.New(t, 1, longTTL)
			over, cancel := context.WithCancel(t.Context())
			cancel()
			var c *redlock.Client
			c = r.Client(patient, redlock.WithObserver(onGrant(func(*redlock.Lease) { _ = c.Shutdown(over) })))
			requireVerdict(t, call(rig.Context(t), c), redlock.ErrClosed)
			untilFree(t, r.Masters...)
		})
	}
}

func TestResumeThatIsClosedKeepsTheHoldAtLeastOfTheFirstHolder(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, longTTL)
	detached := mustDetach(t, mustLock(t, r.Client(patient), job, redlock.HoldAtLeast(time.Hour)))
	heir := r.Client(patient)
	_, err := heir.Resume(rig.Context(t), detached)
	require.NoError(t, err)
	require.NoError(t, heir.Close())
	requireHeld(t, r.Client(patient), job)
}
