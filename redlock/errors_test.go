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

func TestErrHeldTellsWhoHoldsTheName(t *testing.T) {
	t.Parallel()
	const label = "web-1\n100% busy"
	r := rig.New(t, 3, longTTL)
	holder, rival := r.Client(patient), r.Client(patient)
	for name, kind := range map[string]redlock.LockOption{"exclusive": redlock.Together(), "shared": redlock.Shared(), "permit": redlock.Permits(2)} {
		lease := lockEverywhere(t, holder, name, kind, redlock.Label(label))
		for _, c := range []*redlock.Client{rival, holder} {
			for _, opt := range []redlock.LockOption{redlock.WaitAtMost(0), redlock.Together(numberedNames("a", 20)...)} {
				requireHeldBy(t, tryErr(t, c, name, opt), lease, label)
			}
			waiter := queueLock(t, c, name, 1)
			waiter.cancel()
			<-waiter.done
			requireHeldBy(t, waiter.err, lease, label)
			untilWaiters(t, rival, name, 0)
		}
	}

	onMasters(t, r.Masters, "set", job, "another library's", "px", longTTL.Milliseconds())
	for _, err := range []error{tryErr(t, rival, job), nil, errors.New("another")} {
		_, known := redlock.HolderOf(err)
		require.False(t, known)
	}
}

func requireHeldBy(t *testing.T, err error, lease *redlock.Lease, label string) {
	t.Helper()
	require.ErrorIs(t, err, redlock.ErrHeld)
	holder, known := redlock.HolderOf(err)
	require.True(t, known, "%v", err)
	require.Equal(t, label, holder.Label)
	require.Equal(t, lease.Token(), holder.Token)
	require.InDelta(t, longTTL, holder.Left, float64(time.Minute))
	require.ErrorContains(t, err, `held by "web-1\n100% busy"`)
}

func TestErrorOfALostDoIsOneLine(t *testing.T) {
	t.Parallel()
	c, own := rig.New(t, 1, longTTL).Client(patient), errors.New("the work was cut short")
	for _, result := range []func(context.Context) error{context.Cause, context.Context.Err, func(context.Context) error { return own }} {
		var returned error
		err := c.Do(rig.Context(t), job, func(ctx context.Context) error {
			<-ctx.Done()
			returned = result(ctx)
			return returned
		}, redlock.HoldAtMost(time.Millisecond))
		require.ErrorIs(t, err, redlock.ErrLost)
		require.ErrorIs(t, err, returned)
		require.NotContains(t, err.Error(), "\n")
	}
}
