//go:build unix

package main

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

const brisk = time.Second // a MaxTTL for the tests that wait out a quarantine or a revocation

func TestOnceRunsUntilTheCommandHasSucceeded(t *testing.T) {
	t.Parallel()
	for mode, c := range map[string]cli{
		"strict":      newCLI(t, rig.New(t, 3, usualTTL).Addrs()...),
		"best effort": newCLI(t, rig.Fresh(t, 1, usualTTL).Addrs()...).with(bestEffortVar + "=true"),
	} {
		c.exits(exitNotFound, "once", "mail", "--", "no-such-command")
		c.exits(3, "once", "mail", "-c", "exit 3")
		c.exits(exitSignal+int(syscall.SIGKILL), "once", "mail", "-c", "kill -9 $$")
		stdout, _ := c.exits(0, "status", "mail")
		require.Contains(t, stdout, "free", mode)

		stdout, _ = c.exits(0, "once", "--for", "2h", "--label", "web-1", "mail", "-c", "echo $REDLOCK_NAME")
		require.Equal(t, "mail\n", stdout, mode)
		stdout, stderr := c.exits(0, "once", "mail", "-c", "echo again; exit 3")
		require.Empty(t, stdout+stderr, mode)
		_, stderr = c.exits(0, "once", "--verbose", "mail", "false")
		require.Contains(t, stderr, "finished already", mode)

		stdout, _ = c.exits(0, "status")
		require.Regexp(t, `mail +finished.* web-1 .* (2h0m0s|1h59m\d+s)`, stdout, mode)
		stdout, _ = c.exits(0, "status", "--json", "mail")
		require.Contains(t, stdout, `"finished":true`, mode)
	}
}

func TestOnceIsTakenOverFromAProcessThatIsKilled(t *testing.T) {
	t.Parallel()
	masters := rig.New(t, 3, usualTTL)
	c := newCLI(t, masters.Addrs()...)
	first := c.start("once", "--ttl", "2s", "mail", "-c", "echo began; exec sleep 60")
	first.stdout.await(t, "began")
	_, stderr := c.exits(exitFailure, "once", "-w", "0", "mail", "true")
	require.Contains(t, stderr, "the lock is held")

	var waiters []*process
	for range 4 {
		waiter := c.start("once", "--verbose", "mail", "echo", "ran")
		waiter.stderr.await(t, "waiting")
		waiters = append(waiters, waiter)
	}
	waiters[0].signal(syscall.SIGTERM)
	waiters[0].exits(exitSignal + int(syscall.SIGTERM))
	first.signal(syscall.SIGKILL)
	var all strings.Builder
	for _, waiter := range waiters[1:] {
		stdout, _ := waiter.exits(0)
		all.WriteString(stdout)
	}
	require.Equal(t, "ran\n", all.String())
}

func TestOnceWaitsOutAQuarantineAndRunsAgainWhenRevoked(t *testing.T) {
	t.Parallel()
	c := newCLI(t, rig.Fresh(t, 3, brisk).Addrs()...).with(maxTTLVar + "=" + brisk.String())
	runAll := func() string {
		var all strings.Builder
		args := []string{"once", "mail", "echo", "ran"}
		for _, p := range []*process{c.start(args...), c.start(args...), c.start(args...)} {
			stdout, _ := p.exits(0)
			all.WriteString(stdout)
		}
		return all.String()
	}
	c.exits(exitNoQuorum, "once", "-w", "0", "mail", "true")
	require.Equal(t, "ran\n", runAll())
	require.Empty(t, runAll())
	c.exits(0, "revoke", "mail")
	require.Equal(t, "ran\n", runAll())
}

func TestOnceExits75IfTheCommandIsEndedOrItsSuccessIsNotRecorded(t *testing.T) {
	t.Parallel()
	masters := rig.New(t, 1, shortTTL)
	c := newCLI(t, masters.Addrs()...).with(maxTTLVar + "=" + shortTTL.String())
	c.exits(exitLost, "once", "--at-most", "1s", "mail", "-c", "trap 'exit 0' TERM; sleep 60 & wait")

	p := c.start("once", "mail", "-c", "trap 'exit 0' USR1; echo began; while :; do sleep 0.02; done")
	p.stdout.await(t, "began")
	require.NoError(t, masters.Masters[0].Kill())
	p.signal(syscall.SIGUSR1)
	_, stderr := p.exits(exitLost)
	require.Contains(t, stderr, "may run again")
}

func TestASignalEndsTheWaitToRecordASuccess(t *testing.T) {
	t.Parallel()
	masters := rig.Fresh(t, 1, brisk)
	c := newCLI(t, masters.Addrs()...).with(maxTTLVar + "=" + brisk.String())
	p := c.start("once", "--best-effort", "--ttl", "1d", "mail", "-c", "trap 'exit 0' TERM; echo began; while :; do sleep 0.02; done")
	p.stdout.await(t, "began")
	require.NoError(t, masters.Masters[0].Kill())
	p.signal(syscall.SIGTERM)
	_, stderr := p.exits(exitLost)
	require.Contains(t, stderr, "may run again")
}

func TestOnceNamesTheTickOfASchedule(t *testing.T) {
	t.Parallel()
	c := newCLI(t, rig.New(t, 1, usualTTL).Addrs()...)
	due := time.Now().UTC().Truncate(time.Minute)
	offset := due.Sub(due.Truncate(24 * time.Hour)).String()
	stdout, _ := c.exits(0, "once", "--every", "24h", "--offset", offset, "mail", "-c", "echo $REDLOCK_NAME")
	require.Equal(t, "mail:"+due.Format(time.RFC3339)+"\n", stdout)

	c.exits(0, "once", "--every", "1w", "--offset", "0", "--", "-report", "--", "true")
	stdout, _ = c.exits(0, "status")
	require.Regexp(t, `-report:\S+ +finished.* (168h0m0s|167h59m\d+s)`, stdout)

	for cause, args := range map[string][]string{
		"--every needs --offset":  {"--every", "1h", "mail", "true"},
		"--offset needs --every":  {"--offset", "1h", "mail", "true"},
		"--every must be above 0": {"--every", "0", "--offset", "0", "mail", "true"},
		"--for must be from 1s":   {"--for", "0.5", "mail", "true"},
		"to 366 days":             {"--for", "9000h", "mail", "true"},
		"a name is empty":         {"--every", "1h", "--offset", "0", "", "true"},
		"the command is missing":  {"mail"},
		"-c is empty":             {"mail", "-c", " "},
		"missing before --":       {"--", "sh", "-c", "true"},
		"divide a day":            {"--every", "7m", "--offset", "0", "mail", "true"},
		"carriage return":         {"mail\r", "true"},
	} {
		_, stderr := c.exits(exitUsage, append([]string{"once"}, args...)...)
		require.Contains(t, stderr, cause)
	}
}

func TestAtLeastKeepsNoNameForAMissingCommandAndStatusShowsThatOneHasEnded(t *testing.T) {
	t.Parallel()
	c := newCLI(t, rig.New(t, 3, usualTTL).Addrs()...)
	c.exits(exitNotFound, "run", "-n", "--at-least", "5m", "alert", "no-such-command")
	c.exits(exitNotFound, "run", "-n", "--at-least", "5m", "alert", "./no-such-command")
	c.exits(exitCannotRun, "run", "-n", "--at-least", "5m", "alert", t.TempDir())
	stdout, _ := c.exits(3, "run", "-n", "--at-least", "5m", "alert", "-c", "redlock status; exit 3")
	require.Regexp(t, "alert +exclusive", stdout)
	stdout, _ = c.exits(0, "status")
	require.Regexp(t, "alert +ended, name kept", stdout)
	c.exits(exitFailure, "once", "-w", "0", "alert", "true")
}

func TestStatusHintsAtAMissingPrefix(t *testing.T) {
	t.Parallel()
	masters := rig.Fresh(t, 1, usualTTL)
	rig.Admit(t, "shop:", usualTTL, masters.Masters...)
	_, err := masters.Client(redlock.WithPrefix("shop:")).Lock(t.Context(), "job")
	require.NoError(t, err)
	c := newCLI(t, masters.Addrs()...)

	_, stderr := c.exits(exitNoQuorum, "status")
	require.Contains(t, stderr, "--prefix")
	_, stderr = c.exits(0, "status", "--best-effort")
	require.Contains(t, stderr, "--prefix")

	rig.Admit(t, "", usualTTL, masters.Masters...)
	stdout, stderr := c.exits(0, "status", "shop:job")
	require.Contains(t, stdout, "a lock with another prefix")
	require.Contains(t, stderr, `--prefix "shop:" and the name "job"`)

	c.hold("shop:other")
	_, stderr = c.exits(0, "status", "--prefix", "shop:", "other")
	require.Contains(t, stderr, `--prefix "" and the name "shop:other"`)

	require.NoError(t, masters.Masters[0].Admin().Set(t.Context(), "theirs", "x", time.Minute).Err())
	stdout, stderr = c.exits(0, "status", "theirs")
	require.Contains(t, stdout, "a key that is not Quorate's")
	require.Empty(t, stderr)
}
