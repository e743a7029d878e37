package compat

import (
	"log"
	"os"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/compat/release"
)

const root = "../../.."

var (
	buildDir string // lasts as long as the tests
	drivers  = map[release.Release]func() (string, error){
		release.Latest: sync.OnceValues(func() (string, error) { return release.Latest.BuildDriver(root, buildDir) }),
		release.First:  sync.OnceValues(func() (string, error) { return release.First.BuildDriver(root, buildDir) }),
	}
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

// requireDriver returns the path of the driver's program, built on a released commit.
func requireDriver(t *testing.T, r release.Release) string {
	t.Helper()
	r.RequireHistory(t, root)
	program, err := drivers[r]()
	require.NoError(t, err)
	return program
}
