package redlock_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

func storedMaxTTL(t *testing.T, m *testbed.Process) time.Duration {
	t.Helper()
	stored, err := time.ParseDuration(ledgerField(t, m, "quorate:v1:maxttl") + "ms")
	require.NoError(t, err)
	return stored
}

func TestMismatchedMaxTTLIsRefusedWithTheMend(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3, longTTL)
	lower, higher := rig.Dial(t, r.Addrs(), longTTL/2), rig.Dial(t, r.Addrs(), 2*longTTL)
	for _, c := range []*redlock.Client{lower, higher} {
		_, err := c.Lock(rig.Context(t), job)
		requireVerdict(t, err, redlock.ErrConfig)
		require.ErrorContains(t, err, longTTL.String())
		require.ErrorContains(t, err, "redlock init --max-ttl")
	}
	mustLock(t, higher, job, redlock.TTL(longTTL))
}

func TestNewMarkerCopiesTheDeploymentsMaxTTL(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3, longTTL)
	rig.Admit(t, "", longTTL/2, r.Masters[0])
	onMasters(t, r.Masters[1:2], "flushall")
	c := rig.Dial(t, r.Addrs(), 2*longTTL, redlock.WithTTL(longTTL/2))
	connected(t, c)
	pollUntil(t, "the quarantine starts", func() bool { return storedQuarantine(t, r.Masters[1]) != "" })
	require.Equal(t, longTTL, storedMaxTTL(t, r.Masters[1]))
}

func TestRefusedClientStartsNoQuarantine(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3, longTTL)
	onMasters(t, r.Masters[1:], "flushall")
	c := rig.Dial(t, r.Addrs(), shortTTL, patient)
	requireVerdict(t, c.Ready(rig.Context(t)), redlock.ErrConfig)
	require.NoError(t, c.Close())
	for _, m := range r.Masters[1:] {
		require.False(t, hasKey(t, m, ledgerKey))
	}
}

func TestRaisingMaxTTLNeedsEveryMaster(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3, longTTL)
	old := r.Client()
	c, links := r.Proxied(redlock.WithMaxTTL(2 * longTTL))
	links[2].Cut()
	requireVerdict(t, c.SetMaxTTL(t.Context(), 2*longTTL), redlock.ErrNoQuorum)
	requireVerdict(t, tryErr(t, c, job), redlock.ErrConfig)

	c = rig.Dial(t, r.Addrs(), 2*longTTL)
	require.NoError(t, c.SetMaxTTL(t.Context(), 2*longTTL))
	mustLock(t, c, job)
	requireVerdict(t, tryErr(t, old, "other"), redlock.ErrConfig)
	for _, m := range r.Masters {
		require.Equal(t, 2*longTTL, storedMaxTTL(t, m))
	}
}

func TestLoweringMaxTTLOutwaitsTheLongerLeases(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3, 2*shortTTL)
	c := r.Client()
	longer := mustLock(t, c, job)
	require.NoError(t, c.SetMaxTTL(rig.Context(t), shortTTL))
	requireVerdict(t, longer.Err(), redlock.ErrLost)
	for _, m := range r.Masters {
		require.Equal(t, shortTTL, storedMaxTTL(t, m))
	}
	mustLock(t, rig.Dial(t, r.Addrs(), shortTTL), job)
}

func TestSetMaxTTLWaitsForASlowMaster(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3, longTTL)
	c, links := linked(t, r, patient, redlock.WithMaxTTL(2*longTTL))
	untilAllVote(t, c)
	links[2].Delay(300 * time.Millisecond)
	require.NoError(t, c.SetMaxTTL(rig.Context(t), 2*longTTL))
	require.Equal(t, 2*longTTL, storedMaxTTL(t, r.Masters[2]))
}
