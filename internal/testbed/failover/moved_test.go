package failover

import (
	"context"
	"errors"
	"log/slog"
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

// A firewall may keep the holder from the new server, while its connection to the old one works.
func TestHostNameMovesToAServerThatTheHolderCannotReach(t *testing.T) {
	r, _ := startUnreplicated(t)
	name, nowhere := nameOf(r.old.Addr()), bedtest.Proxy(t, r.url)
	nowhere.Cut()
	lease := lock(t, name.client(t))
	name.moveTo(nowhere.Addr())
	requireSuccession(t, lease, nameOf(bedtest.Master(t).Addr()).client(t))
}

func TestLeaseOutlastsAnOutageOfDNS(t *testing.T) {
	r := startPrimary(t)
	var down atomic.Bool
	holder := r.borrow(redis.NewClient(&redis.Options{Addr: r.url, Dialer: func(ctx context.Context, network, addr string) (net.Conn, error) {
		if down.Load() {
			return nil, &net.OpError{Op: "dial", Err: &net.DNSError{IsTimeout: true}}
		}
		return new(net.Dialer).DialContext(ctx, network, addr)
	}}))
	lease := lock(t, holder)
	down.Store(true)
	time.Sleep(shortTTL + deposedWithin)
	require.NoError(t, lease.Unlock(t.Context()))
}

// The holder may never learn of the move, so its lease must end in time by itself.
func TestLeaseFromAReplacedServerEndsBeforeItsSuccessorVotes(t *testing.T) {
	t.Parallel()
	address := bedtest.Proxy(t, rig.New(t, 1, redlock.DefaultMaxTTL).Masters[0].Addr())
	successor := bedtest.Master(t)
	// After the move the holder's new connections hang, or its next look-up would find the successor.
	var moved atomic.Bool
	borrowed := redis.NewClient(&redis.Options{
		Addr: address.Addr(),
		Dialer: func(ctx context.Context, network, addr string) (net.Conn, error) {
			if moved.Load() {
				<-ctx.Done()
			}
			return new(net.Dialer).DialContext(ctx, network, addr)
		},
	})
	defer borrowed.Close()
	holder, err := redlock.New([]redis.UniversalClient{borrowed}, redlock.WithLogger(slog.New(slog.DiscardHandler)))
	require.NoError(t, err)
	defer holder.Close()
	lease, err := holder.Lock(rig.Context(t), lockName, redlock.ManualRenewal())
	require.NoError(t, err)
	lookedUp := time.Now()
	moved.Store(true)
	address.Retarget(successor.Addr())
	rival := rig.Dial(t, []string{address.Addr()}, redlock.DefaultMaxTTL)
	quarantine, found := errors.AsType[*redlock.QuarantineError](requireRefused(t, rival, redlock.ErrNoQuorum))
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

// The group has never been counted, so the old primary takes itself for a lone server.
func TestCrashedPrimaryComesBackEmptyBeforeItsAddressMoves(t *testing.T) {
	r, address := startUnreplicated(t)
	r.replica, _ = bedtest.Replica(t, r.old)
	require.NoError(t, testbed.Promote(t.Context(), r.replica))
	require.NoError(t, r.old.Restart(testbed.Empty))
	early := r.client()
	lease := lock(t, early)
	address.Retarget(r.replica.Addr())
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

func TestHolderSeesAHostNameMoveLate(t *testing.T) {
	const lag = 8 * time.Second
	r := startPrimary(t)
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
	const promoted = shortTTL + deposedWithin
	stated := redlock.WithAddressLag(lag)
	t.Run("a promoted server waits one window more than a lease", func(t *testing.T) {
		r := startPrimary(t)
		r.failOver()
		require.InDelta(t, promoted, quarantineSeenBy(t, nameOf(r.replica.Addr()).client(t)), float64(slack))
	})
	t.Run("an empty server beside one that runs on waits for every client to see the move", func(t *testing.T) {
		r := startPrimary(t)
		name := nameOf(r.old.Addr())
		client := name.client(t)
		require.NoError(t, client.Ready(rig.Context(t)))
		name.moveTo(bedtest.Group(t, 2).Primary.Addr())
		require.Greater(t, quarantineSeenBy(t, client), promoted+lag-slack)
	})
	t.Run("a stated lag holds for any new server", func(t *testing.T) {
		t.Parallel()
		require.Greater(t, quarantineSeenBy(t, nameOf(bedtest.Master(t).Addr()).client(t, stated)), promoted+lag-slack)
	})
	t.Run("a stated lag lengthens the wait that another client began", func(t *testing.T) {
		r := startPrimary(t)
		r.failOver()
		quarantineSeenBy(t, r.client())
		stating := r.client(stated)
		require.Eventually(t, func() bool { return quarantineSeenBy(t, stating) > lag/2 }, rig.Patience, 50*time.Millisecond)
	})
	t.Run("a lag that another client has stated holds too", func(t *testing.T) {
		r := startPrimary(t)
		stating := r.client(stated)
		require.NoError(t, stating.Ready(rig.Context(t)))
		require.NoError(t, stating.Close())
		require.NoError(t, testbed.AwaitReplicated(t.Context(), r.old, r.replica))
		r.failOver()
		require.Greater(t, quarantineSeenBy(t, r.client()), promoted+lag-slack)
	})
	t.Run("a new server without replicas waits no lag", func(t *testing.T) {
		t.Parallel()
		require.Less(t, quarantineSeenBy(t, nameOf(bedtest.Master(t).Addr()).client(t)), shortTTL+slack)
	})
}
