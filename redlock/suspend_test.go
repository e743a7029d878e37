package redlock_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

// Work that only watches its context must stop too, so this asks the short leases nothing.
func TestWallJumpEndsEveryLeaseThatRanOutWhileTimersStoodStill(t *testing.T) {
	t.Parallel()
	const ttl = 2 * shortTTL
	c := rig.New(t, 1, longTTL).Client(patient)
	long := mustLock(t, c, job)
	var contexts []context.Context
	for _, name := range numberedNames("short", 3) {
		contexts = append(contexts, mustLock(t, c, name, redlock.TTL(ttl), redlock.ManualRenewal()).Context())
	}
	c.StopTimers()
	time.Sleep(ttl)
	for _, ctx := range contexts {
		require.NoError(t, ctx.Err(), "something else has ended the lease")
	}

	c.ReportWallJump()
	for _, ctx := range contexts {
		requireVerdict(t, context.Cause(ctx), redlock.ErrLost)
	}
	require.NoError(t, long.Err())
}
