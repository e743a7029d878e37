package mariadb

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAMissingServerSaysHowToInstallIt(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	defer func(usual string) { debianServer = usual }(debianServer)
	debianServer = ""
	_, err := Start(t.Context())
	require.ErrorIs(t, err, exec.ErrNotFound)
	require.ErrorContains(t, err, "apt-get install mariadb-server")
}
