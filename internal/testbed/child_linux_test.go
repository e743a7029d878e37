package testbed_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
)

func TestServerDiesWithItsParent(t *testing.T) {
	t.Parallel()
	const parentEnv = "QUORATE_TEST_PARENT"
	if os.Getenv(parentEnv) != "" {
		fmt.Println(bedtest.Master(t).Addr())
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), parentEnv+"=1", "TMPDIR="+t.TempDir())
	_, inputErr := cmd.StdinPipe()
	output, outputErr := cmd.StdoutPipe()
	parent, err := testbed.Spawn(cmd)
	require.NoError(t, errors.Join(inputErr, outputErr, err))
	line, err := bufio.NewReader(output).ReadString('\n')
	require.NoError(t, err)

	w := dial(t, strings.TrimSpace(line))
	w.ask("PING", "+PONG")
	require.NoError(t, parent.Kill())
	w.requireClosed()
}
