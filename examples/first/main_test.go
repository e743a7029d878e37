package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/redlock/redlocktest"
)

func TestTheProgramDoesItsWork(t *testing.T) {
	masters := bedtest.Addrs(bedtest.Masters(t, 1))
	redlocktest.Prepare(t, masters)
	output, err := os.Create(filepath.Join(t.TempDir(), "output"))
	require.NoError(t, err)
	defer output.Close()

	args, stdout := os.Args, os.Stdout
	os.Args, os.Stdout = append([]string{"first"}, masters...), output
	main()
	os.Args, os.Stdout = args, stdout

	printed, err := os.ReadFile(output.Name())
	require.NoError(t, err)
	require.Equal(t, "sending invoice 42\n", string(printed))
}
