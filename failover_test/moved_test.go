package failover

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

// startUnreplicated starts a master with no replica, behind an address that can move.
func startUnreplicated(t *testing.T) (*replicated, *testbed.Proxy) {
	t.Helper()
	t.Parallel()
	old := bedtest.Master(t)
	rig.Admit(t, "", shortTTL, old)
	address := bedtest.Proxy(t, old.Addr())
	return &replicated{t: t, url: address.Addr(), old: old}, address
}

func TestNewServerTakesTheAddressOfOneThatRunsOn(t *testing.T) {
	r, address := startUnreplicated(t)
	holder := r.client()
	lease := lock(t, holder)
	r.replica = bedtest.Master(t)
	address.Retarget(r.replica.Addr())
	r.requireFollows(holder, requireSuccession(t, lease, r.client()))
}

// The holder may never learn of the move, so its lease must end in time by itself.
func TestLeaseFromAReplacedServerEndsBeforeItsSuccessorVotes(t *testing.T) {
	t.Parallel()
	address := bedtest.Proxy(t, rig.New(t, 1, redlock.DefaultMaxTTL).Masters[0].Addr())
	successor := bedtest.Master(t)
	dial := func() *redlock.Client { return rig.Dial(t, []string{address.Addr()}, redlock.DefaultMaxTTL) }
	holder := dial()
	lease, err := holder.Lock(rig.Context(t), lockName, redlock.ManualRenewal())
	require.NoError(t, err)
	lookedUp := time.Now()
	address.Retarget(successor.Addr())
	quarantine, found := errors.AsType[*redlock.QuarantineError](requireRefused(t, dial(), redlock.ErrNoQuorum))
	require.True(t, found)
	successorVotes := time.Now().Add(quarantine.Left)

	// The look-up from before the move still counts for a renewal, unless this machine has stalled.
	time.Sleep(time.Until(lookedUp.Add(2 * time.Second)))
	if err := lease.Extend(t.Context()); err != nil {
		require.ErrorIs(t, err, redlock.ErrNoQuorum)
	}
	require.Negative(t, lease.Until().Sub(successorVotes))
}

func TestClientThatWasIdleDoesNotLockOnAReplacedServer(t *testing.T) {
	r, address := startUnreplicated(t)
	idle := r.client()
	require.NoError(t, idle.Ready(rig.Context(t)))
	address.Retarget(bedtest.Master(t).Addr())
	lock(t, r.client())
	_, err := idle.TryLock(t.Context(), lockName)
	require.Error(t, err, "two holders")
}

func TestCrashedPrimaryComesBackEmptyBeforeItsAddressMoves(t *testing.T) {
	r := startPrimary(t)
	require.NoError(t, testbed.Promote(t.Context(), r.replica))
	require.NoError(t, r.old.Restart(testbed.Empty))
	early := r.client()
	lease := lock(t, early)
	r.failOver()
	r.requireFollows(early, requireSuccession(t, lease, r.client()))
}

// hostName is one client's view of a name. No resolver is asked.
type hostName struct{ leadsTo atomic.Pointer[string] }

func (h *hostName) moveTo(addr string) { h.leadsTo.Store(&addr) }

// client returns a client of the name, which has the port of the server that it leads to now.
func (h *hostName) client(t *testing.T, opts ...redlock.Option) *redlock.Client {
	_, port, _ := net.SplitHostPort(*h.leadsTo.Load())
	return (&replicated{t: t}).borrow(redis.NewClient(&redis.Options{
		Addr: "primary.test:" + port,
		Dialer: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, *h.leadsTo.Load())
		},
		// Or NewClient would resolve the name.
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	}), opts...)
}

func nameOf(addr string) *hostName {
	var name hostName
	name.moveTo(addr)
	return &name
}

// quarantineSeenBy has the client start the quarantine, and returns what is left of it.
func quarantineSeenBy(t *testing.T, client *redlock.Client) (left time.Duration) {
	t.Helper()
	require.Eventually(t, func() bool {
		_, _ = client.TryLock(t.Context(), lockName) // the status tells
		status, err := client.Status(t.Context())
		if err != nil {
			return false
		}
		left = status.Masters[0].QuarantineLeft
		return left > 0 && !status.Masters[0].Unmarked
	}, rig.Patience, 50*time.Millisecond)
	return left
}

// awaitOlderReplica keeps the replica from looking like a primary that has restarted since
// a client's first look-up. Its uptime is up to a second off.
func (r *replicated) awaitOlderReplica() {
	awaitPaced(r.t, "the replica is not just started", func() bool {
		uptime, err := testbed.Info(r.t.Context(), r.replica, "server", "uptime_in_seconds")
		require.NoError(r.t, err)
		return uptime != "0" && uptime != "1"
	})
}

func TestHolderSeesAHostNameMoveLate(t *testing.T) {
	const lag = 8 * time.Second
	r := startPrimary(t)
	r.ruleOutProof()
	holdersView := nameOf(r.old.Addr())
	holder := holdersView.client(t, redlock.WithAddressLag(lag))
	r.stopReplication()
	lease := lock(t, holder)
	r.failOver()
	defer time.AfterFunc(lag, func() { holdersView.moveTo(r.replica.Addr()) }).Stop()
	requireSuccession(t, lease, nameOf(r.replica.Addr()).client(t, redlock.WithAddressLag(lag)))
}

func TestQuarantineAtAHostName(t *testing.T) {
	t.Parallel()
	// Less than slack passes between a stamp and the look at it.
	const lag, slack = 30 * time.Second, 2 * time.Second
	const whole = shortTTL + 2*lag + 2*time.Second
	t.Run("a promoted server waits for every client to see the move", func(t *testing.T) {
		r := startPrimary(t)
		r.failOver()
		require.Greater(t, quarantineSeenBy(t, nameOf(r.replica.Addr()).client(t)), whole-slack)
	})
	t.Run("so does one that a client of its address began", func(t *testing.T) {
		r := startPrimary(t)
		r.failOver()
		quarantineSeenBy(t, r.client())
		byName := nameOf(r.replica.Addr()).client(t)
		require.Eventually(t, func() bool { return quarantineSeenBy(t, byName) > lag/2 }, rig.Patience, 50*time.Millisecond)
	})
	t.Run("so does an empty server, where the name has shown replicas", func(t *testing.T) {
		r := startPrimary(t)
		name := nameOf(r.old.Addr())
		client := name.client(t)
		require.NoError(t, client.Ready(rig.Context(t)))
		name.moveTo(bedtest.Master(t).Addr())
		require.Greater(t, quarantineSeenBy(t, client), whole-slack)
	})
	t.Run("a primary that restarts in place outwaits the lag", func(t *testing.T) {
		r := startPrimary(t)
		client := nameOf(r.old.Addr()).client(t)
		require.NoError(t, client.Ready(rig.Context(t)))
		require.NoError(t, r.old.Restart(testbed.Empty))
		require.Greater(t, quarantineSeenBy(t, client), lag)
	})
	t.Run("a name that leads to the same peer has not moved", func(t *testing.T) {
		r := startPrimary(t)
		r.ruleOutProof()
		r.awaitOlderReplica()
		client := nameOf(r.url).client(t)
		require.NoError(t, client.Ready(rig.Context(t)))
		r.failOver()
		require.Less(t, quarantineSeenBy(t, client), lag/2)
		lock(t, nameOf(r.url).client(t)) // a client that did not see that goes by it too
	})
	t.Run("a stated lag holds for any new server, and behind a proxy", func(t *testing.T) {
		t.Parallel()
		stated := redlock.WithAddressLag(lag)
		require.Greater(t, quarantineSeenBy(t, nameOf(bedtest.Master(t).Addr()).client(t, stated)), whole-slack)
	})
	t.Run("a stated lag lengthens the wait of a name that seemed not to move", func(t *testing.T) {
		r := startPrimary(t)
		r.ruleOutProof()
		r.awaitOlderReplica()
		client := nameOf(r.url).client(t)
		require.NoError(t, client.Ready(rig.Context(t)))
		r.failOver()
		quarantineSeenBy(t, client)
		stating := nameOf(r.url).client(t, redlock.WithAddressLag(lag))
		require.Eventually(t, func() bool { return quarantineSeenBy(t, stating) > lag/2 }, rig.Patience, 50*time.Millisecond)
	})
	t.Run("a new server without replicas waits no lag", func(t *testing.T) {
		t.Parallel()
		require.Less(t, quarantineSeenBy(t, nameOf(bedtest.Master(t).Addr()).client(t)), shortTTL+slack)
	})
}
