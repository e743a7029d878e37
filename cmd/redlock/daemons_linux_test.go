package main

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/rig"
)

const (
	// worker runs $FAMILY in a session of its own, and waits for it.
	worker = `setsid sh -c "$FAMILY" & wait`
	// daemon runs $FAMILY in a session of its own, as an orphan with none of the command's variables.
	daemon = `(setsid env -i /bin/sh -c "$FAMILY" &)`
)

func TestOtherSessionsAreGoneBeforeARivalWins(t *testing.T) {
	t.Parallel()
	const run = `exec redlock run job -c "$JOB"`
	for kind, scripts := range map[string]struct{ caller, job string }{
		"worker":                    {run, worker},
		"daemon":                    {run, daemon + "; sleep 60"},
		"beside an inherited child": {"sleep 5 >&- 2>&- & " + run, daemon + "; sleep 60"},
	} {
		for mishap, status := range map[string]int{"partition": 75, "revoke": 75, "stop": 75, "kill": -1, "term": 143} {
			t.Run(kind+"/"+mishap, func(t *testing.T) {
				t.Parallel()
				r := rig.New(t, 1, shortTTL)
				link := bedtest.Proxy(t, r.Addrs()[0])
				c := newCLI(t, link.Addr()).with("FAMILY="+family, "JOB="+scripts.job)
				holder := c.launch(exec.CommandContext(rig.Context(t), "sh", "-c", scripts.caller))
				pids := holder.strays()
				switch mishap {
				case "partition":
					link.Blackhole()
				case "revoke":
					c.exits(0, "revoke", "job")
				case "stop":
					holder.signal(syscall.SIGSTOP)
				case "kill":
					holder.signal(syscall.SIGKILL)
				case "term":
					holder.signal(syscall.SIGTERM)
				}

				_, err := r.Client().Lock(rig.Context(t), "job")
				require.NoError(t, err)
				assert.False(t, anyRunning(pids))
				if mishap == "stop" {
					holder.signal(syscall.SIGCONT)
				}
				holder.exits(status)
			})
		}
	}
}

func TestADaemonOutlivesOnlyACommandThatEndedByItself(t *testing.T) {
	t.Parallel()
	// Each script begins its end at a USR1, which comes once the daemon runs.
	for ending, want := range map[string]struct {
		script   string
		signal   syscall.Signal
		status   int
		survives bool
	}{
		"success":         {"exit 0", syscall.SIGUSR1, 0, true},
		"failure":         {"exit 255", syscall.SIGUSR1, 255, true},
		"beside leftover": {`trap "" TERM; sleep 60 & exit 0`, syscall.SIGUSR1, 0, true},
		"killed":          {"kill -KILL $$", syscall.SIGUSR1, 137, false},
		"told to stop":    {"exit 0", syscall.SIGTERM, 0, false},
	} {
		t.Run(ending, func(t *testing.T) {
			t.Parallel()
			c := newCLI(t, rig.New(t, 1, shortTTL).Addrs()...).with("FAMILY=" + family)
			p := c.start("run", "job", "-c", "trap '"+want.script+"' USR1 TERM; "+daemon+"; sleep 60 & wait")
			pids := p.strays()
			p.signal(want.signal)
			_, stderr := p.exits(want.status)
			assert.Equal(t, want.survives, anyRunning(pids))
			assert.Equal(t, want.survives, strings.Contains(stderr, "without the lock"), stderr)
		})
	}
}

// guardedWorker starts a worker under redlock, and returns the pid of the guardian too.
func guardedWorker(t *testing.T, r *rig.Rig) (holder *process, guardian int, pids []int) {
	c := newCLI(t, r.Addrs()...).with("FAMILY=" + family)
	holder = c.start("run", "job", "-c", worker)
	pids = holder.strays()
	found, err := exec.Command("pgrep", "-P", fmt.Sprint(holder.cmd.Process.Pid), "-f", "^redlock-guardian").Output()
	require.NoError(t, err)
	_, err = fmt.Sscan(string(found), &guardian)
	require.NoError(t, err)
	return holder, guardian, pids
}

func TestAKilledGuardianLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	holder, guardian, pids := guardedWorker(t, rig.New(t, 1, shortTTL))
	require.NoError(t, syscall.Kill(guardian, syscall.SIGKILL))
	_, stderr := holder.exits(137)
	assert.Contains(t, stderr, "guardian")
	assert.False(t, anyRunning(pids))
}

// An operator's signal may go to all processes of a service, or to all that are called redlock.
func TestTheGuardianOutlastsSignalsThatAreMeantForRedlock(t *testing.T) {
	t.Parallel()
	holder, guardian, pids := guardedWorker(t, rig.New(t, 1, usualTTL))
	name, err := os.ReadFile(fmt.Sprintf("/proc/%d/comm", guardian))
	require.NoError(t, err)
	assert.NotContains(t, string(name), "redlock")
	require.NoError(t, syscall.Kill(guardian, syscall.SIGTERM))
	holder.signal(syscall.SIGKILL)
	eventually(t, func() bool { return !anyRunning(pids) })
}

func TestTheCommandInheritsOpenFilesAndNoneOfOurs(t *testing.T) {
	t.Parallel()
	c := newCLI(t, rig.New(t, 1, usualTTL).Addrs()...)
	const script = `exec 3>&1 4>&1; ls /proc/self/fd; echo and; redlock run job ls /proc/self/fd; redlock run job -c 'echo three >&3' >/dev/null`
	stdout, _ := c.launch(exec.CommandContext(rig.Context(t), "sh", "-c", script)).exits(0)
	direct, locked, _ := strings.Cut(stdout, "and\n")
	assert.Equal(t, direct+"three\n", locked)
}
