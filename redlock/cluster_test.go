package redlock_test

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/quorate/quorate/internal/fresh"
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/history"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

const groupPassword = "open-sesame"

var (
	slotted = ledger.Layout{Cluster: true}
	// steady keeps a Cluster on a busy machine from taking its nodes for dead.
	steady = testbed.WithArgs("--cluster-node-timeout", "5000")
)

// admittedCluster starts a Cluster with a password, which can vote at once.
func admittedCluster(t *testing.T, masters int, maxTTL time.Duration) *testbed.Cluster {
	t.Helper()
	cluster := bedtest.Cluster(t, masters, 0, steady, testbed.WithPassword(groupPassword))
	rig.AdmitCluster(t, maxTTL, cluster)
	return cluster
}

func clusterURL(nodes ...*testbed.Member) string {
	return "redis+cluster://:" + groupPassword + "@" + strings.Join(testbed.FrontAddrs(nodes), ",")
}

func clusterClient(t *testing.T, nodes ...*testbed.Member) *redis.ClusterClient {
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: testbed.FrontAddrs(nodes), Password: groupPassword})
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// newOn returns a client of one borrowed master.
func newOn(t *testing.T, borrowed redis.UniversalClient, opts ...redlock.Option) *redlock.Client {
	t.Helper()
	opts = append(opts, patient, redlock.WithMaxTTL(longTTL), redlock.WithLogger(slog.New(slog.DiscardHandler)))
	c, err := redlock.New([]redis.UniversalClient{borrowed}, opts...)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, c.Close()) })
	return c
}

// requireMisconfigured checks that locking on these masters fails for this cause,
// and shows no password.
func requireMisconfigured(t *testing.T, cause string, urls ...string) {
	t.Helper()
	var log logBook
	c, err := redlock.Dial(t.Context(), urls, redlock.WithMaxTTL(longTTL), patient, log.option())
	if err == nil {
		_, err = c.Lock(rig.Context(t), job)
		require.NoError(t, c.Close())
	}
	requireVerdict(t, err, redlock.ErrConfig)
	require.ErrorContains(t, err, cause)
	require.NotContains(t, err.Error()+log.String(), groupPassword)
}

// testEveryKind takes each kind of hold through one client, against another.
func testEveryKind(t *testing.T, c, rival *redlock.Client) {
	ctx := rig.Context(t)
	lease := mustLock(t, c, "exclusive", redlock.Label("first"))
	requireVerdict(t, tryErr(t, rival, "exclusive"), redlock.ErrHeld)
	require.NoError(t, lease.Extend(ctx))
	require.Equal(t, "first", untilHolders(t, rival, "exclusive", 1)[0].Label)
	inner, err := c.Lock(lease.Context(), "exclusive", redlock.Reentrant())
	require.NoError(t, err)
	require.NoError(t, inner.Unlock(ctx))

	resumed, err := rival.Resume(ctx, mustDetach(t, lease))
	require.NoError(t, err)
	require.Greater(t, resumed.Token(), lease.Token())
	require.Len(t, rig.Revoke(t, c, "exclusive"), 1)
	requireVerdict(t, resumed.Extend(ctx), redlock.ErrLost)

	mustLock(t, c, "shared", redlock.Shared())
	mustLock(t, rival, "shared", redlock.Shared())
	requireVerdict(t, tryErr(t, rival, "shared"), redlock.ErrHeld)

	mustLock(t, c, "permits", redlock.Permits(2))
	mustLock(t, rival, "permits", redlock.Permits(2))
	requireVerdict(t, tryErr(t, rival, "permits", redlock.Permits(2)), redlock.ErrHeld)

	mustLock(t, c, "{order}:items", redlock.Together("{order}:total", "order"))
	requireVerdict(t, tryErr(t, rival, "{order}:total"), redlock.ErrHeld)

	require.NoError(t, mustLock(t, c, "lasting", redlock.HoldAtLeast(longTTL)).Unlock(ctx))
	requireVerdict(t, tryErr(t, rival, "lasting"), redlock.ErrHeld)
}

// beatTheTimer reports whether a waiter won sooner than its timer could have
// fired. A token is the masters' time at the winning try. A busy machine can make
// this false, but nothing except a wake-up can make it true.
func beatTheTimer(began time.Time, waiter *redlock.Lease) bool {
	const shortestPoll = 100 * time.Millisecond
	return time.UnixMicro(waiter.Token()).Sub(began) < shortestPoll*8/10
}

func TestClusterIsAMasterLikeAnyOther(t *testing.T) {
	t.Parallel()
	cluster := admittedCluster(t, 3, longTTL)
	nodes, keys := cluster.Nodes, clusterClient(t, cluster.Nodes...)
	dialed, borrowed := rig.Dial(t, []string{clusterURL(nodes[0])}, longTTL, patient), newOn(t, clusterClient(t, nodes...))

	t.Run("every kind", func(t *testing.T) {
		testEveryKind(t, dialed, borrowed)
		names, err := dialed.Names(rig.Context(t))
		require.NoError(t, err)
		require.Subset(t, names, []string{"shared", "permits", "order", "{order}:items", "{order}:total", "lasting"})
	})
	t.Run("odd names", func(t *testing.T) {
		for _, name := range []string{"{job}:x", "a}b", "{}", "{", "}{", "{}{a}", "{{a}}", "a{b}{c}", "{0}", "ü \x00\xff\r\n"} {
			lease := mustLock(t, dialed, name)
			requireVerdict(t, tryErr(t, borrowed, name), redlock.ErrHeld)
			require.EqualValues(t, 1, keys.Exists(t.Context(), name).Val(), "the plain key of %q", name)
			require.NoError(t, lease.Unlock(t.Context()))
			require.NoError(t, tryErr(t, borrowed, name))
		}
	})
	t.Run("Together without a common tag", func(t *testing.T) {
		err := tryErr(t, dialed, "left", redlock.Together("right"))
		requireVerdict(t, err, redlock.ErrConfig)
		require.ErrorContains(t, err, "hash tag")
	})
	t.Run("Status", func(t *testing.T) {
		status, err := newOn(t, keys).Status(t.Context())
		require.NoError(t, err)
		require.Equal(t, 1, status.Voting)
		require.Equal(t, longTTL, status.Masters[0].MaxTTL)
		require.NotContains(t, status.Masters[0].Addr, groupPassword)
	})
	t.Run("a release on any node wakes the waiter", func(t *testing.T) {
		for _, name := range []string{"{a}bell", "{b}bell", "{c}bell"} { // one on each node
			pollUntil(t, "the waiter beats its timer", func() bool {
				holder, began := mustLock(t, dialed, name), time.Now()
				waiter := startLock(t.Context(), borrowed, name)
				untilWaiters(t, dialed, name, 1)
				mustUnlock(t, holder)
				mustUnlock(t, waiter.won(t))
				return beatTheTimer(began, waiter.lease)
			})
		}
	})
	t.Run("a user with no password", func(t *testing.T) {
		for _, node := range nodes {
			require.NoError(t, node.Admin().ACLSetUser(t.Context(), "open", "on", "nopass", "~*", "&*", "+@all").Err())
		}
		url := "redis+cluster://open@" + nodes[0].Front.Addr() + "?auth_empty_password=true"
		mustLock(t, rig.Dial(t, []string{url}, longTTL, patient), "open")
	})
	t.Run("mistakes", func(t *testing.T) {
		plain := bedtest.Master(t, testbed.WithPassword(groupPassword)).Addr()
		requireMisconfigured(t, "use a redis+cluster:// URL", "redis://:"+groupPassword+"@"+nodes[0].Addr())
		requireMisconfigured(t, "use a redis:// URL", "redis+cluster://:"+groupPassword+"@"+plain)
		requireMisconfigured(t, "do not mix", clusterURL(nodes...), plain)
		requireMisconfigured(t, "given twice", clusterURL(nodes...), clusterURL(nodes...))
		requireMisconfigured(t, "same server", clusterURL(nodes[0]), clusterURL(nodes[1]))
		requireMisconfigured(t, "WRONGPASS", "redis+cluster://:not-"+groupPassword+"@"+nodes[0].Addr())
		requireMisconfigured(t, "NOAUTH", "redis+cluster://"+nodes[0].Addr())
	})
}

func TestClusterAsOneOfThree(t *testing.T) {
	t.Parallel()
	var urls []string
	var nodes []*testbed.Member
	for range 3 {
		cluster := admittedCluster(t, 1, longTTL)
		urls, nodes = append(urls, clusterURL(cluster.Nodes...)), append(nodes, cluster.Nodes...)
	}
	c, rival := rig.Dial(t, urls, longTTL, patient), rig.Dial(t, urls, longTTL, patient)
	untilAllVote(t, c)
	untilAllVote(t, rival)
	testEveryKind(t, c, rival)

	lease := mustLock(t, c, job)
	untilTaken(t, nodes[1].Process, nodes[2].Process)
	require.NoError(t, nodes[0].Kill())
	require.NoError(t, lease.Extend(t.Context()))
	requireVerdict(t, tryErr(t, rival, job), redlock.ErrHeld)
	require.NoError(t, tryErr(t, rig.Dial(t, urls, longTTL, patient), "other"))

	require.NoError(t, nodes[1].Kill())
	requireVerdict(t, tryErr(t, rival, "third"), redlock.ErrNoQuorum)
}

// The user has the ACL of docs/guides/deploying.md. The test rewrites every slot, which would starve the
// tests beside it, so it does not run in parallel.
func TestNewClusterUnderTheSmallestACL(t *testing.T) {
	rules := []string{"~app:*", "resetchannels", "-@all", "+cluster|slots", "+cluster|myid"}
	for _, command := range leastCommands {
		rules = append(rules, "+"+command)
	}
	node := bedtest.Cluster(t, 2, 0, steady, testbed.WithUser("locker", "secret", rules...)).Nodes[0]
	dial := func(maxTTL time.Duration) *redlock.Client {
		return rig.Dial(t, []string{"redis+cluster://locker:secret@" + node.Front.Addr()}, maxTTL, redlock.WithPrefix("app:"), patient)
	}
	c := dial(shortTTL)
	require.NoError(t, c.Ready(t.Context()))
	for _, name := range numberedNames(job, 20) {
		lease, err := c.TryLock(t.Context(), name)
		require.NoError(t, err)
		require.NoError(t, lease.Unlock(t.Context()))
	}

	longer := dial(longTTL)
	require.Equal(t, shortTTL, mustLock(t, longer, job).TTL())
	require.NoError(t, longer.SetMaxTTL(t.Context(), longTTL))
	for _, name := range numberedNames(job, 20) {
		require.NoError(t, mustLock(t, longer, name).Extend(t.Context()))
		requireVerdict(t, tryErr(t, c, name), redlock.ErrConfig)
	}
}

// requireWorksLikeGoRedis checks that go-redis reaches a key with these options, and that it can be locked.
func requireWorksLikeGoRedis(t *testing.T, options *redis.ClusterOptions, names ...string) *redlock.Client {
	t.Helper()
	borrowed := redis.NewClusterClient(options)
	t.Cleanup(func() { _ = borrowed.Close() })
	c := newOn(t, borrowed)
	for _, name := range names {
		require.NoError(t, borrowed.Exists(t.Context(), name).Err())
		require.NoError(t, tryErr(t, c, name))
	}
	return c
}

// The client is as if on another machine, where the nodes' loopback addresses lead nowhere.
func TestClusterAnnouncesALoopbackHost(t *testing.T) {
	t.Parallel()
	const remote = "192.0.2.1" // known only to the dialer
	cluster := admittedCluster(t, 2, longTTL)
	dial := func(ctx context.Context, network, addr string) (net.Conn, error) {
		port, found := strings.CutPrefix(addr, remote)
		if !found {
			return nil, fmt.Errorf("nothing listens at %s", addr)
		}
		return new(net.Dialer).DialContext(ctx, network, "127.0.0.1"+port)
	}
	seed := strings.Replace(cluster.Nodes[0].Front.Addr(), "127.0.0.1", remote, 1)
	c := requireWorksLikeGoRedis(t, &redis.ClusterOptions{Addrs: []string{seed}, Password: groupPassword, Dialer: dial}, "a", "b")

	require.NoError(t, cluster.MoveSlot(t.Context(), slotted.Shard("b"), cluster.Nodes[1]))
	requireQuarantine(t, tryErr(t, c, "{b}moved"))
}

// A node that listens only for TLS announces port 0.
func TestClusterAnnouncesPortZero(t *testing.T) {
	t.Parallel()
	node := bedtest.Cluster(t, 1, 0, testbed.WithTLS()).Nodes[0]
	require.NoError(t, fresh.SkipQuarantine(t.Context(), node.Admin(), slotted, longTTL))
	require.NoError(t, node.Admin().Do(t.Context(), "CONFIG", "SET", "port", 0, "cluster-announce-port", 0).Err())
	require.Contains(t, node.Admin().ClusterNodes(t.Context()).Val(), ":0@")

	seeds := []string{node.TLSAddr()}
	requireWorksLikeGoRedis(t, &redis.ClusterOptions{Addrs: seeds, TLSConfig: node.TLSConfig()}, "a")
	t.Run("with TLS set up by NewClient", func(t *testing.T) {
		requireWorksLikeGoRedis(t, &redis.ClusterOptions{Addrs: seeds, NewClient: func(options *redis.Options) *redis.Client {
			options.TLSConfig = node.TLSConfig()
			return redis.NewClient(options)
		}}, "b")
	})
}

func TestRestartedClusterNodeWaitsOneQuarantineForAllNames(t *testing.T) {
	t.Parallel()
	cluster := admittedCluster(t, 3, longTTL)
	restarted, c := cluster.Nodes[0], rig.Dial(t, []string{clusterURL(cluster.Nodes...)}, longTTL, patient)
	elsewhere := mustLock(t, c, "a")
	mustLock(t, c, "b")
	require.NoError(t, restarted.Restart(testbed.Empty))

	pollUntil(t, "every slot of the node is stamped", func() bool { return restarted.Admin().DBSize(t.Context()).Val() == ledger.Slots/3 })
	stamped, fresh := time.Now(), rig.Dial(t, []string{clusterURL(cluster.Nodes...)}, longTTL, patient)
	const longest = (longTTL + 4*time.Second) * 51 / 50 // with the wait for a deposed master, and drift
	for _, name := range numberedNames(job, 30) {
		if since := time.Since(stamped); slotted.Shard(name) < ledger.Slots/3 {
			require.LessOrEqual(t, requireQuarantine(t, tryErr(t, fresh, name)), longest-since)
		} else {
			require.NoError(t, tryErr(t, fresh, name))
		}
	}
	require.NoError(t, elsewhere.Extend(t.Context()))
}

// contendFor has a client take a name over and over, until ctx ends.
func contendFor(ctx context.Context, c *redlock.Client, name string, record *history.Recorder) {
	for ctx.Err() == nil {
		began := time.Now()
		lease, err := c.Lock(ctx, name)
		if err != nil {
			continue
		}
		won := time.Now()
		time.Sleep(20 * time.Millisecond) // the work
		_ = lease.Unlock(ctx)             // a migration may end the lease
		record.Add(history.Hold{
			Names: []string{name}, Client: fmt.Sprintf("%p", c), Token: lease.Token(), Began: began, Won: won, Ended: lease.Until(),
		})
	}
}

func TestClusterIsReshardedUnderLoad(t *testing.T) {
	t.Parallel()
	cluster, names := admittedCluster(t, 3, shortTTL), []string{"a", "b"} // on the third node, and the first
	var record history.Recorder
	var load sync.WaitGroup
	ctx, stop := context.WithCancel(t.Context())
	t.Cleanup(load.Wait)
	for range 2 {
		c := rig.Dial(t, []string{clusterURL(cluster.Nodes[0])}, shortTTL)
		for _, name := range names {
			load.Go(func() { contendFor(ctx, c, name, &record) })
		}
	}
	untilEachIsWon := func() {
		for since, i := time.Now(), 0; i < len(names); i++ {
			pollUntil(t, names[i]+" is won again", func() bool {
				return slices.ContainsFunc(record.Holds(), func(h history.Hold) bool { return h.Names[0] == names[i] && h.Began.After(since) })
			})
		}
	}
	moveAll := func(to *testbed.Member) {
		for _, name := range names {
			require.NoError(t, cluster.MoveSlot(ctx, slotted.Shard(name), to))
		}
		untilEachIsWon()
	}

	untilEachIsWon()
	added, err := cluster.AddNode(ctx)
	require.NoError(t, err)
	moveAll(added)
	moveAll(cluster.Nodes[1])
	require.NoError(t, cluster.RemoveNode(ctx, added))
	untilEachIsWon()
	stop()
	load.Wait()
	require.NoError(t, history.Check(record.Holds()))
}

// While slots move, nodes that are asked a moment apart always disagree on some.
func TestReshardingLeavesOtherSlotsAlone(t *testing.T) {
	t.Parallel()
	cluster := admittedCluster(t, 3, longTTL)
	c := rig.Dial(t, []string{clusterURL(cluster.Nodes...)}, longTTL, patient)
	leases := []*redlock.Lease{mustLock(t, c, "b"), mustLock(t, c, "a")} // on the first node, and the third
	cluster.Nodes[1].Front.Delay(40 * time.Millisecond)

	moved := inBackground(func() error {
		end := time.Now().Add(4 * time.Second) // longer than a look-up counts
		for slot := 0; time.Now().Before(end) && slot < slotted.Shard("b"); slot++ {
			if err := cluster.Without(cluster.Nodes[1]).MoveSlot(t.Context(), slot, cluster.Nodes[2]); err != nil {
				return err
			}
		}
		return nil
	})
	for {
		select {
		case err := <-moved:
			require.NoError(t, err)
			return
		case <-time.After(100 * time.Millisecond):
			for _, lease := range leases {
				require.NoError(t, lease.Extend(t.Context()))
			}
		}
	}
}

func TestHalfMigratedSlotGivesNoSecondLease(t *testing.T) {
	t.Parallel()
	cluster := admittedCluster(t, 2, longTTL)
	c, rival := newOn(t, clusterClient(t, cluster.Nodes...)), newOn(t, clusterClient(t, cluster.Nodes...))
	slot := slotted.Shard("b") // on the first node
	mustLock(t, c, "b")
	migration, err := cluster.BeginMigration(t.Context(), slot, cluster.Nodes[1])
	require.NoError(t, err)
	requireVerdict(t, tryErr(t, rival, "b"), redlock.ErrHeld)
	for _, key := range []string{"b", slotted.Ledger(slot)} {
		require.NoError(t, migration.MoveKeys(t.Context(), key))
		requireVerdict(t, tryErr(t, rival, "b"), redlock.ErrNoQuorum)
	}
	require.NoError(t, migration.Finish(t.Context()))
	requireQuarantine(t, tryErr(t, rival, "b"))
}

// requireCleanClose closes a client that holds a lock and has a waiter, after a fault.
func requireCleanClose(t *testing.T, url string, fault func() error) {
	t.Helper()
	ignored := []goleak.Option{goleak.IgnoreCurrent()}
	for _, pump := range []string{"run", "read", "drain"} { // the servers' own connections come and go
		ignored = append(ignored, goleak.IgnoreAnyFunction("github.com/quorate/quorate/internal/testbed.(*link)."+pump))
	}
	c := rig.Dial(t, []string{url}, longTTL)
	name := fmt.Sprintf("%p", c)
	mustLock(t, c, name)
	waiter := queueLock(t, c, name, 1)
	require.NoError(t, fault())
	require.NoError(t, receiveFrom(t, inBackground(c.Close)))
	receiveFrom(t, waiter.done)
	requireVerdict(t, waiter.err, redlock.ErrClosed)
	goleak.VerifyNone(t, ignored...)
}

// It counts the goroutines of the whole process, so it does not run in parallel.
func TestCloseLeavesNoGoroutineOfACluster(t *testing.T) {
	nodes := admittedCluster(t, 1, longTTL).Nodes
	silent := bedtest.Proxy(t, nodes[0].Addr())
	silent.Blackhole()
	requireCleanClose(t, clusterURL(nodes...)+","+silent.Addr(), func() error { return nil })
	requireCleanClose(t, clusterURL(nodes...), nodes[0].Pause)
}
