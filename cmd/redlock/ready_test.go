//go:build unix

package main

import (
	"context"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/server"
	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

func shortCLI(t *testing.T, masters ...string) cli {
	return newCLI(t, masters...).with(maxTTLVar + "=2s")
}

// notReady returns the one line with which `redlock ready` exits 69.
func (c cli) notReady(args ...string) string {
	c.t.Helper()
	stdout, stderr := c.exits(69, append([]string{"ready"}, args...)...)
	assert.Empty(c.t, stdout)
	assert.Equal(c.t, 1, strings.Count(stderr, "\n"), stderr)
	return stderr
}

// probeUntilReady repeats `redlock ready`, as a kubelet does.
func (c cli) probeUntilReady(args ...string) {
	c.t.Helper()
	for ctx := rig.Context(c.t); ; server.Sleep(ctx, longestPoll) {
		probe := c.start(append([]string{"ready"}, args...)...)
		if probe.cmd.Wait() == nil {
			return
		}
		probe.exits(69)
		require.NoError(c.t, ctx.Err(), "%s", &probe.stderr)
	}
}

// observe returns a master's state, by a client that changes nothing.
func observe(t *testing.T, r *rig.Rig, index int) redlock.MasterStatus {
	t.Helper()
	status, err := r.Client().Status(rig.Context(t))
	require.NoError(t, err)
	return status.Masters[index]
}

func awaitEndOfQuarantine(t *testing.T, r *rig.Rig, index int) {
	t.Helper()
	observer := r.Client()
	eventually(t, func() bool {
		status, err := observer.Status(t.Context())
		return err == nil && outwaited(status.Masters[index])
	})
}

func TestReadyFailsOnARestartedMasterThatDoctorPasses(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3, shortTTL)
	c, addr := shortCLI(t, r.Addrs()...), r.Masters[0].Addr()
	require.NoError(t, r.Masters[0].Restart(testbed.Empty))

	stdout, _ := c.exits(0, "doctor")
	assert.Contains(t, stdout, "redlock ready")
	assert.Regexp(t, addr+` cannot vote: in quarantine for another \d`, c.notReady(addr))
	c.exits(0, "ready", r.Masters[1].Addr())
	c.probeUntilReady(addr)
	assert.Equal(t, redlock.Voting, observe(t, r, 0).State)
}

func TestReadyWithNoAddressAsksForAMajority(t *testing.T) {
	t.Parallel()
	r := rig.Fresh(t, 3, shortTTL)
	c := shortCLI(t, r.Addrs()...)
	assert.Regexp(t, `0 of 3 masters can vote.*in quarantine for another \d`, c.notReady())
	c.probeUntilReady()
	c.probeUntilReady(r.Masters[1].Addr())
	c.probeUntilReady(r.Masters[2].Addr())

	require.NoError(t, r.Masters[0].Restart(testbed.Empty))
	stdout, _ := c.exits(0, "ready")
	assert.Equal(t, "Ready: 2 of 3 masters can vote.\n", stdout)
	awaitEndOfQuarantine(t, r, 0)
	stdout, _ = c.exits(0, "ready")
	assert.Equal(t, "Ready: 3 of 3 masters can vote.\n", stdout)
}

func TestReadyAdmitsInOneCallOnceAMajorityAnswers(t *testing.T) {
	t.Parallel()
	r := rig.Fresh(t, 3, shortTTL)
	c, addr := shortCLI(t, r.Addrs()...), r.Masters[0].Addr()
	require.NoError(t, r.Masters[1].Kill())
	require.NoError(t, r.Masters[2].Kill())
	assert.Contains(t, c.notReady(addr), "in quarantine")
	awaitEndOfQuarantine(t, r, 0)
	assert.Contains(t, c.notReady(addr), "needs an answer from 2 of 3 masters")

	require.NoError(t, r.Masters[1].Restart(testbed.Empty))
	stdout, _ := c.exits(0, "ready", addr)
	assert.Equal(t, "Ready: "+addr+" can vote.\n", stdout)
}

func TestReadyOnDeadAndFrozenMasters(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]func(*testbed.Process) error{"dead": (*testbed.Process).Kill, "frozen": (*testbed.Process).Pause} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t, 3, shortTTL)
			c, addrs := shortCLI(t, r.Addrs()...), r.Addrs()
			require.NoError(t, fail(r.Masters[0]))
			assert.Contains(t, c.notReady(addrs[0]), addrs[0]+" cannot vote: ")
			c.exits(0, "ready")

			require.NoError(t, r.Masters[1].Restart(testbed.Empty))
			c.notReady()
			awaitEndOfQuarantine(t, r, 1)
			c.exits(0, "ready", addrs[1])

			require.NoError(t, fail(r.Masters[1]))
			assert.Contains(t, c.notReady(), "1 of 3 masters can vote")
			c.exits(0, "ready", addrs[2])
		})
	}
}

func TestReadyRefusesAnUnknownAddress(t *testing.T) {
	t.Parallel()
	r := rig.Fresh(t, 3, shortTTL)
	addrs := r.Addrs()
	c := shortCLI(t, addrs[:2]...)
	for _, unknown := range []string{addrs[2], "127.0.0.1", ""} {
		_, stderr := c.exits(64, "ready", unknown)
		assert.Contains(t, stderr, addrs[0]+" "+addrs[1])
	}
	c.exits(64, "ready", addrs[0], addrs[1])
	c.exits(64, "ready", "-w", "soon")
	assert.Zero(t, r.Masters[0].Admin().DBSize(t.Context()).Val(), "a usage error wrote something")
}

func TestReadyTellsApartAddressesThatDifferOnlyInCase(t *testing.T) {
	t.Parallel()
	status := redlock.Status{Masters: []redlock.MasterStatus{{Addr: "/run/a"}, {Addr: "/run/A"}}}
	index, err := findMaster("unix:///run/A", []string{"unix:///run/a", "unix:///run/A"}, status)
	require.NoError(t, err)
	assert.Equal(t, 1, index)
}

func TestReadyTakesEitherFormOfAnAddressAndShowsNoPassword(t *testing.T) {
	t.Parallel()
	addr := rig.New(t, 1, shortTTL, testbed.WithPassword("hunter,2")).Masters[0].Addr()
	url, wrong := "redis://:hunter,2@"+addr, "redis://:hunter3@"+addr
	for _, call := range []struct {
		list, addr string
		code       int
	}{
		{url, url, 0}, {url, " " + strings.ToUpper(url) + " ", 0}, {url, addr, 0}, {url, strings.Replace(addr, ":", " : ", 1), 0},
		{url, wrong, 64}, {url, ":hunter,2@" + addr, 64}, {wrong, wrong, 64}, {wrong, addr, 64},
	} {
		stdout, stderr := shortCLI(t, call.list).exits(call.code, "ready", call.addr)
		assert.Contains(t, stdout+stderr, addr)
		assert.NotContains(t, strings.ToLower(stdout+stderr), "hunter")
	}
}

func TestReadyDoesNotWaitForAMisconfiguration(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3, usualTTL)
	addrs := r.Addrs()
	twice := bedtest.Proxy(t, addrs[0]).Addr()
	for want, c := range map[string]cli{maxTTLVar: shortCLI(t, addrs...), "the same server": newCLI(t, addrs[0], addrs[1], twice)} {
		for _, args := range [][]string{{"ready", "-w", "1h"}, {"ready", "-w", "1h", addrs[0]}} {
			_, stderr := c.exits(64, args...)
			assert.Contains(t, stderr, want)
		}
	}
}

func TestReadyWaitsForAMasterToComeBack(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3, shortTTL)
	c, addr := shortCLI(t, r.Addrs()...), r.Masters[0].Addr()
	require.NoError(t, r.Masters[0].Kill())
	waiter := c.start("ready", "--wait", "1m", addr)
	c.notReady("-w", "0.5", addr)
	require.NoError(t, r.Masters[0].Restart(testbed.Empty))
	waiter.exits(0)
	assert.Equal(t, redlock.Voting, observe(t, r, 0).State)
}

func TestReadyOnAClusterGoesByEverySlot(t *testing.T) {
	t.Parallel()
	cluster := bedtest.Cluster(t, 3, 0)
	rig.AdmitCluster(t, shortTTL, cluster)
	url := "redis+cluster://" + strings.Join(testbed.FrontAddrs(cluster.Nodes), ",")
	c := shortCLI(t, url)
	c.exits(0, "ready", "-w", "1m")

	const ledger = "quorate:v1:{0}" // of a slot that Status does not sample
	owner, err := cluster.Owner(t.Context(), ledger)
	require.NoError(t, err)
	require.EqualValues(t, 1, owner.Admin().Del(t.Context(), ledger).Val())
	c.exits(0, "doctor")
	c.probeUntilReady(url)
	assert.True(t, owner.Admin().HExists(t.Context(), ledger, "quorate:v1:floor").Val(), "the slot was not admitted")
}

func TestReadyGatesARollingRestartUnderARunningJob(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3, shortTTL)
	c, rival := shortCLI(t, r.Addrs()...), r.Client(redlock.WithRoundTimeout(shortTTL))
	job := c.hold("job")

	var rivalry sync.WaitGroup
	defer rivalry.Wait()
	rolling, finish := context.WithCancel(t.Context())
	defer finish()
	rivalry.Go(func() {
		for ; rolling.Err() == nil; server.Sleep(rolling, shortestPoll) {
			_, err := rival.TryLock(t.Context(), "job")
			assert.Error(t, err, "the rival won the job's lock")
			lease, err := rival.TryLock(t.Context(), "other "+time.Now().String())
			if assert.NoError(t, err, "locking paused") {
				assert.NoError(t, lease.Unlock(t.Context()))
			}
		}
	})
	for _, m := range r.Masters {
		require.NoError(t, m.Restart(testbed.Empty))
		c.exits(0, "ready", "-w", "1m", m.Addr())
	}
	finish()
	rivalry.Wait()
	job.signal(syscall.SIGUSR1)
	job.exits(128 + int(syscall.SIGUSR1))
}
