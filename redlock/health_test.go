package redlock_test

import (
	"context"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

// lastEvent is an observer that keeps the latest change of a master.
type lastEvent struct {
	atomic.Pointer[redlock.MasterEvent]
}

func (*lastEvent) Waited(context.Context, redlock.WaitEvent) {}
func (*lastEvent) Held(context.Context, redlock.HoldEvent)   {}
func (l *lastEvent) MasterChanged(e redlock.MasterEvent)     { l.Store(&e) }

func (l *lastEvent) await(t *testing.T, cause redlock.Cause) {
	t.Helper()
	pollUntil(t, "the observer has the cause "+string(cause), func() bool { return l.Load() != nil && l.Load().Cause == cause })
}

func failToSave(t *testing.T, m *testbed.Process) {
	require.NoError(t, os.RemoveAll(m.Admin().ConfigGet(t.Context(), "dir").Val()["dir"]))
	require.NoError(t, m.Admin().ConfigSet(t.Context(), "save", "3600 1").Err())
	require.NoError(t, m.Admin().BgSave(t.Context()).Err())
	pollUntil(t, "the save has failed", func() bool { return m.Admin().Del(t.Context(), "absent").Err() != nil })
}

func TestMasterThatRefusesWritesIsNotCalledVoting(t *testing.T) {
	t.Parallel()
	run := func(command ...any) func(*testing.T, *testbed.Process) {
		return func(t *testing.T, m *testbed.Process) { onMasters(t, []*testbed.Process{m}, command...) }
	}
	for cause, c := range map[redlock.Cause]struct {
		breaks, mends func(*testing.T, *testbed.Process)
		state         redlock.MasterState
		says          string
	}{
		redlock.CauseMemory:      {run("config", "set", "maxmemory", "1"), run("config", "set", "maxmemory", "0"), redlock.Failing, "out of memory"},
		redlock.CausePersistence: {failToSave, run("config", "set", "save", ""), redlock.Failing, "cannot save"},
		redlock.CauseMinReplicas: {
			run("config", "set", "min-replicas-to-write", "1"), run("config", "set", "min-replicas-to-write", "0"),
			redlock.Failing, "min-replicas-to-write",
		},
		redlock.CauseAccess: {run("acl", "setuser", "default", "-mget"), run("acl", "setuser", "default", "+mget"), redlock.Misconfigured, "MGET"},
	} {
		t.Run(string(cause), func(t *testing.T) {
			t.Parallel()
			var log logBook
			var events lastEvent
			r := rig.New(t, 1, longTTL)
			client := connected(t, r.Client(patient, log.option(), redlock.WithObserver(&events)))
			c.breaks(t, r.Masters[0])

			status, err := r.Client(patient).Status(t.Context())
			require.NoError(t, err)
			require.Zero(t, status.Voting)
			require.Equal(t, c.state, status.Masters[0].State)
			require.Equal(t, cause, status.Masters[0].Cause)
			events.await(t, cause)
			require.Contains(t, log.String(), c.says)

			ctx, cancel := context.WithTimeout(t.Context(), 2*shortTTL)
			defer cancel()
			err = client.Ready(ctx)
			require.ErrorContains(t, err, c.says)
			require.Equal(t, cause, redlock.CauseOf(err))

			c.mends(t, r.Masters[0])
			events.await(t, "")
			nextToken(t, connected(t, client))
		})
	}
}

func TestNewMasterThatRefusesWritesIsNotCalledQuarantined(t *testing.T) {
	t.Parallel()
	r := rig.Fresh(t, 1, shortTTL, testbed.WithArgs("--min-replicas-to-write", "1"))
	c := r.Client(patient)
	status, err := c.Status(t.Context())
	require.NoError(t, err)
	require.Equal(t, redlock.CauseMinReplicas, status.Masters[0].Cause)
	require.Equal(t, redlock.CauseMinReplicas, redlock.CauseOf(tryErr(t, c, job)))
}

func TestServerThatIsListedTwiceIsNotCalledVoting(t *testing.T) {
	t.Parallel()
	var events lastEvent
	r := rig.New(t, 1, longTTL)
	c := rig.Dial(t, append(r.Addrs(), bedtest.Proxy(t, r.Masters[0].Addr()).Addr()), longTTL, patient, redlock.WithObserver(&events))
	requireVerdict(t, c.Ready(rig.Context(t)), redlock.ErrConfig)
	events.await(t, redlock.CauseDuplicate)
	status, err := c.Status(t.Context())
	require.NoError(t, err)
	require.Zero(t, status.Voting)
}

func TestWaiterOutwaitsCredentialsThatAreStaleForAMoment(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, longTTL, testbed.WithUser("app", "old", "~*", "&*", "+@all"))
	lease := mustLock(t, r.Client(), job)
	var events lastEvent
	c := rig.Dial(t, []string{"redis://app:old@" + r.Masters[0].Addr()}, longTTL, redlock.WithObserver(&events))
	waiter := queueLock(t, c, job, 1)

	onMasters(t, r.Masters, "acl", "setuser", "app", "resetpass", ">new")
	onMasters(t, r.Masters, "client", "kill", "user", "app")
	events.await(t, redlock.CauseAccess)
	time.Sleep(shortTTL / 2) // the waiter asks again meanwhile
	onMasters(t, r.Masters, "acl", "setuser", "app", ">old")
	require.NoError(t, lease.Unlock(t.Context()))
	waiter.won(t)
}

func TestProbeNeedsNoKeyButTheLedger(t *testing.T) {
	t.Parallel()
	r := rig.Fresh(t, 1, shortTTL/4, testbed.WithUser("app", "pw", "~"+ledgerKey, "~"+job, "+@all"))
	nextToken(t, connected(t, rig.Dial(t, []string{"redis://app:pw@" + r.Masters[0].Addr()}, r.MaxTTL)))
}
