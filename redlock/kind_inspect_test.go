package redlock_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

func TestInspectShowsWhoHoldsAForgottenLeaseAndSinceWhen(t *testing.T) {
	t.Parallel()
	const ttl = 2 * time.Second
	r := rig.New(t, 3, ttl)
	c, operator := r.Client(patient), r.Client(patient)
	began := time.Now()
	lease := lockEverywhere(t, c, "job")
	granted := time.Now()
	bounded := lockEverywhere(t, c, "bounded", redlock.HoldAtMost(ttl+time.Second))
	lockEverywhere(t, operator, "bounded")
	require.ErrorIs(t, bounded.Err(), redlock.ErrLost)

	holder := untilHolders(t, operator, "job", 1)[0]
	host, _ := os.Hostname()
	require.Equal(t, fmt.Sprintf("%s:%d", host, os.Getpid()), holder.Label)
	require.Equal(t, redlock.KindExclusive, holder.Kind)
	require.Equal(t, lease.Token(), holder.Token)
	require.WithinRange(t, holder.Since, began.Add(-time.Second), granted.Add(time.Second))
	require.Positive(t, holder.Left)
	require.LessOrEqual(t, holder.Left, ttl)
	require.ElementsMatch(t, r.Addrs(), holder.Masters)

	require.NoError(t, c.Close())
	untilHolders(t, operator, "job", 0)
}

func TestInspectAndNamesKeepAnyTextIntact(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, longTTL)
	rig.Admit(t, "app:", r.MaxTTL, r.Masters...)
	c := r.Client(patient, redlock.WithPrefix("app:"))
	texts := []string{" ", "*", "- - -", "0007 %s\r\n\x00\xff", "a}b{", "ключ", strings.Repeat("x", redlock.MaxNameBytes)}
	for _, text := range texts {
		for n := range 2 { // one vote and several are stored differently
			lockEverywhere(t, c, text, redlock.Label(text), redlock.Permits(2))
			holder := untilHolders(t, c, text, n+1)[n]
			require.Equal(t, text, holder.Label)
			require.Equal(t, redlock.KindPermit, holder.Kind)
			require.Equal(t, 2, holder.Permits)
		}
	}
	lockEverywhere(t, r.Client(patient), "under no prefix")
	names, err := c.Names(t.Context())
	require.NoError(t, err)
	require.ElementsMatch(t, texts, names)
	require.IsIncreasing(t, names)
}

func TestInspectShowsAnotherLibrarysLock(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, longTTL)
	require.NoError(t, r.Masters[0].Admin().Set(t.Context(), "job", "theirs", time.Minute).Err())
	info, err := r.Client(patient).Inspect(t.Context(), "job")
	require.NoError(t, err)
	require.True(t, info.Foreign && info.Held())
	require.Empty(t, info.Holders)
}

func TestInspectNeverMakesATryFail(t *testing.T) {
	t.Parallel()
	clients := patientClients(rig.New(t, 3, longTTL), 2)
	ctx, stop := context.WithCancel(t.Context())
	var pollers sync.WaitGroup
	defer pollers.Wait()
	defer stop()
	for _, c := range clients {
		pollers.Go(func() {
			for ctx.Err() == nil {
				info, _ := c.Inspect(ctx, "job")
				assert.LessOrEqual(t, len(info.Holders), 1)
			}
		})
	}
	for range 50 {
		lease, err := clients[0].TryLock(ctx, "job")
		require.NoError(t, err)
		mustUnlock(t, lease)
	}
}

func TestInspectWithoutAMajoritySaysUnknown(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3, longTTL)
	c := r.Client(patient)
	lockEverywhere(t, c, "job")
	require.NoError(t, r.Masters[0].Kill())
	info, err := c.Inspect(t.Context(), "job")
	require.NoError(t, err)
	require.True(t, info.Held())
	require.Error(t, info.Masters[0].Err)

	// Masters that have forgotten answer, but do not know.
	require.NoError(t, testbed.Flush(t.Context(), r.Masters[1]))
	_, err = c.Inspect(t.Context(), "job")
	require.ErrorIs(t, err, redlock.ErrNoQuorum)
	_, err = c.Revoke(t.Context(), "job")
	require.ErrorIs(t, err, redlock.ErrNoQuorum)
	_, err = c.Names(t.Context())
	require.ErrorIs(t, err, redlock.ErrNoQuorum)
}

func TestInspectStatusAndNamesWriteNothing(t *testing.T) {
	t.Parallel()
	used, fresh := rig.New(t, 1, longTTL), rig.Fresh(t, 1, longTTL)
	// An expired vote and a live one are left, with no client to sweep them.
	c := used.Client(patient)
	mustDetach(t, lockEverywhere(t, c, "job", redlock.Shared()))
	mustDetach(t, lockEverywhere(t, c, "job", redlock.Shared(), redlock.TTL(time.Second)))
	require.NoError(t, c.Close())

	for _, r := range []*rig.Rig{used, fresh} {
		writes := func() int { return infoNumber(t, r.Masters[0], "persistence", "rdb_changes_since_last_save") }
		before, c := writes(), r.Client(patient)
		// Long enough for the vote to expire, and for a heartbeat if there were one.
		for end := time.Now().Add(1200 * time.Millisecond); time.Now().Before(end); time.Sleep(100 * time.Millisecond) {
			_, err := c.Inspect(t.Context(), "job")
			require.Equal(t, r == used, err == nil, "%v", err)
			_, err = c.Names(t.Context())
			require.Equal(t, r == used, err == nil, "%v", err)
			_, err = c.Status(t.Context())
			require.NoError(t, err)
		}
		require.NoError(t, c.Close())
		require.Equal(t, before, writes())
	}
}

func TestStatusGivesEachMastersStateAndReason(t *testing.T) {
	t.Parallel()
	r := rig.Fresh(t, 4, longTTL)
	rig.Admit(t, "", r.MaxTTL, r.Masters[0])
	require.NoError(t, r.Masters[2].Kill())
	rig.Admit(t, "", 2*r.MaxTTL, r.Masters[3])

	status, err := r.Client(patient).Status(t.Context())
	require.NoError(t, err)
	require.Equal(t, 1, status.Voting)
	require.Equal(t, 3, status.Majority)
	for i, want := range []redlock.MasterState{redlock.Voting, redlock.Quarantined, redlock.Failing, redlock.Misconfigured} {
		got := status.Masters[i]
		require.Equal(t, r.Masters[i].Addr(), got.Addr)
		require.Equal(t, want, got.State)
		require.Equal(t, want == redlock.Voting, got.Err == nil)
		require.Equal(t, want == redlock.Failing, got.RunID == "")
	}
	require.Equal(t, r.MaxTTL, status.Masters[0].MaxTTL)
	require.True(t, status.Masters[1].Unmarked)
	require.GreaterOrEqual(t, status.Masters[1].QuarantineLeft, r.MaxTTL)
	require.ErrorContains(t, status.Masters[3].Err, "MaxTTL")
}

// channelObserver passes events on. The channels have room for all of one test's.
type channelObserver struct {
	waits   chan redlock.WaitEvent
	holds   chan redlock.HoldEvent
	masters chan redlock.MasterEvent
}

func (o channelObserver) Waited(_ context.Context, event redlock.WaitEvent) { o.waits <- event }
func (o channelObserver) Held(_ context.Context, event redlock.HoldEvent)   { o.holds <- event }
func (o channelObserver) MasterChanged(event redlock.MasterEvent)           { o.masters <- event }

func TestObserverIsToldOfEachWaitHoldAndMasterOnce(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, longTTL)
	o := channelObserver{make(chan redlock.WaitEvent, 64), make(chan redlock.HoldEvent, 64), make(chan redlock.MasterEvent, 64)}
	c := r.Client(patient, redlock.WithObserver(o))
	ended := func(lease *redlock.Lease, cause error) {
		event := receiveFrom(t, o.holds)
		require.Equal(t, lease.Name(), event.Name)
		require.Equal(t, lease.Token(), event.Token)
		require.ErrorIs(t, event.Cause, cause)
	}

	read := lockEverywhere(t, c, "doc", redlock.Shared())
	event := receiveFrom(t, o.waits)
	require.Same(t, read, event.Lease)
	require.Equal(t, redlock.KindShared, event.Kind)
	requireHeld(t, c, "doc")
	event = receiveFrom(t, o.waits)
	require.Nil(t, event.Lease)
	require.ErrorIs(t, event.Err, redlock.ErrHeld)
	mustUnlock(t, read, read)
	ended(read, redlock.ErrReleased)

	lost := lockEverywhere(t, c, "lost", redlock.HoldAtMost(50*time.Millisecond))
	ended(lost, redlock.ErrLost)
	require.ErrorIs(t, lost.Unlock(t.Context()), redlock.ErrLost)

	open := lockEverywhere(t, c, "open")
	require.Equal(t, redlock.MasterEvent{Addr: r.Addrs()[0], State: redlock.Voting}, receiveFrom(t, o.masters))
	require.NoError(t, r.Masters[0].Kill())
	change := receiveFrom(t, o.masters)
	require.Equal(t, redlock.Failing, change.State)
	require.Error(t, change.Err)
	require.NoError(t, c.Close())
	ended(open, redlock.ErrClosed)
	require.Empty(t, o.holds)
	require.Len(t, o.waits, 2)
}

func TestKindsThatMakeNoSenseAreRefusedBeforeAnyIO(t *testing.T) {
	t.Parallel()
	type opts = []redlock.LockOption
	r := rig.New(t, 1, longTTL)
	connections := func() int { return connectionsReceived(t, r.Masters[0]) }
	before, c := connections(), r.Client(patient)
	tooLong := strings.Repeat("x", redlock.MaxNameBytes+1)
	for says, bad := range map[string]opts{
		"Shared and Permits":   {redlock.Shared(), redlock.Permits(2)},
		"Permits exclude":      {redlock.Permits(2), redlock.Shared()},
		"Permits and Together": {redlock.Permits(2), redlock.Together("b")},
		"above HoldAtMost":     {redlock.HoldAtLeast(time.Minute), redlock.HoldAtMost(time.Second)},
		"HoldAtLeast(-1s)":     {redlock.HoldAtLeast(-time.Second)},
		"HoldAtLeast(2562047h": {redlock.HoldAtLeast(1<<63 - 1)},
		"Permits(0)":           {redlock.Permits(0)},
		"Permits(1025)":        {redlock.Permits(redlock.MaxPermits + 1)},
		"MaxWaiters(-1)":       {redlock.MaxWaiters(-1)},
		"label has 1025":       {redlock.Label(tooLong)},
		"name has 1025":        {redlock.Together(tooLong)},
		"name is empty":        {redlock.Together("b", "")},
		"reserved":             {redlock.Together("quorate:v1:{0}")},
		"257 names":            {redlock.Together(numberedNames("n", redlock.MaxTogether)...)},
		"nil":                  {nil},
	} {
		_, err := c.Lock(rig.Context(t), "a", bad...)
		require.ErrorIs(t, err, redlock.ErrConfig, says)
		require.ErrorContains(t, err, says)
	}
	for _, name := range []string{"", tooLong, "quorate:v1:{0}"} {
		_, err := c.Inspect(t.Context(), name)
		require.ErrorIs(t, err, redlock.ErrConfig)
		_, err = c.Revoke(t.Context(), name)
		require.ErrorIs(t, err, redlock.ErrConfig)
	}
	require.Equal(t, before, connections())
}
