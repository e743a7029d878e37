//go:build unix

package main

import (
	"io"
	"os/exec"
	"strings"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/rig"
)

// onTerminal starts a program on a new terminal. The function types, and waits for a response.
func (c cli) onTerminal(program ...string) (screen *transcript, press func(keys, response string)) {
	cmd := exec.CommandContext(rig.Context(c.t), program[0], program[1:]...)
	cmd.Env = c.env
	tty, err := pty.Start(cmd)
	require.NoError(c.t, err)
	screen = &transcript{}
	go func() { _, _ = io.Copy(screen, tty) }()
	c.t.Cleanup(func() {
		_ = tty.Close()
		_ = cmd.Wait()
	})
	return screen, func(keys, response string) {
		c.t.Helper()
		seen := len(screen.String())
		_, err := tty.WriteString(keys)
		require.NoError(c.t, err)
		eventually(c.t, func() bool { return strings.Contains(screen.String()[seen:], response) }, "no %q in:\n%s", response, screen)
	}
}

const echoLines = `redlock run job -c 'echo "$REDLOCK_NAME reads"; while read line; do echo "got $line"; done'`

func TestJobControlInAShell(t *testing.T) {
	t.Parallel()
	c := newCLI(t, rig.New(t, 1, usualTTL).Addrs()...).with("PS1=prompt> ", "HISTFILE=/dev/null")
	_, press := c.onTerminal("bash", "--norc", "-i")
	for _, line := range []string{echoLines, echoLines + " | cat"} {
		press(line+"\n", "job reads")
		press("one\n", "got one")
		press("\x1a", "Stopped")
		press("fg\n", "redlock run")
		press("two\n", "got two")
		press("\x03", "prompt> ")
		press("echo status ${PIPESTATUS[0]}\n", "status 130")
	}
}

// A shell that waits for its child does not act on an INT that the child has not got.
func TestCtrlCInAPipelineReachesTheWholeCommand(t *testing.T) {
	t.Parallel()
	c := newCLI(t, rig.New(t, 1, usualTTL).Addrs()...).with("PS1=prompt> ", "HISTFILE=/dev/null")
	_, press := c.onTerminal("bash", "--norc", "-i")
	press(`redlock run job -- bash -c '(echo "$REDLOCK_NAME sleeps"; exec sleep 60); true' | cat`+"\n", "job sleeps")
	press("\x03", "prompt> ")
	press("echo status ${PIPESTATUS[0]}\n", "status 130")
}

func TestAScriptGetsItsTerminalBack(t *testing.T) {
	t.Parallel()
	c := newCLI(t, rig.New(t, 1, usualTTL).Addrs()...)
	screen, press := c.onTerminal("sh", "-c", echoLines+`; redlock run job /no/such; read line; echo "script has $line"`)
	screen.await(t, "job reads")
	press("\x1a", "^Z") // no shell could resume it, so it goes on
	press("one\n", "got one")
	press("\x04", "cannot start")
	press("two\n", "script has two")
}

func TestColourNeedsATerminalAndConsent(t *testing.T) {
	t.Parallel()
	c := newCLI(t, rig.New(t, 1, usualTTL).Addrs()...)
	coloured, _ := c.onTerminal(binary, "doctor")
	coloured.await(t, "\x1b[32mvoting")
	declined, _ := c.with("NO_COLOR=1").onTerminal(binary, "doctor")
	declined.await(t, "may fail")
	piped, _ := c.exits(0, "doctor")
	assert.NotContains(t, declined.String()+piped, "\x1b")
}
