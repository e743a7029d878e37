package container

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
)

// refusingDocker has no images until one is built, and refuses every pull.
const refusingDocker = `#!/bin/sh
echo "$1" >>"$0.calls"
case "$1" in
build) touch "$0.built" ;;
image) [ "$3" = ` + localBase + ` ] && [ -e "$0.built" ] ;;
*) exit 1 ;;
esac
`

func TestRefusedPullFallsBackAndIsNotRepeated(t *testing.T) {
	server, err := testbed.ServerPath()
	require.NoError(t, err)
	dir := t.TempDir()
	require.NoError(t, os.Symlink(server, filepath.Join(dir, "redis-server")))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "docker"), []byte(refusingDocker), 0o700))
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	t.Setenv(localImageEnv, "")
	t.Setenv(testbed.ServerEnv, "")

	for range 2 {
		base, err := chooseBase()
		require.NoError(t, err)
		require.Equal(t, localBase, base)
	}
	calls, err := os.ReadFile(filepath.Join(dir, "docker.calls"))
	require.NoError(t, err)
	require.Equal(t, 1, strings.Count(string(calls), "pull"))
}
