package failover

import (
	"errors"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

const (
	// plainName is the plain lock's key, in the same slot as lockName.
	plainName = "{" + lockName + "}:plain"
	// deposedWithin is how much longer a promoted server's quarantine is.
	deposedWithin = 4 * time.Second
)

// replicated is one master with a replica that can take its place. Its servers
// are processes, and its clients have default settings but for MaxTTL.
type replicated struct {
	t            *testing.T
	url          string
	old, replica testbed.Node
	// failOver returns once the replica is the master.
	failOver func()
	// cutReplica is set where another replica must go on answering the old master's roll calls.
	cutReplica func()
}

func (r *replicated) client(opts ...redlock.Option) *redlock.Client {
	return rig.Dial(r.t, []string{r.url}, shortTTL, opts...)
}

// countServers has a client record the size of the master's group, on every server of it.
func (r *replicated) countServers(servers int) {
	client := r.client()
	awaitPaced(r.t, "the servers are counted", func() bool {
		_ = client.Ready(r.t.Context()) // the status tells
		status, err := client.Status(r.t.Context())
		return err == nil && status.Masters[0].Servers == servers
	})
	require.NoError(r.t, client.Close())
	require.NoError(r.t, testbed.AwaitAnswers(r.t.Context(), r.old, servers-1))
}

// borrow returns a client made by New.
func (r *replicated) borrow(borrowed redis.UniversalClient, opts ...redlock.Option) *redlock.Client {
	return newOn(r.t, shortTTL, borrowed, opts...)
}

// stopReplication keeps all further writes from the replica, and disturbs no one else.
func (r *replicated) stopReplication() {
	ctx := r.t.Context()
	require.NoError(r.t, testbed.AwaitReplicated(ctx, r.old, r.replica))
	if r.cutReplica != nil {
		r.cutReplica()
		return
	}
	require.NoError(r.t, r.old.Admin().ACLSetUser(ctx, "default", "-psync", "-sync").Err())
	require.NoError(r.t, r.old.Admin().ClientKillByFilter(ctx, "TYPE", "replica").Err())
}

// ruleOutProof leaves the replica with the ledger of some earlier master. A client that
// reaches both servers then cannot retire the old one, which goes on granting.
func (r *replicated) ruleOutProof() {
	ctx, replica := r.t.Context(), r.replica.Admin()
	clustered, err := testbed.Info(ctx, r.replica, "cluster", "cluster_enabled")
	require.NoError(r.t, err)
	if clustered == "1" {
		return // no node of a Cluster is retired
	}
	awaitPaced(r.t, "the replica has the ledger", func() bool { return replica.Exists(ctx, loneLedger).Val() == 1 })
	require.NoError(r.t, replica.ConfigSet(ctx, "replica-read-only", "no").Err())
	require.NoError(r.t, replica.HSet(ctx, loneLedger, "quorate:v1:marker", "earlier").Err())
}

// plainLock is SET NX PX, with a TTL that outlasts the test.
func (r *replicated) plainLock(server testbed.Node) (won bool) {
	err := server.Admin().Do(r.t.Context(), "SET", plainName, "holder", "NX", "PX", longTTL.Milliseconds()).Err()
	if !errors.Is(err, redis.Nil) {
		require.NoError(r.t, err)
	}
	return err == nil
}

// requireSafeFailover has a fault depose the master under a plain lock and under a
// lease of holder's. The plain lock is then granted twice, and Quorate's is not. It
// returns the rival's lease.
func (r *replicated) requireSafeFailover(holder *redlock.Client, depose func()) *redlock.Lease {
	t := r.t
	t.Helper()
	r.stopReplication()
	require.True(t, r.plainLock(r.old))
	require.False(t, r.plainLock(r.old))
	lease := lock(t, holder)

	began := time.Now()
	depose()
	require.True(t, r.plainLock(r.replica), "the plain lock has a second holder")
	next := requireSuccession(t, lease, r.client())
	require.Greater(t, time.Since(began), shortTTL+deposedWithin, "the quarantine was too short")
	return next
}

// requireFollows checks that a client which knew the old master finds the new one.
func (r *replicated) requireFollows(client *redlock.Client, rival *redlock.Lease) {
	r.t.Helper()
	_ = rival.Unlock(r.t.Context()) // it is free either way
	require.Greater(r.t, lock(r.t, client).Token(), rival.Token())
	require.EqualValues(r.t, 1, r.replica.Admin().Exists(r.t.Context(), lockName).Val())
}

// requireShutOut checks that the old master still takes itself for one, and grants
// plain locks, but that a client which reaches it gets no lease from it.
func (r *replicated) requireShutOut(client *redlock.Client) {
	r.t.Helper()
	require.NoError(r.t, r.old.Admin().Del(r.t.Context(), plainName).Err())
	require.True(r.t, r.plainLock(r.old))
	_, err := client.Lock(r.t.Context(), lockName, redlock.WaitAtMost(time.Second))
	require.ErrorIs(r.t, err, redlock.ErrNoQuorum)
}

// requireUndisturbed checks that a lease outlives a fault by more than any look-up
// from before it counts, and that a new client can lock.
func (r *replicated) requireUndisturbed(fault func() error, opts ...redlock.Option) {
	t := r.t
	t.Helper()
	lease := lock(t, r.client(opts...))
	require.NoError(t, fault())
	enough := time.Now().Add(shortTTL + deposedWithin)
	require.Eventually(t, func() bool { return lease.Err() != nil || lease.Until().After(enough) }, rig.Patience, 50*time.Millisecond)
	require.NoError(t, lease.Unlock(t.Context()))
	require.NoError(t, lock(t, r.client(opts...)).Unlock(t.Context()))
}

// testOutages runs the failovers that every kind of replicated master has.
func testOutages(t *testing.T, start func(*testing.T) *replicated) {
	t.Run("killed", func(t *testing.T) {
		r := start(t)
		holder := r.client()
		r.requireFollows(holder, r.requireSafeFailover(holder, func() {
			require.NoError(t, r.old.Kill())
			r.failOver()
		}))
	})
	t.Run("frozen and thawed", func(t *testing.T) {
		r := start(t)
		holder := r.client()
		r.requireFollows(holder, r.requireSafeFailover(holder, func() {
			r.ruleOutProof()
			require.NoError(t, r.old.Pause())
			r.failOver()
			require.NoError(t, r.old.Resume())
		}))
	})
}

// partition skips the test on a system that cannot have one.
func partition(t *testing.T, err error) {
	t.Helper()
	if errors.Is(err, errors.ErrUnsupported) {
		t.Skip(err)
	}
	require.NoError(t, err)
}
