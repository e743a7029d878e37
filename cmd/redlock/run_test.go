//go:build unix

package main

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/rig"
)

func TestRunGivesTheCommandItsDueAndPassesOnItsStatus(t *testing.T) {
	t.Parallel()
	c := newCLI(t, rig.New(t, 3, usualTTL).Addrs()...)
	stdout, stderr := c.exits(7, "run", "a job", "-n", "-c", `cat; echo "$REDLOCK_NAME $REDLOCK_TOKEN"; echo oops >&2; exit 7`)
	assert.Regexp(t, `^input\na job \d{16}\n$`, stdout)
	assert.Equal(t, "oops\n", stderr)
	stdout, _ = c.exits(0, "run", "-n", "a job", "printf", "%s|", "-n", "$HOME; *", "--")
	assert.Equal(t, "-n|$HOME; *|--|", stdout)

	unrunnable := filepath.Join(t.TempDir(), "text")
	require.NoError(t, os.WriteFile(unrunnable, nil, 0o600))
	c.exits(143, "run", "-n", "a job", "--", "sh", "-c", "kill $$")
	c.exits(7, "run", "-c", "exit 7", "--", "-job")
	c.exits(7, "run", "--", "-job", "--", "sh", "-c", "exit 7")
	c.exits(126, "run", "-n", "a job", "--", unrunnable)
	c.exits(127, "run", "-n", "a job", "--", "no-such-command")
	c.exits(127, "run", "-n", "a job", "--", unrunnable+"2")

	holder := c.hold("-n", "a job")
	holder.signal(syscall.SIGTERM)
	holder.exits(143)
}

func TestRunOnAHeldLock(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3, usualTTL)
	c, client := newCLI(t, r.Addrs()...), r.Client()
	lease, err := client.Lock(rig.Context(t), "job")
	require.NoError(t, err)

	interrupted := c.start("run", "job", "--", "echo", "ran")
	awaitWaiter(t, client, "job")
	interrupted.signal(syscall.SIGINT)
	stdout, _ := interrupted.exits(130)
	assert.Empty(t, stdout)

	_, stderr := c.exits(1, "run", "-n", "--verbose", "job", "--", "true")
	assert.Regexp(t, `^redlock: "job": the lock is held by ".+"\n$`, stderr)
	c.exits(9, "run", "-w", "0.1", "-E", "9", "job", "--", "true")
	stdout, stderr = c.exits(0, "run", "-nE0", "job", "--", "echo", "ran")
	assert.Empty(t, stdout+stderr)

	waiter := c.start("run", "-w", "1m", "job", "--", "echo", "ran")
	awaitWaiter(t, client, "job")
	require.NoError(t, lease.Unlock(t.Context()))
	stdout, _ = waiter.exits(0)
	assert.Equal(t, "ran\n", stdout)
}

func TestRunTakesOtherKindsOfLock(t *testing.T) {
	t.Parallel()
	c := newCLI(t, rig.New(t, 1, usualTTL).Addrs()...)
	c.hold("-s", "read")
	c.exits(0, "run", "-ns", "read", "true")
	c.exits(1, "run", "-nx", "read", "true")
	c.hold("--permits", "2", "pool")
	c.hold("--permits", "2", "pool")
	c.exits(1, "run", "-n", "--permits", "2", "pool", "true")
	c.hold("--permits", "3", "pool")
	c.exits(1, "run", "-n", "--permits", "3", "pool", "true")
	c.exits(0, "run", "--at-least", "1h", "nightly", "true")
	c.exits(1, "run", "-n", "nightly", "true")
	_, stderr := c.exits(75, "run", "--at-most", "0.5", "slow", "sleep", "60")
	assert.Regexp(t, "--at-most|HoldAtMost", stderr)
}

func TestRunWaitsOutAQuarantineButNoOutage(t *testing.T) {
	t.Parallel()
	r := rig.Fresh(t, 3, shortTTL)
	c := newCLI(t, r.Addrs()...).with(maxTTLVar + "=2")
	for _, p := range []*process{c.start("run", "-n", "a", "true"), c.start("run", "-w", "0.1", "b", "true")} {
		_, stderr := p.exits(0)
		assert.Equal(t, 1, strings.Count(stderr, "quarantine"), stderr)
	}

	require.NoError(t, r.Masters[0].Kill())
	require.NoError(t, r.Masters[1].Kill())
	require.NoError(t, r.Masters[2].Restart(testbed.Empty))
	for _, wait := range []string{"-n", "-w0.3"} {
		_, stderr := c.exits(69, "run", wait, "a", "true")
		assert.Regexp(t, "^redlock: \"a\": no majority.*refused.*\n$", stderr)
	}
	patient := c.start("run", "a", "true")
	patient.stderr.await(t, "; waiting")
	require.NoError(t, r.Masters[0].Restart(testbed.Empty))
	patient.exits(0)
}

func TestEveryCommandWorksWithAFrozenMaster(t *testing.T) {
	t.Parallel()
	for stored, setting := range map[time.Duration]string{3 * time.Second: "", time.Minute: "1m"} {
		t.Run(stored.String(), func(t *testing.T) {
			t.Parallel()
			r := rig.New(t, 3, stored)
			require.NoError(t, r.Masters[0].Pause())
			c := newCLI(t, r.Addrs()...).with(maxTTLVar + "=" + setting)
			others := []*process{c.start("init"), c.start("doctor"), c.start("status")}
			c.hold("-n", "job")
			c.exits(0, "revoke", "job")
			c.exits(64, "run", "--max-ttl", "1s", "job", "true")
			for _, p := range others {
				p.exits(0)
			}
		})
	}
}

func TestTheGroupIsGoneBeforeARivalWins(t *testing.T) {
	t.Parallel()
	for _, mishap := range []string{"partition", "revoke", "kill", "stop"} {
		t.Run(mishap, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t, 1, shortTTL)
			link := bedtest.Proxy(t, r.Addrs()[0])
			holder := newCLI(t, link.Addr()).start("run", "job", "-c", `(trap 'echo TERM; exit' TERM; sleep 60 & wait) & `+family)
			pids := holder.stdout.pids(t)
			require.True(t, anyRunning(pids))
			switch mishap {
			case "partition":
				link.Blackhole()
			case "revoke":
				newCLI(t, r.Addrs()...).exits(0, "revoke", "job")
			case "kill":
				holder.signal(syscall.SIGKILL)
			case "stop":
				holder.signal(syscall.SIGSTOP)
			}

			_, err := r.Client().Lock(rig.Context(t), "job")
			require.NoError(t, err)
			assert.False(t, anyRunning(pids))
			switch mishap {
			case "partition", "revoke":
				stdout, stderr := holder.exits(75)
				assert.Contains(t, stdout, "TERM")
				assert.Contains(t, stderr, "ending the command")
			case "stop":
				holder.signal(syscall.SIGCONT)
				holder.exits(75)
			}
		})
	}
}

func TestACommandOutlastsItsTTLButItsLeftoversDoNotOutlastTheLock(t *testing.T) {
	t.Parallel()
	c := newCLI(t, rig.New(t, 1, shortTTL).Addrs()...)
	p := c.start("run", "job", "-c", strings.TrimSuffix(family, "wait")+"sleep 2.5; exit 3")
	pids := p.stdout.pids(t)
	_, stderr := p.exits(3)
	assert.Contains(t, stderr, "left behind")
	assert.False(t, anyRunning(pids))
}

func TestUsageErrorsNameTheirCause(t *testing.T) {
	t.Parallel()
	c := newCLI(t, rig.New(t, 1, usualTTL).Addrs()...)
	for args, want := range map[string]string{
		"run":                           "name is missing",
		"run -- nice true":              "name is missing before --",
		"run job --":                    "command is missing",
		"run job -c echo hi":            "in quotes",
		"run -w soon job true":          "give seconds",
		"run -E 256 job true":           "out of range",
		"run -s -x job true":            "-x goes with neither",
		"run --permits 0 job true":      "from 1 to 1024",
		"run --ttl 5m job true":         "above MaxTTL",
		"run --masters=, job true":      mastersVar,
		"init --max-ttl 0":              "MaxTTL is 0s",
		"stats":                         "status",
		"doctor --masters redis://a,b/": "several hosts",
	} {
		stdout, stderr := c.exits(64, strings.Fields(args)...)
		assert.Empty(t, stdout, args)
		assert.Contains(t, stderr, want, args)
	}
}

func TestNoOutputShowsAPassword(t *testing.T) {
	t.Parallel()
	server := rig.New(t, 1, usualTTL, testbed.WithPassword("hunter,2")).Masters[0]
	url := "redis://:hunter,2@" + server.Addr()
	c := newCLI(t, url+",")
	c.exits(0, "run", "job", "true")
	for _, args := range [][]string{
		{"--help"}, {"run", "job", "--help"}, {"doctor", "--json"}, {"status", "--json", "job"}, {url}, {"help", url}, {"doctor", url},
		{"status", url}, {"run", "-m" + url}, {"run", "--ttl", url + `"`}, {"run", "job", url}, {"completion", "bash", url},
		{"run", "--ttl=redis+sentinel://a:1?password=hunter"}, {"doctor", "--masters", "redis://:hunter/2@" + server.Addr()},
		{"doctor", "--masters", "redis://:hunter3@" + server.Addr()},
	} {
		p := c.start(args...)
		_ = p.cmd.Wait()
		output := p.stdout.String() + p.stderr.String()
		assert.NotEmpty(t, output, args)
		assert.NotContains(t, output, "hunter", args)
	}
}

func TestSentinelAndClusterURLs(t *testing.T) {
	t.Parallel()
	for kind, start := range map[string]func(*testing.T) string{
		"sentinel": func(t *testing.T) string {
			hosts := testbed.FrontAddrs(bedtest.SentinelGroup(t, 0).Sentinels)
			return "redis+sentinel://" + strings.Join(hosts, ",") + "?master_name=" + testbed.SentinelMasterName
		},
		"cluster": func(t *testing.T) string {
			return "redis+cluster://" + strings.Join(testbed.FrontAddrs(bedtest.Cluster(t, 3, 0).Nodes), ",")
		},
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			c, masters := newCLI(t).with(maxTTLVar+"=3s"), []string{"--masters", start(t) + ","}
			// A new Cluster takes about 100,000 scripts to prepare, so this waits for CPU, not for a timer.
			ctx, cancel := context.WithTimeout(t.Context(), 4*rig.Patience)
			defer cancel()
			c.launch(exec.CommandContext(ctx, binary, append(masters, "init", "--max-ttl", "3s")...)).exits(0)
			c.hold(slices.Concat(masters, []string{"-n", "--label", "web-1", "a}b"})...)
			c.exits(1, append(masters, "run", "-n", "a}b", "true")...)
			stdout, _ := c.exits(0, append(masters, "status", "a}b")...)
			assert.Regexp(t, `a}b +exclusive +web-1 .* 1/1`, stdout)
			c.exits(0, append(masters, "doctor")...)
		})
	}
}
