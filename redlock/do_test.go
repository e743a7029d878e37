package redlock_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

var errWork = errors.New("the work failed")

func TestDoHoldsTheLockAndReturnsTheResult(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, longTTL)
	c := r.Client()
	for _, result := range []error{nil, errWork} {
		require.Equal(t, result, c.Do(t.Context(), job, func(ctx context.Context) error {
			lease, ok := redlock.FromContext(ctx)
			require.True(t, ok)
			require.NoError(t, lease.Err())
			requireVerdict(t, tryErr(t, c, job), redlock.ErrHeld)
			return result
		}))
		require.False(t, hasKey(t, r.Masters[0], job))
	}
}

func TestDoRunsNothingWithoutTheLock(t *testing.T) {
	t.Parallel()
	c := rig.New(t, 1, longTTL).Client()
	mustLock(t, c, job)
	err := c.Do(t.Context(), job, func(context.Context) error { panic("ran") }, redlock.WaitAtMost(0))
	requireVerdict(t, err, redlock.ErrHeld)
}

func TestDoReleasesOnPanic(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, longTTL)
	require.PanicsWithValue(t, errWork, func() {
		_ = r.Client().Do(t.Context(), job, func(context.Context) error { panic(errWork) })
	})
	require.False(t, hasKey(t, r.Masters[0], job))
}

func TestDoPassesOnCancellationButKeepsTheLockUntilTheReturn(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, longTTL)
	caller, cancel := context.WithCancel(t.Context())
	err := r.Client().Do(caller, job, func(ctx context.Context) error {
		cancel()
		receiveFrom(t, ctx.Done())
		requireVerdict(t, tryErr(t, r.Client(), job), redlock.ErrHeld)
		return ctx.Err()
	})
	requireVerdict(t, err, context.Canceled)
	require.False(t, hasKey(t, r.Masters[0], job))
}

func TestDoReportsLossBesideTheResult(t *testing.T) {
	t.Parallel()
	c := rig.New(t, 1, shortTTL).Client()
	for _, result := range []error{nil, errWork} {
		err := c.Do(rig.Context(t), job, func(ctx context.Context) error {
			receiveFrom(t, ctx.Done())
			requireVerdict(t, context.Cause(ctx), redlock.ErrLost)
			return result
		}, redlock.ManualRenewal(), redlock.TTL(shortTTL/4))
		requireVerdict(t, err, redlock.ErrLost)
		require.Equal(t, result != nil, errors.Is(err, errWork))
	}
}

func TestDoSucceedsEvenIfTheReleaseFails(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, longTTL)
	require.NoError(t, r.Client().Do(t.Context(), job, func(context.Context) error { return r.Masters[0].Kill() }))
}
