package embedded_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/quorate/quorate/internal/embedded"
	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

const maxTTL = 10 * time.Second

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// start returns a master that can vote, and two clients of it.
func start(t *testing.T) (m *embedded.Master, a, b *redlock.Client) {
	t.Helper()
	t.Parallel()
	m, err := embedded.Start()
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, m.Close()) })
	require.NoError(t, m.SkipQuarantine(t.Context(), "", maxTTL))
	patient := redlock.WithRoundTimeout(5 * time.Second)
	return m, rig.Dial(t, []string{m.Addr()}, maxTTL, patient), rig.Dial(t, []string{m.Addr()}, maxTTL, patient)
}

func lock(t *testing.T, c *redlock.Client, name string, opts ...redlock.LockOption) *redlock.Lease {
	t.Helper()
	lease, err := c.Lock(rig.Context(t), name, opts...)
	require.NoError(t, err)
	return lease
}

func requireHeld(t *testing.T, c *redlock.Client, name string, opts ...redlock.LockOption) {
	t.Helper()
	_, err := c.TryLock(t.Context(), name, opts...)
	require.ErrorIs(t, err, redlock.ErrHeld)
}

func TestEveryKindOfHold(t *testing.T) {
	t.Parallel()
	for name, kind := range map[string]struct {
		option  redlock.LockOption
		holders int
	}{
		"exclusive": {redlock.Label("plain"), 1},
		"shared":    {redlock.Shared(), 4},
		"permits":   {redlock.Permits(3), 3},
		"together":  {redlock.Together("other", "third"), 1},
	} {
		t.Run(name, func(t *testing.T) {
			_, a, b := start(t)
			var leases []*redlock.Lease
			for range kind.holders {
				leases = append(leases, lock(t, a, "job", kind.option))
			}
			for _, lease := range leases {
				require.NoError(t, lease.Extend(t.Context()))
			}
			info, err := b.Inspect(t.Context(), "job")
			require.NoError(t, err)
			require.Len(t, info.Holders, kind.holders)
			assert.Equal(t, leases[0].Token(), info.Holders[0].Token)
			names, err := b.Names(t.Context())
			require.NoError(t, err)
			assert.Contains(t, names, "job")
			if name != "shared" {
				requireHeld(t, b, "job", kind.option)
			}

			for _, lease := range leases {
				requireHeld(t, b, "job")
				require.NoError(t, lease.Unlock(t.Context()))
			}
			next, err := b.TryLock(t.Context(), "job")
			require.NoError(t, err)
			assert.Greater(t, next.Token(), leases[kind.holders-1].Token())
		})
	}
}

func TestWaitersTakeTurns(t *testing.T) {
	t.Parallel()
	for limit, option := range map[int64]redlock.LockOption{1: redlock.Together("other"), 2: redlock.Permits(2)} {
		t.Run(fmt.Sprint(limit, " at a time"), func(t *testing.T) {
			m, _, _ := start(t)
			var inside atomic.Int64
			var workers sync.WaitGroup
			for range 4 {
				client := rig.Dial(t, []string{m.Addr()}, maxTTL)
				workers.Go(func() {
					for range 5 {
						assert.NoError(t, client.Do(rig.Context(t), "job", func(ctx context.Context) error {
							assert.LessOrEqual(t, inside.Add(1), limit)
							defer inside.Add(-1)
							_, err := client.Inspect(ctx, "job")
							return err
						}, option))
					}
				})
			}
			workers.Wait()
		})
	}
}

func TestRevoke(t *testing.T) {
	_, a, b := start(t)
	lease := lock(t, a, "job")
	require.Len(t, rig.Revoke(t, b, "job"), 1)
	require.ErrorIs(t, lease.Extend(t.Context()), redlock.ErrLost)
	requireHeld(t, b, "job")
	require.ErrorIs(t, lease.Unlock(t.Context()), redlock.ErrLost)
	lock(t, b, "job")
}

func TestResumeAndHoldAtLeast(t *testing.T) {
	_, a, b := start(t)
	detached, err := lock(t, a, "job").Detach()
	require.NoError(t, err)
	_, err = b.Resume(t.Context(), detached)
	require.NoError(t, err)
	_, err = a.Resume(t.Context(), detached)
	require.ErrorIs(t, err, redlock.ErrLost)

	require.NoError(t, lock(t, a, "nightly", redlock.HoldAtLeast(time.Hour)).Unlock(t.Context()))
	requireHeld(t, b, "nightly")
}

func TestTTLsPass(t *testing.T) {
	_, a, b := start(t)
	first := lock(t, a, "job", redlock.TTL(500*time.Millisecond), redlock.ManualRenewal())
	_, err := first.Detach() // so that only expiry can free it
	require.NoError(t, err)
	assert.Greater(t, lock(t, b, "job").Token(), first.Token())
}

func TestStopAndResumeKeepVotes(t *testing.T) {
	m, a, b := start(t)
	lease := lock(t, a, "job")
	m.Stop()
	_, err := b.TryLock(t.Context(), "job")
	require.ErrorIs(t, err, redlock.ErrNoQuorum)
	m.Resume()
	require.NoError(t, b.Ready(rig.Context(t)))
	requireHeld(t, b, "job")
	require.NoError(t, lease.Err())
}

func TestRestartsAreQuarantined(t *testing.T) {
	t.Parallel()
	for keys, restart := range []func(*embedded.Master){(*embedded.Master).RestartEmpty, (*embedded.Master).Restart} {
		t.Run(fmt.Sprint(keys, " keys kept"), func(t *testing.T) {
			m, a, _ := start(t)
			admin := testbed.NewAdmin(m.Addr(), "")
			defer admin.Close()
			require.NoError(t, admin.Set(t.Context(), "key", "value", 0).Err())
			restart(m)
			kept, err := admin.Exists(t.Context(), "key").Result()
			require.NoError(t, err)
			assert.EqualValues(t, keys, kept)

			_, err = a.TryLock(t.Context(), "job")
			var quarantine *redlock.QuarantineError
			require.ErrorAs(t, err, &quarantine)
		})
	}
}
