package redlocktest_test

import (
	"fmt"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
	"github.com/quorate/quorate/redlock/redlocktest"
)

// No test here could wait out a quarantine of this length.
const longMaxTTL = time.Hour

var (
	long    = redlock.WithMaxTTL(longMaxTTL)
	patient = redlock.WithRoundTimeout(rig.Patience)
)

func dial(t *testing.T, urls []string, opts ...redlock.Option) *redlock.Client {
	t.Helper()
	return rig.Dial(t, urls, longMaxTTL, append(opts, patient)...)
}

// failureOf returns what call fails its test with, or nil.
func failureOf(call func(redlocktest.TB)) (failure error) {
	defer func() {
		if cause := recover(); cause != nil {
			failure = cause.(error)
		}
	}()
	call(&fakeT{})
	return nil
}

func tryPrepare(urls []string, opts ...redlock.Option) error {
	return failureOf(func(t redlocktest.TB) { redlocktest.Prepare(t, urls, opts...) })
}

func requireQuarantined(t *testing.T, c *redlock.Client) {
	t.Helper()
	_, err := c.TryLock(t.Context(), "job")
	require.Equal(t, redlock.CauseQuarantine, redlock.CauseOf(err), "%v", err)
}

// startCluster's nodes do not give each other up when the machine is busy.
func startCluster(t *testing.T) (addrs []string) {
	return testbed.FrontAddrs(bedtest.Cluster(t, 2, 0, testbed.WithArgs("--cluster-node-timeout", "60000")).Nodes)
}

func clusterURLs(t *testing.T) []string {
	return []string{"redis+cluster://" + strings.Join(startCluster(t), ",")}
}

func TestPreparedMastersVoteAtOnce(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		prefix string
		start  func(*testing.T) []string
	}{
		"an address": {"", func(t *testing.T) []string { return []string{bedtest.Master(t).Addr(), " "} }},
		"a URL": {"app:", func(t *testing.T) []string {
			return []string{"redis://:secret@" + bedtest.Master(t, testbed.WithPassword("secret")).Addr() + "/3"}
		}},
		"three masters": {"app:", func(t *testing.T) []string { return testbed.Addrs(bedtest.Masters(t, 3)) }},
		"Sentinel": {"", func(t *testing.T) []string {
			sentinels := testbed.FrontAddrs(bedtest.SentinelGroup(t, 1).Sentinels)
			return []string{"redis+sentinel://" + strings.Join(sentinels, ",") + "?master_name=" + testbed.SentinelMasterName}
		}},
		"a Cluster":             {"app:", clusterURLs},
		"one slot of a Cluster": {"{app}:", clusterURLs},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			urls, prefix := c.start(t), redlock.WithPrefix(c.prefix)
			redlocktest.Prepare(t, urls, long, prefix)
			client, rival := dial(t, urls, prefix), dial(t, urls, prefix)
			for i := range 10 {
				name := fmt.Sprint("job", i)
				assert.Equal(t, longMaxTTL, take(t, client, name).TTL())
				requireRefused(t, rival, name, redlock.ErrHeld)
			}
		})
	}
}

func TestPrepareClientsLeavesThemOpen(t *testing.T) {
	t.Parallel()
	for name, connect := range map[string]func(*testing.T) redis.UniversalClient{
		"a server": func(t *testing.T) redis.UniversalClient {
			return redis.NewClient(&redis.Options{Addr: bedtest.Master(t).Addr(), DB: 2})
		},
		"a Cluster": func(t *testing.T) redis.UniversalClient {
			return redis.NewClusterClient(&redis.ClusterOptions{Addrs: startCluster(t)})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rdb, prefix := connect(t), redlock.WithPrefix("{app}:")
			defer rdb.Close()
			masters := []redis.UniversalClient{rdb}
			redlocktest.PrepareClients(t, masters, long, prefix)
			client, err := redlock.New(masters, long, prefix, patient)
			require.NoError(t, err)
			defer client.Close()
			take(t, client, "job")
			require.NoError(t, rdb.Ping(t.Context()).Err())
		})
	}
}

func TestPrepareConnectsAsTheClientDoes(t *testing.T) {
	t.Parallel()
	ca := bedtest.CA(t)
	config, err := ca.ClientConfig()
	require.NoError(t, err)
	server := bedtest.Master(t, testbed.WithPassword("secret"), testbed.WithMutualTLS(ca, "127.0.0.1"))
	urls, opts := []string{"rediss://" + server.TLSAddr()}, []redlock.Option{long, redlock.WithTLS(config), redlock.WithPassword("secret")}
	redlocktest.Prepare(t, urls, opts...)
	take(t, dial(t, urls, opts...), "job")
}

func TestPrepareClientsTakesAFailoverClient(t *testing.T) {
	t.Parallel()
	sentinels := testbed.FrontAddrs(bedtest.SentinelGroup(t, 1).Sentinels)
	options := &redis.FailoverOptions{MasterName: testbed.SentinelMasterName, SentinelAddrs: sentinels}
	failover := redis.NewFailoverClient(options)
	defer failover.Close()
	masters, opts := []redis.UniversalClient{failover}, []redlock.Option{long, patient, redlock.WithSentinels(failover, options)}
	redlocktest.PrepareClients(t, masters, opts...)
	client, err := redlock.New(masters, opts...)
	require.NoError(t, err)
	defer client.Close()
	take(t, client, "job")
}

func TestPrepareWaitsForAServerThatIsStarting(t *testing.T) {
	t.Parallel()
	const late = 300 * time.Millisecond
	// Each returns an address at which no server answers yet, and the function that mends that.
	ports := map[string]func(*testing.T) (string, func()){
		"refuses connections": func(t *testing.T) (string, func()) {
			server := bedtest.Master(t)
			require.NoError(t, server.Kill())
			return server.Addr(), func() { assert.NoError(t, server.Restart(testbed.Empty)) }
		},
		"drops connections": func(t *testing.T) (string, func()) {
			proxy := bedtest.Proxy(t, bedtest.Master(t).Addr())
			proxy.Cut()
			return proxy.Addr(), proxy.Heal
		},
	}
	calls := map[string]func(*testing.T, string){
		"Prepare": func(t *testing.T, addr string) { redlocktest.Prepare(t, []string{addr}, long) },
		"PrepareClients": func(t *testing.T, addr string) {
			rdb := redis.NewClient(&redis.Options{Addr: addr})
			defer rdb.Close()
			redlocktest.PrepareClients(t, []redis.UniversalClient{rdb}, long)
		},
	}
	for fault, port := range ports {
		for name, prepare := range calls {
			t.Run(name+" "+fault, func(t *testing.T) {
				t.Parallel()
				addr, open := port(t)
				var opening sync.WaitGroup
				defer opening.Wait()
				opening.Go(func() {
					time.Sleep(late)
					open()
				})
				prepare(t, addr)
				_, err := dial(t, []string{addr}).TryLock(t.Context(), "job")
				require.NoError(t, err)
			})
		}
	}
}

func TestPrepareAfterEachFlush(t *testing.T) {
	t.Parallel()
	masters := bedtest.Masters(t, 3)
	urls := testbed.Addrs(masters)
	redlocktest.Prepare(t, urls, long)
	client, last := dial(t, urls), int64(0)
	for _, noticed := range []bool{false, true, false} {
		for _, m := range masters {
			require.NoError(t, testbed.Flush(t.Context(), m))
		}
		if noticed {
			requireQuarantined(t, client)
		}
		redlocktest.Prepare(t, urls, long)
		lease := take(t, client, "job")
		require.Greater(t, lease.Token(), last)
		last = lease.Token()
		require.NoError(t, lease.Unlock(t.Context()))
	}
}

func TestParallelTestsPrepareAndKeepTheirLocks(t *testing.T) {
	t.Parallel()
	masters := bedtest.Masters(t, 3)
	urls := testbed.Addrs(masters)
	client := dial(t, urls)
	var tests sync.WaitGroup
	for i := range 8 {
		own := urls
		if i%2 == 1 { // under other addresses the servers are as new to it as to another process
			own = testbed.Addrs(bedtest.Proxies(t, masters))
		}
		tests.Go(func() {
			assert.NoError(t, tryPrepare(own, long))
			_, err := client.TryLock(t.Context(), fmt.Sprint(i))
			assert.NoError(t, err)
		})
	}
	tests.Wait()
	redlocktest.Prepare(t, urls, long)
	for i := range 8 {
		requireRefused(t, dial(t, urls), fmt.Sprint(i), redlock.ErrHeld)
	}
}

func TestPrepareForBestEffortAsksNothing(t *testing.T) {
	t.Parallel()
	server := miniredis.RunT(t)
	urls := []string{server.Addr()}
	redlocktest.Prepare(t, urls, redlock.WithBestEffort())
	assert.Zero(t, server.CommandCount())
	take(t, dial(t, urls, redlock.WithBestEffort()), "job")
}

func TestPrepareRefusesARunningQuarantine(t *testing.T) {
	t.Parallel()
	live := rig.New(t, 1, longMaxTTL)
	client := live.Client(patient)
	require.NoError(t, testbed.Flush(t.Context(), live.Masters[0]))
	requireQuarantined(t, client)

	require.ErrorContains(t, tryPrepare(live.Addrs(), long), "may be a live deployment")
	requireQuarantined(t, client)
}

func TestPrepareRefusesAnEmptyMasterBesideVotingOnes(t *testing.T) {
	t.Parallel()
	live := rig.New(t, 3, longMaxTTL)
	emptied := live.Masters[1]
	require.NoError(t, testbed.Flush(t.Context(), emptied))

	require.ErrorContains(t, tryPrepare(live.Addrs(), long), emptied.Addr()+" is new or has lost data")
	require.Zero(t, emptied.Admin().DBSize(t.Context()).Val())
}

func TestPrepareKnowsARestartedServerNoMore(t *testing.T) {
	t.Parallel()
	server := bedtest.Master(t)
	urls := []string{server.Addr()}
	redlocktest.Prepare(t, urls, long)
	require.NoError(t, server.Restart(testbed.Empty))
	requireQuarantined(t, dial(t, urls))
	require.ErrorContains(t, tryPrepare(urls, long), "in quarantine")
}

func TestPrepareTakesAServerThatCameBackWithAnEarlierRunsData(t *testing.T) {
	t.Parallel()
	earlier := rig.New(t, 1, longMaxTTL)
	require.NoError(t, testbed.Snapshot(t.Context(), earlier.Masters[0]))
	require.NoError(t, earlier.Masters[0].Restart(testbed.FromSnapshot))
	redlocktest.Prepare(t, earlier.Addrs(), long)
	take(t, earlier.Client(patient), "job")
}

func TestPrepareKeepsTheMaxTTLOfVotingMasters(t *testing.T) {
	t.Parallel()
	live := rig.New(t, 1, longMaxTTL)
	require.ErrorContains(t, tryPrepare(live.Addrs()), "below the deployment's 1h")
	assert.Equal(t, longMaxTTL, take(t, live.Client(patient), "job").TTL())
}

func TestPrepareRunsOnlyUnderGoTest(t *testing.T) {
	t.Parallel()
	server := bedtest.Master(t)
	output, err := exec.CommandContext(t.Context(), "go", "run", "./testdata/program", server.Addr()).CombinedOutput()
	require.Error(t, err)
	assert.Contains(t, string(output), "runs only under go test")
	assert.Zero(t, server.Admin().DBSize(t.Context()).Val())
}

func TestPrepareNamesTheCause(t *testing.T) {
	t.Parallel()
	const password = "never-shown"
	servers := bedtest.Masters(t, 3)
	working, dead, full := servers[0].Addr(), servers[1].Addr(), servers[2].Addr()
	require.NoError(t, servers[1].Kill())
	require.NoError(t, servers[2].Admin().ConfigSet(t.Context(), "maxmemory", "1").Err())
	guarded := bedtest.Master(t, testbed.WithPassword("right")).Addr()
	for want, urls := range map[string][]string{
		"0 masters":      nil,
		"its port":       {"redis://:" + password + "@127.0.0.1:0"},
		"WRONGPASS":      {"redis://:" + password + "@" + guarded},
		dead:             {working, dead},
		"out of memory":  {full},
		"same server":    {working, bedtest.Proxy(t, working).Addr()},
		"WithBestEffort": {miniredis.RunT(t).Addr()},
	} {
		err := tryPrepare(urls)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), password)
		assert.Equal(t, want == dead, strings.Contains(err.Error(), "after waiting"), "only a server that may be starting is waited for: %v", err)
	}
	assert.Zero(t, servers[0].Admin().DBSize(t.Context()).Val())
}
