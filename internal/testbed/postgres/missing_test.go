package postgres

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAMissingServerSaysHowToInstallIt(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	defer func(usual string) { debianInitdb = usual }(debianInitdb)
	debianInitdb = ""
	_, err := Start(t.Context())
	require.ErrorIs(t, err, exec.ErrNotFound)
	require.ErrorContains(t, err, "apt-get install postgresql")
}
