package compat

import (
	"log"
	"os"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/compat/release"
)

const root = "../.."

var (
	buildDir       string // lasts as long as the tests
	releasedDriver = sync.OnceValues(func() (string, error) { return release.BuildDriver(root, buildDir) })
)

func TestMain(m *testing.M) {
	var err error
	buildDir, err = os.MkdirTemp("", "quorate-compat-")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(buildDir)
	m.Run()
}

// requireReleased returns the path of the driver's program, built on the released commit.
func requireReleased(t *testing.T) string {
	t.Helper()
	release.RequireHistory(t, root)
	program, err := releasedDriver()
	require.NoError(t, err)
	return program
}
