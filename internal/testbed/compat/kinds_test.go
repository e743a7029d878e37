package compat

import (
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/compat/testdata/driver"
	"github.com/quorate/quorate/redlock"
)

// These tests are of what the driver cannot ask for, and the released version may yet find in a ledger.

// dialCurrent returns a client with all of the work tree's API, which the driver lacks.
func dialCurrent(t *testing.T, config driver.Config) *redlock.Client {
	t.Helper()
	c, err := redlock.Dial(t.Context(), config.Masters, redlock.WithMaxTTL(config.MaxTTL),
		redlock.WithRoundTimeout(30*time.Second), redlock.WithLogger(slog.New(slog.DiscardHandler)))
	require.NoError(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func TestReleasedVersionAdmitsALedgerThatBestEffortBegan(t *testing.T) {
	t.Parallel()
	requireReleased(t)
	masters := []string{bedtest.Master(t).Addr()}
	c := dialCurrent(t, driver.Config{Masters: masters, MaxTTL: longTTL})
	lease, err := c.TryLock(t.Context(), nameA, redlock.BestEffort(), redlock.TTL(24*time.Hour))
	require.NoError(t, err)
	early := version(released).open(t, driver.Config{Masters: masters, MaxTTL: longTTL})
	require.Equal(t, redlock.Quarantined, early.status()[0].State)
	early.close()

	old := version(released).open(t, version(released).prepare(t, masters, longTTL))
	old.fails(redlock.ErrHeld, "TryLock", exclusive)
	require.Equal(t, lease.Token(), old.awaitInfo(nameA, 1, 0).Holders[0].Token)
	require.NoError(t, lease.Extend(t.Context()))
	served := old.beginLock(exclusive)
	old.awaitInfo(nameA, 1, 1)
	require.NoError(t, lease.Unlock(t.Context()))
	require.Greater(t, served().Token, lease.Token())

	_, err = c.TryLock(t.Context(), nameA, redlock.BestEffort())
	holder, known := redlock.HolderOf(err)
	require.True(t, known, "%v", err)
	require.False(t, holder.BestEffort, "a proof would leave the released version's vote out")
}

func TestReleasedVersionReadsAndResumesADatedVote(t *testing.T) {
	t.Parallel()
	requireReleased(t)
	master := bedtest.Master(t)
	config := version(released).prepare(t, []string{master.Addr()}, longTTL)
	ahead := time.Now().Add(24 * time.Hour).UnixMicro()
	require.NoError(t, master.Admin().HSet(t.Context(), "quorate:v1:{0}", "quorate:v1:floor", ahead).Err())
	c, old := dialCurrent(t, config), version(released).open(t, config)
	lease, err := c.TryLock(t.Context(), nameA, redlock.Label("web-1"), redlock.HoldAtLeast(time.Hour))
	require.NoError(t, err)

	old.fails(redlock.ErrHeld, "TryLock", exclusive)
	holder := old.awaitInfo(nameA, 1, 0).Holders[0]
	require.Equal(t, lease.Token(), holder.Token)
	require.Regexp(t, `^web-1 quorate:v1:since:\d{16}$`, holder.Label)

	detached, err := lease.Detach()
	require.NoError(t, err)
	old.do("Unlock", ask[driver.Lease](old, "Resume", detached))
	require.InDelta(t, time.Hour, old.awaitInfo(nameA, 1, 0).Holders[0].Left, float64(5*time.Minute))
}

func TestReleasedVersionTakesADowngradedVoteForAReader(t *testing.T) {
	t.Parallel()
	config := version(released).deploy(t, 1)
	c, old := dialCurrent(t, config), version(released).open(t, config)
	write, err := c.TryLock(t.Context(), nameA)
	require.NoError(t, err)
	read, err := c.TryLock(write.Context(), nameA, redlock.Shared(), redlock.Reentrant())
	require.NoError(t, err)
	old.fails(redlock.ErrHeld, "TryLock", shared)

	require.NoError(t, write.Unlock(t.Context()))
	old.do("Unlock", old.lock(shared))
	old.fails(redlock.ErrHeld, "TryLock", exclusive)
	require.NoError(t, read.Unlock(t.Context()))
	require.Greater(t, old.cycle(nameA), read.Token())
}
