package redlock_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

func TestPlainRedlockClientIsExcludedBothWays(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, longTTL)
	c, admin := r.Client(), r.Masters[0].Admin()
	plainLock := func() bool {
		won, err := admin.SetNX(t.Context(), job, "theirs", longTTL).Result()
		require.NoError(t, err)
		return won
	}

	lease := mustLock(t, c, job)
	require.False(t, plainLock())
	require.Positive(t, admin.PTTL(t.Context(), job).Val())
	require.NoError(t, lease.Unlock(t.Context()))

	require.True(t, plainLock())
	requireVerdict(t, tryErr(t, c, job), redlock.ErrHeld)
	require.Equal(t, "theirs", admin.Get(t.Context(), job).Val())
	onMasters(t, r.Masters, "pexpire", job, 100)
	mustLock(t, c, job)
}

func TestApplicationKeyIsNeverTouched(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, longTTL)
	c, admin := r.Client(), r.Masters[0].Admin()
	for cause, write := range map[string]string{"no expiry": "set", "no string": "rpush"} {
		onMasters(t, r.Masters, write, cause, "data")
		before := admin.Dump(t.Context(), cause).Val()
		_, err := c.Lock(rig.Context(t), cause)
		requireVerdict(t, err, redlock.ErrConfig)
		require.ErrorContains(t, err, cause+", so")

		nextToken(t, c) // behind any clean-up of the refused try
		require.Equal(t, before, admin.Dump(t.Context(), cause).Val())
		require.Negative(t, admin.PTTL(t.Context(), cause).Val())
	}
}

func TestAnothersPlainKeyIsNeitherRenewedNorReleased(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, longTTL)
	c := r.Client()
	renewed, released := mustLock(t, c, "renewed"), mustLock(t, c, "released")
	onMasters(t, r.Masters, "mset", "renewed", "theirs", "released", "theirs")
	onMasters(t, r.Masters, "pexpire", "renewed", longTTL.Milliseconds())

	requireVerdict(t, renewed.Extend(t.Context()), redlock.ErrLost)
	require.NoError(t, released.Unlock(t.Context()))
	require.Equal(t, []any{"theirs", "theirs"}, r.Masters[0].Admin().MGet(t.Context(), "renewed", "released").Val())
}

func TestHoldOutlivesItsPlainKey(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, longTTL)
	lease := mustLock(t, r.Client(), job)
	onMasters(t, r.Masters, "del", job)
	requireVerdict(t, tryErr(t, r.Client(), job), redlock.ErrHeld)
	require.NoError(t, lease.Extend(t.Context()))
	require.True(t, hasKey(t, r.Masters[0], job))
}

// evictUntil writes to a full server until it has evicted key.
func evictUntil(t *testing.T, m *testbed.Process, key string) {
	filler := strings.Repeat("x", 64<<10)
	pollUntil(t, key+" is evicted", func() bool {
		for range 16 {
			require.NoError(t, m.Admin().Set(t.Context(), fmt.Sprint("filler", time.Now().UnixNano()), filler, time.Hour).Err())
		}
		return !hasKey(t, m, key)
	})
}

func TestConstantEvictionOfExpiringKeysLeavesAMasterSound(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, longTTL, testbed.WithArgs("--maxmemory", "4mb", "--maxmemory-policy", "volatile-ttl"))
	holder, rival := r.Client(), r.Client()
	for range 10 {
		lease := mustLock(t, holder, job)
		evictUntil(t, r.Masters[0], job)
		requireVerdict(t, tryErr(t, rival, job), redlock.ErrHeld)
		require.NoError(t, lease.Extend(t.Context()))
		require.NoError(t, lease.Unlock(t.Context()))
	}
}

func TestEvictedLedgerMeansQuarantine(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, longTTL, testbed.WithArgs("--maxmemory", "4mb", "--maxmemory-policy", "allkeys-random"))
	holder, links := linked(t, r)
	mustLock(t, holder, job)
	links[0].Cut()
	evictUntil(t, r.Masters[0], job)
	evictUntil(t, r.Masters[0], ledgerKey)
	requireQuarantine(t, tryErr(t, r.Client(), job))
	links[0].Heal()
}

func TestVotesOfADeadClientAreSwept(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, shortTTL)
	dead, links := linked(t, r)
	mustLock(t, dead, job)
	links[0].Cut()
	connected(t, r.Client())
	pollUntil(t, "the vote is swept", func() bool { return ledgerField(t, r.Masters[0], job) == "" })
	require.Equal(t, []string{ledgerKey}, r.Masters[0].Admin().Keys(t.Context(), "quorate:*").Val())
	require.Negative(t, r.Masters[0].Admin().PTTL(t.Context(), ledgerKey).Val())
}
