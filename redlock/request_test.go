package redlock_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

func TestLastOptionSaysWhetherToWait(t *testing.T) {
	t.Parallel()
	type options struct{ never, gladly redlock.LockOption }
	for name, o := range map[string]options{
		"WaitAtMost": {redlock.WaitAtMost(0), redlock.WaitAtMost(rig.Patience)},
		"MaxWaiters": {redlock.MaxWaiters(0), redlock.MaxWaiters(1)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := rig.New(t, 1, longTTL).Client(patient)
			held := mustLock(t, c, job)
			_, err := c.Lock(rig.Context(t), job, o.gladly, o.never)
			requireVerdict(t, err, redlock.ErrHeld)
			requireVerdict(t, tryErr(t, c, job, o.gladly), redlock.ErrHeld)

			call := startLock(t.Context(), c, job, o.never, o.gladly)
			untilView(t, c, job, func(info redlock.LockInfo) bool { return info.Waiters == 1 || call.returned() })
			mustUnlock(t, held)
			require.Greater(t, call.won(t).Token(), held.Token())
		})
	}
}

func TestOnlyTheLastValueOfAnOptionIsChecked(t *testing.T) {
	t.Parallel()
	c := rig.New(t, 1, longTTL).Client(patient)
	type options struct{ bad, good redlock.LockOption }
	for name, o := range map[string]options{
		"TTL":         {redlock.TTL(0), redlock.TTL(time.Minute)},
		"WaitAtMost":  {redlock.WaitAtMost(-1), redlock.WaitAtMost(rig.Patience)},
		"MaxWaiters":  {redlock.MaxWaiters(-1), redlock.MaxWaiters(1)},
		"HoldAtMost":  {redlock.HoldAtMost(0), redlock.HoldAtMost(time.Hour)},
		"HoldAtLeast": {redlock.HoldAtLeast(-1), redlock.HoldAtLeast(0)},
		"Permits":     {redlock.Permits(0), redlock.Permits(2)},
		"Label":       {redlock.Label(strings.Repeat("x", redlock.MaxNameBytes+1)), redlock.Label("short")},
	} {
		require.ErrorIs(t, tryErr(t, c, name, o.good, o.bad), redlock.ErrConfig, name)
		require.NoError(t, tryErr(t, c, name, o.bad, o.good), name)
	}
}
