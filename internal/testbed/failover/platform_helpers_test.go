package failover

import (
	"context"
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

const (
	defaultTTL = redlock.DefaultMaxTTL
	// primaryName is the host name of a primary. Only a route says where it leads.
	primaryName = "primary.test:6379"
	// otherName is a lock that nobody else wants, in the same slot as lockName.
	otherName = "{" + lockName + "}:other"
	// driftSlack is more than what the allowance for drift adds to any quarantine here.
	driftSlack = time.Second
)

// groupSizes has the number of replicas of each kind of group. The heir of a pair goes on
// alone, and any other needs a replica's answer.
var groupSizes = map[string]int{"a pair": 1, "two replicas": 2}

// startGroup starts a primary that can vote at once, and marks the test as parallel.
func startGroup(t *testing.T, replicas int, maxTTL time.Duration, opts ...testbed.Option) *testbed.Group {
	t.Helper()
	t.Parallel()
	g := bedtest.Group(t, replicas, opts...)
	rig.Admit(t, "", maxTTL, g.Primary)
	return g
}

// countGroup has a client work until the replicas know the size of their group. No replica
// may be promoted before that.
func countGroup(t *testing.T, client *redlock.Client, g *testbed.Group) {
	t.Helper()
	awaitPaced(t, "the client has counted the servers", func() bool {
		cycle(t, client, otherName)
		return masterStatus(t, client).Servers == 1+len(g.Replicas)
	})
	require.NoError(t, testbed.AwaitAnswers(t.Context(), g.Primary, len(g.Replicas)))
}

// masterStatus returns the status of a client's only master.
func masterStatus(t *testing.T, client *redlock.Client) redlock.MasterStatus {
	t.Helper()
	status, err := client.Status(t.Context())
	require.NoError(t, err)
	return status.Masters[0]
}

// elect promotes the group's first replica, and returns it.
func elect(t *testing.T, g *testbed.Group) *testbed.Process {
	t.Helper()
	heir, err := g.Elect(t.Context())
	require.NoError(t, err)
	return heir
}

// cycle waits for a name, and unlocks it.
func cycle(t *testing.T, client *redlock.Client, name string) {
	t.Helper()
	lease, err := client.Lock(rig.Context(t), name)
	require.NoError(t, err)
	_ = lease.Unlock(t.Context()) // one that is not confirmed goes on in the background
}

// A route is where one machine's connections to an address go. Given several servers, it
// takes them in turn, as a balancer does.
type route struct {
	servers atomic.Pointer[[]*testbed.Process]
	dialled atomic.Int64
}

func routeTo(server *testbed.Process) *route {
	var r route
	r.leadTo(server)
	return &r
}

func (r *route) leadTo(servers ...*testbed.Process) { r.servers.Store(&servers) }

func (r *route) dial(ctx context.Context, network, _ string) (net.Conn, error) {
	servers := *r.servers.Load()
	return new(net.Dialer).DialContext(ctx, network, servers[int(r.dialled.Add(1))%len(servers)].Addr())
}

// client returns a client of the address on this route's machine. No resolver is asked.
func (r *route) client(t *testing.T, address string, maxTTL time.Duration, opts ...redlock.Option) *redlock.Client {
	return newOn(t, maxTTL, redis.NewClient(&redis.Options{
		Addr: address, Dialer: r.dial,
		// Or NewClient would resolve the name.
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	}), opts...)
}

// lockOnServer takes the lock with a vote on this server. A client may lock on the one
// before it until its next look-up.
func lockOnServer(t *testing.T, client *redlock.Client, server testbed.Node) (lease *redlock.Lease) {
	t.Helper()
	awaitPaced(t, "the client locks on "+server.Addr(), func() bool {
		lease = lock(t, client)
		if server.Admin().Exists(t.Context(), lockName).Val() == 1 {
			return true
		}
		_ = lease.Unlock(t.Context()) // it is free either way
		return false
	})
	return lease
}

// requireNeverWins has a rival try for the lock for this long.
func requireNeverWins(t *testing.T, rival *redlock.Client, span time.Duration) {
	t.Helper()
	for began := time.Now(); time.Since(began) < span; time.Sleep(4 * proofPace) {
		_, err := rival.TryLock(t.Context(), lockName)
		require.Error(t, err, "a rival won after %v", time.Since(began))
	}
}

// awaitFailedRollCall waits until a client is refused because too few replicas answer, which
// no waiting would mend.
func awaitFailedRollCall(t *testing.T, client *redlock.Client) {
	t.Helper()
	require.NoError(t, testbed.Await(t.Context(), func() error {
		err := requireRefused(t, client, redlock.ErrNoQuorum)
		if redlock.CauseOf(err) == redlock.CauseReplicas {
			return nil
		}
		time.Sleep(proofPace)
		return err
	}))
}

// requireRenewedSince waits until a lease is valid for longer than any vote from before a
// fault could make it, even one that a deposed server gave while its last look-up counted.
func requireRenewedSince(t *testing.T, lease *redlock.Lease, fault time.Time) {
	t.Helper()
	awaitPaced(t, "the lease is renewed", func() bool {
		require.NoError(t, lease.Err())
		return lease.Until().After(fault.Add(lease.TTL() + deposedWithin))
	})
}

// requireQuarantineOf checks the length of a quarantine that began after a moment, without
// waiting for its end.
func requireQuarantineOf(t *testing.T, client *redlock.Client, after time.Time, want time.Duration) {
	t.Helper()
	left := quarantineSeenBy(t, client)
	require.Less(t, left, want+driftSlack, "the quarantine is too long")
	require.Greater(t, time.Since(after)+left, want, "the quarantine is too short")
}
