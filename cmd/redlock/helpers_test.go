//go:build unix

package main

import (
	"bytes"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

const (
	usualTTL = redlock.DefaultMaxTTL
	shortTTL = 2 * time.Second
	// family is a script that ignores TERM, as does its child, and prints both pids.
	family = `trap '' TERM; sleep 60 & echo "pids $$ $! ."; wait`
)

var binary string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "redlock-test")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	binary = filepath.Join(dir, "redlock")
	if output, err := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", binary, ".").CombinedOutput(); err != nil {
		log.Panicf("%v: %s", err, output)
	}
	_ = flag.Set("test.parallel", "6") // the tests mostly wait for TTLs; the command line may still override it
	stopPassingOnIgnoredSignals()
	m.Run()
}

// stopPassingOnIgnoredSignals lets the tests signal their children however they were started. nohup
// ignores HUP, and a script ignores INT for a job in the background. A child inherits that a signal
// is ignored, but not that it is caught. So this process catches those, and drops them.
func stopPassingOnIgnoredSignals() {
	for _, sig := range []os.Signal{syscall.SIGHUP, syscall.SIGINT} {
		if signal.Ignored(sig) {
			signal.Notify(make(chan os.Signal, 1), sig)
		}
	}
}

// transcript is output that a test reads while it is written.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (s *transcript) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(p)
}

func (s *transcript) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

func (s *transcript) await(t *testing.T, text string) {
	t.Helper()
	eventually(t, func() bool { return strings.Contains(s.String(), text) }, "no %q in:\n%s", text, s)
}

// pids returns those that the family script has printed.
func (s *transcript) pids(t *testing.T) []int {
	t.Helper()
	s.await(t, " .")
	pids := make([]int, 2)
	_, err := fmt.Sscanf(s.String(), "pids %d %d", &pids[0], &pids[1])
	require.NoError(t, err)
	return pids
}

func eventually(t *testing.T, condition func() bool, message ...any) {
	t.Helper()
	require.Eventually(t, condition, rig.Patience, 10*time.Millisecond, message...)
}

// processState is the first letter of what ps shows, or empty.
func processState(pid int) string {
	state, _ := exec.Command("ps", "-o", "stat=", "-p", strconv.Itoa(pid)).Output()
	state = bytes.TrimSpace(state)
	return string(state[:min(1, len(state))])
}

func anyRunning(pids []int) bool {
	return slices.ContainsFunc(pids, func(pid int) bool { return syscall.Kill(pid, 0) == nil && !strings.Contains("Z", processState(pid)) })
}

// cli runs the binary with these variables, and none of the developer's.
type cli struct {
	t   *testing.T
	env []string
}

func newCLI(t *testing.T, masters ...string) cli {
	return cli{t, []string{"PATH=" + filepath.Dir(binary) + ":" + os.Getenv("PATH"), "TERM=xterm", mastersVar + "=" + strings.Join(masters, ",")}}
}

func (c cli) with(env ...string) cli { return cli{c.t, slices.Concat(c.env, env)} }

type process struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdout, stderr transcript
}

func (c cli) start(args ...string) *process {
	c.t.Helper()
	return c.launch(exec.CommandContext(rig.Context(c.t), binary, args...))
}

func (c cli) launch(cmd *exec.Cmd) *process {
	c.t.Helper()
	p := &process{t: c.t, cmd: cmd}
	p.cmd.Env, p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = c.env, strings.NewReader("input\n"), &p.stdout, &p.stderr
	p.cmd.SysProcAttr, p.cmd.WaitDelay = &syscall.SysProcAttr{Setsid: true}, time.Second
	require.NoError(c.t, p.cmd.Start())
	c.t.Cleanup(func() { _ = p.cmd.Wait() })
	return p
}

func (p *process) signal(sig syscall.Signal) { require.NoError(p.t, p.cmd.Process.Signal(sig)) }

func (p *process) exits(code int) (stdout, stderr string) {
	p.t.Helper()
	_ = p.cmd.Wait()
	require.Equal(p.t, code, p.cmd.ProcessState.ExitCode(), "%q\n%s%s", p.cmd.Args, &p.stdout, &p.stderr)
	return p.stdout.String(), p.stderr.String()
}

func (c cli) exits(code int, args ...string) (stdout, stderr string) {
	c.t.Helper()
	return c.start(args...).exits(code)
}

// hold returns a `redlock run` once it has the lock.
func (c cli) hold(args ...string) *process {
	c.t.Helper()
	p := c.start(slices.Concat([]string{"run"}, args, []string{"-c", "echo held; exec sleep 60"})...)
	p.stdout.await(c.t, "held")
	return p
}

func awaitWaiter(t *testing.T, client *redlock.Client, name string) {
	t.Helper()
	eventually(t, func() bool {
		info, _ := client.Inspect(t.Context(), name)
		return info.Waiters > 0
	})
}
