package main

import (
	"os/exec"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/rig"
)

// underTimeout runs $FAMILY in the process group that timeout makes for itself.
const underTimeout = `timeout 60 sh -c "$FAMILY"`

// strays returns the pids that p has printed, and ends them after the test if redlock has not.
func (p *process) strays() []int {
	pids := p.stdout.pids(p.t)
	p.t.Cleanup(func() {
		for _, pid := range pids {
			if anyRunning([]int{pid}) {
				_ = syscall.Kill(pid, syscall.SIGKILL)
			}
		}
	})
	return pids
}

func TestStraysAreGoneBeforeARivalWins(t *testing.T) {
	t.Parallel()
	for mishap, args := range map[string][]string{
		"revoke":      {"-c", underTimeout + "; true"},
		"at-most":     {"--at-most", "3", "-c", underTimeout + "; true"},
		"job control": {"--at-most", "3", "bash", "-c", `set -m; sh -c "$FAMILY"; true`},
		"exit":        {"-c", underTimeout + " & sleep 1"},
		"stop":        {"-c", "(" + underTimeout + " &); sleep 60"},
		"kill":        {"-c", `FAMILY="sleep 1; $FAMILY"; ` + underTimeout + "; true"}, // old enough for the guardian to know
	} {
		t.Run(mishap, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t, 1, shortTTL)
			c := newCLI(t, r.Addrs()...).with("FAMILY=" + family)
			holder := c.start(append([]string{"run", "job"}, args...)...)
			pids, status := holder.strays(), 75
			switch mishap {
			case "revoke":
				c.exits(0, "revoke", "job")
			case "exit":
				status = 0
			case "stop":
				holder.signal(syscall.SIGSTOP)
			case "kill":
				holder.signal(syscall.SIGKILL)
				status = -1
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

func TestStraysGetTERMFirst(t *testing.T) {
	t.Parallel()
	c := newCLI(t, rig.New(t, 1, usualTTL).Addrs()...).with(`FAMILY=trap 'echo TERM; exit' TERM; sleep 60 & echo "pids $$ $! ."; wait`)
	holder := c.start("run", "job", "--at-most", "3", "-c", underTimeout+"; true")
	holder.strays()
	stdout, _ := holder.exits(75)
	assert.Contains(t, stdout, "TERM")
}

func TestOnlyStraysAreEnded(t *testing.T) {
	t.Parallel()
	const run = `redlock run --at-most 2 job -c 'timeout 60 sleep 60; true'`
	for bystander, script := range map[string]string{
		"daemon":   `setsid sh -c "$FAMILY" & ` + run,
		"pipeline": run + ` | { ` + underTimeout + ` & cat; }`,
		// After exec, redlock has a child that is not the command's, and that child leaves orphans.
		"inherited child":  underTimeout + " & exec " + run,
		"inherited daemon": `(sleep 1; setsid sh -c "$FAMILY" &) & exec ` + run,
		"inherited orphan": "(sleep 1; " + underTimeout + " &) & exec " + run,
	} {
		t.Run(bystander, func(t *testing.T) {
			t.Parallel()
			c := newCLI(t, rig.New(t, 1, usualTTL).Addrs()...).with("FAMILY=" + family)
			p := c.launch(exec.CommandContext(rig.Context(t), "sh", "-c", script))
			pids := p.strays()
			_ = p.cmd.Wait()
			assert.Contains(t, p.stderr.String(), "ending the command")
			assert.True(t, anyRunning(pids))
		})
	}
}
