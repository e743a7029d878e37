package compat

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/compat/release"
)

func TestWithoutHistoryTheTestsSaySoAndFailInCI(t *testing.T) {
	t.Parallel()
	t.Run("an archive", func(t *testing.T) {
		requireNotRun(t, t.TempDir())
	})
	t.Run("no git", func(t *testing.T) {
		requireNotRun(t, root, "PATH="+t.TempDir())
	})
	t.Run("a shallow clone", func(t *testing.T) {
		release.Latest.RequireHistory(t, root)
		clone := t.TempDir()
		printed, err := exec.Command("git", "clone", "--no-local", "--depth=1", "--no-checkout", root, clone).CombinedOutput()
		require.NoError(t, err, "%s", printed)
		requireNotRun(t, clone)
	})
}

// requireNotRun runs one of this program's tests as if the project lay at top.
func requireNotRun(t *testing.T, top string, env ...string) {
	const test = "TestCacheEntriesServeBoth"
	self, err := os.Executable()
	require.NoError(t, err)
	dir := filepath.Join(top, "internal", "testbed", "compat")
	require.NoError(t, os.MkdirAll(dir, 0o700))
	run := func(ci string) (string, error) {
		cmd := exec.CommandContext(t.Context(), self, "-test.v", "-test.run=^"+test+"$")
		cmd.Dir = dir
		// The temporary folder may itself lie in a clone. The race detector would sleep at exit.
		cmd.Env = append(cmd.Environ(), "CI="+ci, "GIT_CEILING_DIRECTORIES="+filepath.Dir(top), "GORACE=atexit_sleep_ms=0")
		cmd.Env = append(cmd.Env, env...)
		printed, err := cmd.CombinedOutput()
		return string(printed), err
	}

	printed, err := run("")
	require.NoError(t, err, printed)
	require.Contains(t, printed, "--- SKIP: "+test)
	require.Contains(t, printed, "did not run")
	require.Contains(t, printed, "git fetch --unshallow")

	printed, err = run("true")
	require.Error(t, err, printed)
	require.Contains(t, printed, "--- FAIL: "+test)
	require.Contains(t, printed, "CI must run the compatibility tests")
}
