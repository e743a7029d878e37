//go:build unix

package main

import (
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/quorate/quorate/internal/testbed/rig"
)

func TestRunTakesTheOptionsOfFlock(t *testing.T) {
	t.Parallel()
	c := newCLI(t, rig.New(t, 1, usualTTL).Addrs()...)
	c.hold("-s", "--label", "web-1", "read")
	for options, code := range map[string]int{
		"-n": 1, "--nb": 1, "--nonblock": 1, "--nonblocking": 1, "-en": 1, "--timeout .007": 1, "--timeout=0": 1, "-w 0 -E 3": 3,
		"-so": 0, "--shared --close --timeout 1": 0,
	} {
		stdout, stderr := c.exits(code, strings.Fields("run "+options+" read true")...)
		assert.Empty(t, stdout+stderr, options)
	}
	for options, want := range map[string]string{"-F": "stay and renew", "--unlock": "redlock revoke", "-es": "goes with neither"} {
		_, stderr := c.exits(64, "run", options, "read", "true")
		assert.Contains(t, stderr, want)
	}

	_, stderr := c.exits(0, "run", "--verbose", "-nE0", "read", "false")
	assert.Equal(t, "redlock: \"read\": the lock is held by \"web-1\"\n", stderr)
	stdout, stderr := c.exits(0, "run", "--verbose", "free", "echo", "ran")
	assert.Equal(t, "ran\n", stdout)
	assert.Regexp(t, `^redlock: getting lock took \d+\.\d{6} seconds\nredlock: executing echo\n$`, stderr)
	stdout, _ = c.exits(0, "run", "-V")
	assert.Regexp(t, "^redlock .* go1", stdout)
}

func TestAScriptWithNoInterpreterLineIsTheShells(t *testing.T) {
	t.Parallel()
	c := newCLI(t, rig.New(t, 1, usualTTL).Addrs()...)
	script := fileWith(t, `cat; echo "$REDLOCK_NAME $# $1"; exit 3`)
	stdout, _ := c.exits(3, "run", "job", script, "$HOME; *")
	assert.Equal(t, "input\njob 1 $HOME; *\n", stdout)
}

func TestAForwardedSignalGoesToTheCommandAlone(t *testing.T) {
	t.Parallel()
	c := newCLI(t, rig.New(t, 1, usualTTL).Addrs()...)
	// Had the worker got the signal as well, that would have ended it before the USR2.
	const drains = `trap 'kill -USR2 $!; wait $!; exit $?' TERM HUP USR1
		(trap 'kill $!; exit 7' USR2; sleep 60 & echo working; wait) & wait`
	for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGHUP, syscall.SIGUSR1} {
		p := c.start("run", "job", "-c", drains)
		p.stdout.await(t, "working")
		p.signal(sig)
		p.exits(7)
	}

	p := c.start("run", "job", "-c", `sleep 60 & echo "pids $$ $! ."; wait`)
	pids := p.stdout.pids(t)
	p.signal(syscall.SIGTERM)
	p.exits(143)
	assert.False(t, anyRunning(pids), "a worker that the command leaves behind outlasted the lock")
}

func TestUnderNohupAHangUpEndsNeitherRedlockNorTheCommand(t *testing.T) {
	t.Parallel()
	c := newCLI(t, rig.New(t, 1, usualTTL).Addrs()...)
	p := c.launch(exec.CommandContext(rig.Context(t), "nohup", binary, "run", "job", "-c", "kill -HUP $$; echo held; exec sleep 60"))
	p.stdout.await(t, "held")
	p.signal(syscall.SIGHUP)
	p.signal(syscall.SIGTERM)
	p.exits(exitSignal + int(syscall.SIGTERM))
}
