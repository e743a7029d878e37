//go:build unix

package main

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
)

// demoProcess prepares the demo in a process group of its own, and checks at the
// end that it left no process and no file.
func demoProcess(t *testing.T, env ...string) *exec.Cmd {
	t.Helper()
	temp := t.TempDir()
	cmd := exec.CommandContext(t.Context(), binary, "demo")
	cmd.Env = append(append(os.Environ(), "TMPDIR="+temp), env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	t.Cleanup(func() {
		assert.ErrorIs(t, syscall.Kill(-cmd.Process.Pid, 0), syscall.ESRCH)
		left, err := os.ReadDir(temp)
		assert.NoError(t, err)
		assert.Empty(t, left)
	})
	return cmd
}

func TestDemo(t *testing.T) {
	t.Parallel()
	for kind, env := range map[string][]string{
		"processes of":       nil,
		"embedded miniredis": {"PATH=", testbed.ServerEnv + "="},
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			output, err := demoProcess(t, env...).CombinedOutput()
			require.NoError(t, err, "%s", output)
			for _, want := range []string{kind, "are killed", "votes 123--", "gives no vote", "votes again", "Sold 100 of 100", "OK:"} {
				assert.Contains(t, string(output), want)
			}
			assert.NotContains(t, string(output), "redis:", "go-redis logged")
		})
	}
}

func TestDemoEndsCleanlyOnCtrlC(t *testing.T) {
	t.Parallel()
	cmd := demoProcess(t)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	for lines := bufio.NewScanner(stdout); !strings.Contains(lines.Text(), "token"); {
		require.True(t, lines.Scan(), "the demo ended before its first sale")
	}
	require.NoError(t, syscall.Kill(-cmd.Process.Pid, syscall.SIGINT)) // a terminal signals the whole group
	rest, err := io.ReadAll(stdout)
	require.NoError(t, err)

	require.Error(t, cmd.Wait())
	assert.Equal(t, 130, cmd.ProcessState.ExitCode())
	assert.Equal(t, "redlock: "+errInterrupted.Error()+"\n", stderr.String())
	assert.NotContains(t, string(rest), "OK:")
}
