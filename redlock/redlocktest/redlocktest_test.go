package redlocktest_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/quorate/quorate/redlock"
	"github.com/quorate/quorate/redlock/redlocktest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func take(t *testing.T, c *redlock.Client, name string, opts ...redlock.LockOption) *redlock.Lease {
	t.Helper()
	lease, err := c.TryLock(t.Context(), name, opts...)
	require.NoError(t, err)
	return lease
}

func requireRefused(t *testing.T, c *redlock.Client, name string, verdict error) {
	t.Helper()
	_, err := c.TryLock(t.Context(), name)
	require.ErrorIs(t, err, verdict)
}

func TestNoWaitUnderAnyPrefixAndMaxTTL(t *testing.T) {
	t.Parallel()
	bed := redlocktest.New(t, redlock.WithPrefix("app:"), redlock.WithMaxTTL(time.Hour))
	lease := take(t, bed.Client, "job")
	assert.Greater(t, time.Until(lease.Until()), 50*time.Minute)
	requireRefused(t, bed.Rival(), "job", redlock.ErrHeld)
	bed.Lose(lease)
	take(t, bed.Rival(), "job")
}

func TestLoseEndsTheLeaseAndFreesTheLock(t *testing.T) {
	t.Parallel()
	for name, option := range map[string]redlock.LockOption{
		"manual": redlock.ManualRenewal(), "shared": redlock.Shared(), "permit": redlock.Permits(2),
		"together": redlock.Together("another"), "at least": redlock.HoldAtLeast(time.Hour), "best effort": redlock.BestEffort(),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			bed := redlocktest.New(t)
			lease := take(t, bed.Client, "job", option)
			bed.Lose(lease)
			bed.Lose(lease)
			require.ErrorIs(t, context.Cause(lease.Context()), redlock.ErrLost)

			next := take(t, bed.Rival(), "job", redlock.Together("another"))
			assert.Greater(t, next.Token(), lease.Token())
			require.ErrorIs(t, lease.Unlock(t.Context()), redlock.ErrLost)
			require.NoError(t, next.Extend(t.Context()))
		})
	}
}

func TestLoseSparesOtherReaders(t *testing.T) {
	t.Parallel()
	bed := redlocktest.New(t)
	lost, kept := take(t, bed.Client, "job", redlock.Shared()), take(t, bed.Client, "job", redlock.Shared())
	bed.Lose(lost)
	require.NoError(t, kept.Extend(t.Context()))
	requireRefused(t, bed.Rival(), "job", redlock.ErrHeld)
}

func TestDownAndUp(t *testing.T) {
	t.Parallel()
	bed := redlocktest.New(t)
	rival := bed.Rival()
	bed.Down(0)
	held := take(t, bed.Client, "held")
	bed.Lose(take(t, bed.Client, "lost"))
	take(t, rival, "lost")

	bed.Down(1)
	requireRefused(t, rival, "free", redlock.ErrNoQuorum)
	bed.Up()
	take(t, rival, "free")
	requireRefused(t, rival, "held", redlock.ErrHeld)
	require.NoError(t, held.Extend(t.Context()))
}

func TestBestEffortClient(t *testing.T) {
	t.Parallel()
	bed := redlocktest.New(t, redlock.WithBestEffort(), redlock.WithPrefix("app:"), redlock.WithTTL(30*time.Minute))
	rival := bed.Rival()
	lease := take(t, bed.Client, "job")
	assert.Greater(t, time.Until(lease.Until()), 25*time.Minute)
	requireRefused(t, rival, "job", redlock.ErrHeld)
	bed.Lose(lease)
	require.ErrorIs(t, lease.Err(), redlock.ErrLost)
	assert.Greater(t, take(t, rival, "job").Token(), lease.Token())

	bed.Down()
	requireRefused(t, rival, "free", redlock.ErrNoQuorum)
	bed.Up()
	take(t, rival, "free")
}

func TestUpServesBestEffortLocksOfAStrictClient(t *testing.T) {
	t.Parallel()
	bed := redlocktest.New(t)
	for i := range 5 {
		bed.Down()
		for range i + 1 {
			_, err := bed.Client.TryLock(t.Context(), "job", redlock.BestEffort())
			require.ErrorIs(t, err, redlock.ErrNoQuorum)
		}
		bed.Up()
		take(t, bed.Client, fmt.Sprint("job", i), redlock.BestEffort())
	}
}

func TestMisuseFailsTheTest(t *testing.T) {
	t.Parallel()
	for want, misuse := range map[string]func(*testing.T, *redlocktest.Bed){
		"no master 3":      func(_ *testing.T, bed *redlocktest.Bed) { bed.Down(3) },
		"nil lease":        func(_ *testing.T, bed *redlocktest.Bed) { bed.Lose(nil) },
		"the TTL is 0s":    func(_ *testing.T, bed *redlocktest.Bed) { bed.Rival(redlock.WithTTL(0)) },
		"on these masters": func(t *testing.T, bed *redlocktest.Bed) { bed.Lose(take(t, redlocktest.New(t).Client, "job")) },
		"must be up": func(t *testing.T, bed *redlocktest.Bed) {
			lease := take(t, bed.Client, "job")
			bed.Down()
			bed.Lose(lease)
		},
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			fake := &fakeT{}
			defer fake.finish()
			defer func() {
				failure, _ := recover().(error)
				assert.ErrorContains(t, failure, want)
			}()
			misuse(t, redlocktest.New(fake))
		})
	}
}
