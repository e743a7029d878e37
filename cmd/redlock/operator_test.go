//go:build unix

package main

import (
	"encoding/json"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

func decode[T doctorReport | statusReport](c cli, code int, args ...string) (report T) {
	c.t.Helper()
	stdout, _ := c.exits(code, append(args, "--json")...)
	require.NoError(c.t, json.Unmarshal([]byte(stdout), &report))
	return report
}

func TestInitOnNewAndRestartedMasters(t *testing.T) {
	t.Parallel()
	r := rig.Fresh(t, 3, time.Second)
	c := newCLI(t, r.Addrs()...)
	stdout, _ := c.exits(69, "doctor")
	assert.Contains(t, stdout, "run `redlock init`")
	c.exits(69, "status")
	assert.Zero(t, r.Masters[0].Admin().DBSize(t.Context()).Val(), "looking wrote something")

	for _, args := range [][]string{{"init", "--max-ttl", "1s"}, {"init"}} {
		began := time.Now()
		stdout, _ := c.with(maxTTLVar+"=2s").exits(0, args...)
		assert.GreaterOrEqual(t, time.Since(began), time.Second, "the quarantine was cut short")
		assert.Equal(t, "Ready: 3 of 3 masters can vote. MaxTTL is 1s.\n", stdout)
		require.NoError(t, r.Masters[0].Restart(testbed.Empty))
	}

	require.NoError(t, r.Masters[0].Kill())
	c.exits(0, "init", "--max-ttl", "1s")
	c.exits(69, "init", "--max-ttl", "2s")
	require.NoError(t, r.Masters[1].Kill())
	c.exits(69, "init", "-w", "0")
}

func TestInitChangesMaxTTLUnderARunningJob(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3, shortTTL)
	before, after := newCLI(t, r.Addrs()...).with(maxTTLVar+"=2s"), newCLI(t, r.Addrs()...).with(maxTTLVar+"=8s")
	jobs := []*process{before.hold("old setting"), after.hold("--ttl", "8s", "new setting")}

	after.exits(0, "init", "--max-ttl", "8s")
	_, stderr := before.exits(64, "run", "job", "true")
	assert.Contains(t, stderr, maxTTLVar)
	jobs = append(jobs, after.hold("long lease"))

	began := time.Now()
	_, stderr = before.exits(0, "init", "--max-ttl", "2s") // as its refusal advises
	assert.GreaterOrEqual(t, time.Since(began), 8*time.Second, "longer leases were not waited for")
	assert.Contains(t, stderr, "lowering MaxTTL from 8s to 2s")
	before.exits(0, "run", "job", "true")
	for _, job := range jobs {
		job.signal(syscall.SIGUSR1)
		job.exits(128 + int(syscall.SIGUSR1))
	}
}

// After a loss of data, nothing would tell these commands how long to wait.
func TestMissingMaxTTLIsRefusedBeforeItMatters(t *testing.T) {
	t.Parallel()
	c := newCLI(t, rig.New(t, 1, 30*time.Second).Addrs()...)
	for _, args := range [][]string{{"run", "-n", "job", "true"}, {"init"}} {
		_, stderr := c.exits(64, args...)
		assert.Regexp(t, "10s is below the deployment's 30s.*"+maxTTLVar, stderr)
	}
	assert.Equal(t, "max-ttl", decode[doctorReport](c, 69, "doctor").Masters[0].Findings[0].Check)
	c.exits(0, "status")
	c.with(maxTTLVar+"= 30S ").exits(0, "run", "-n", "job", "true")
}

func TestInitThatLowersMaxTTLShortensNoQuarantine(t *testing.T) {
	t.Parallel()
	c, began := newCLI(t, rig.Fresh(t, 1, shortTTL).Addrs()...).with(maxTTLVar+"=2s"), time.Now()
	c.exits(0, "init", "--max-ttl", "100ms")
	assert.Greater(t, time.Since(began), 2*time.Second)
}

func TestMastersThatRefuseWritesFailInitAndDoctor(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, usualTTL)
	require.NoError(t, r.Masters[0].Admin().ConfigSet(t.Context(), "maxmemory", "1").Err())
	c := newCLI(t, r.Addrs()...)
	_, stderr := c.exits(69, "init", "-w", "0")
	assert.Contains(t, stderr, "out of memory")
	report := decode[doctorReport](c, 69, "doctor")
	assert.Contains(t, report.Summary, "Locking is not possible")
	assert.Equal(t, "writes", report.Masters[0].Findings[0].Check)
	assert.Contains(t, report.Masters[0].Findings[0].Mend, "maxmemory")
}

func TestRunSaysSoIfItsReleaseShowsALoss(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, time.Minute)
	job := newCLI(t, r.Addrs()...).with(maxTTLVar + "=1m").hold("job")
	// As a step of the master's clock leaves it, and with no step for the heartbeat to see.
	require.NoError(t, r.Masters[0].Admin().HDel(t.Context(), "quorate:v1:{0}", "job").Err())
	job.signal(syscall.SIGUSR1)
	_, stderr := job.exits(75)
	assert.Contains(t, stderr, "its votes had gone")
}

func TestStatusAndRevoke(t *testing.T) {
	t.Parallel()
	r := rig.Fresh(t, 3, usualTTL)
	rig.Admit(t, "app:", usualTTL, r.Masters...)
	c, client := newCLI(t, r.Addrs()...).with(prefixVar+"=app:"), r.Client(redlock.WithPrefix("app:"))
	watch := c.start("status", "--watch")
	watch.stdout.await(t, "No locks are held.")
	const name, label = "de\x1b[2Jploy", "web\n\u009b1"
	lease, err := client.Lock(rig.Context(t), name, redlock.Label(label))
	require.NoError(t, err)
	watch.stdout.await(t, `de\x1b[2Jploy  exclusive  web\n\u009b1`)
	c.start("run", name, "true")
	awaitWaiter(t, client, name)

	require.NoError(t, r.Masters[2].Kill())
	stdout, _ := c.exits(0, "status", name, "idle")
	assert.Regexp(t, `(?s) 1 +2/3\n.*1 vote.*unknown: .*idle +free`, stdout)
	stdout, _ = c.exits(0, "status", "--json")
	assert.NotContains(t, stdout, "\u009b")
	locks := decode[statusReport](c, 0, "status").Locks
	require.Len(t, locks, 1)
	assert.Equal(t, name, locks[0].Name)
	assert.Equal(t, label, locks[0].Holders[0].Label)
	assert.Equal(t, lease.Token(), locks[0].Holders[0].Token)

	c.hold("backup")
	stdout, _ = c.exits(0, "__complete", "revoke", "")
	assert.Regexp(t, "^backup\n:", stdout)
	c.exits(1, "revoke", "idle")
	c.exits(0, "revoke", name)
	assert.ErrorIs(t, lease.Err(), redlock.ErrLost)

	require.NoError(t, r.Masters[1].Kill())
	unknown := decode[statusReport](c, 69, "status", "idle")
	assert.Nil(t, unknown.Locks)
	assert.Contains(t, unknown.Error, "no majority")
	watch.stdout.await(t, "Unknown: no majority")
}

func TestDoctorFindsEachFault(t *testing.T) {
	t.Parallel()
	admitted := func(maxTTL time.Duration, opts ...testbed.Option) *testbed.Process {
		return rig.New(t, 1, maxTTL, opts...).Masters[0]
	}
	limited := func(rule string) string {
		return "redis://app:pw@" + admitted(usualTTL, testbed.WithUser("app", "pw", "~*", "&*", "+@all", rule)).Addr()
	}
	sound, dead, skewed := admitted(usualTTL), bedtest.Master(t), admitted(usualTTL, testbed.WithSteppableClock())
	replica := bedtest.Master(t)
	require.NoError(t, replica.Admin().Do(t.Context(), "REPLICAOF", "127.0.0.1", dead.Addr()[len("127.0.0.1:"):]).Err())
	require.NoError(t, dead.Kill())
	require.NoError(t, skewed.StepClock(time.Minute))
	slow := bedtest.Proxy(t, admitted(usualTTL).Addr())
	slow.Delay(slowLatency + 10*time.Millisecond)
	cases := []struct{ master, finding string }{
		{dead.Addr(), "reachability fault"},
		{replica.Addr(), "role fault"},
		{bedtest.Master(t).Addr(), "quarantine fault"},
		{limited("-info"), "acl fault"},
		{limited("-hdel"), "acl fault"},
		{limited("-publish"), "acl warning"},
		{skewed.Addr(), "clock warning"},
		{slow.Addr(), "latency warning"},
		{admitted(shortTTL).Addr(), "max-ttl warning"},
		{admitted(usualTTL, testbed.WithArgs("--maxmemory", "64mb", "--maxmemory-policy", "allkeys-lru")).Addr(), "eviction warning"},
	}
	masters := []string{sound.Addr()}
	for _, c := range cases {
		masters = append(masters, c.master)
	}
	report := decode[doctorReport](newCLI(t, masters...), 0, "doctor")
	assert.Equal(t, "Locking works: 6 of 11 masters can vote, and a majority is 6. 0 more masters may fail.", report.Summary)
	for i, c := range cases {
		var found []string
		for _, f := range report.Masters[i+1].Findings {
			found = append(found, f.Check+" "+string(f.Severity))
			assert.NotEmpty(t, f.Mend)
		}
		assert.Contains(t, found, c.finding, "%+v", report.Masters[i+1])
	}

	stdout, _ := newCLI(t, sound.Addr(), skewed.Addr(), bedtest.Proxy(t, sound.Addr()).Addr()).exits(1, "doctor")
	assert.Regexp(t, sound.Addr()+" and .* are the same server", stdout)
}

func TestDoctorCountsAQuarantineThatIsOverButNotEnded(t *testing.T) {
	t.Parallel()
	r := rig.Fresh(t, 3, shortTTL)
	starter := r.Client()
	_, err := starter.TryLock(rig.Context(t), "job")
	require.ErrorIs(t, err, redlock.ErrNoQuorum)
	require.NoError(t, starter.Close())
	observer := r.Client()
	eventually(t, func() bool {
		status, _ := observer.Status(t.Context())
		return assert.ObjectsAreEqual([]time.Duration{0, 0, 0}, quarantines(status))
	})
	assert.Equal(t, 1, decode[doctorReport](newCLI(t, r.Addrs()...), 0, "doctor").MayFail)
}

func TestDoctorWarnsOfSentinelsThatWereReplaced(t *testing.T) {
	t.Parallel()
	group := bedtest.SentinelGroup(t, 0)
	rig.Admit(t, "", usualTTL, group.Servers[0])
	c := newCLI(t, "redis+sentinel://"+group.Sentinels[0].Front.Addr()+"?master_name="+testbed.SentinelMasterName)
	require.NoError(t, group.ReplaceSentinel(t.Context(), 2))
	stdout, _ := c.exits(0, "doctor")
	assert.Regexp(t, "warning .*SENTINEL RESET", stdout)
}
