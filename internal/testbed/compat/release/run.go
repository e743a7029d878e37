package release

import (
	"io"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
)

// Run starts a program that [Release.BuildDriver] made, until the test ends, and returns its standard streams.
func Run(t *testing.T, program string) io.ReadWriteCloser {
	cmd := exec.Command(program)
	cmd.Stderr = os.Stderr
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	child, err := testbed.Spawn(cmd)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, child.Kill()) })
	return struct {
		io.Reader
		io.WriteCloser
	}{stdout, stdin}
}
