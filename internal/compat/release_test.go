package compat

import (
	"archive/zip"
	"bytes"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	releasedCommit = "6c4a4c5292341814fccabed48463f9c7436fae3e"
	root           = "../.."
	driverPath     = "internal/compat/testdata/driver"
)

var (
	buildDir       string // lasts as long as the tests
	findReleased   = sync.OnceValue(findCommit)
	releasedDriver = sync.OnceValues(buildDriver)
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

// requireHistory skips the test if git lacks the released commit, or fails it if CI is set.
func requireHistory(t *testing.T) {
	t.Helper()
	err := findReleased()
	if err == nil {
		return
	}
	const mend = "install git, and use a full clone or run git fetch --unshallow"
	if os.Getenv("CI") != "" {
		t.Fatalf("CI must run the compatibility tests, but the released commit is missing; %s: %v", mend, err)
	}
	t.Skipf("this compatibility test did not run, as the released commit is missing; %s: %v", mend, err)
}

// requireReleased returns the path of the driver's program, built on the released commit.
func requireReleased(t *testing.T) string {
	t.Helper()
	requireHistory(t)
	program, err := releasedDriver()
	require.NoError(t, err)
	return program
}

func findCommit() error {
	_, err := output(exec.Command("git", "-C", root, "cat-file", "-e", releasedCommit+"^{commit}"))
	return err
}

func buildDriver() (program string, err error) {
	archive, err := output(exec.Command("git", "-C", root, "archive", "--format=zip", releasedCommit))
	if err != nil {
		return "", err
	}
	files, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	if err != nil {
		return "", err
	}
	source := filepath.Join(buildDir, "source")
	if err := os.CopyFS(source, files); err != nil {
		return "", err
	}
	if err := os.CopyFS(filepath.Join(source, driverPath), os.DirFS(filepath.Join(root, driverPath))); err != nil {
		return "", err
	}
	// A flag for the compiler, such as -trimpath, would have every dependency compiled once more.
	program = filepath.Join(buildDir, "driver.exe")
	build := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s", "-o", program, "./"+driverPath+"/cmd")
	build.Dir = source
	build.Env = append(build.Environ(), "GOWORK=off")
	_, err = output(build)
	return program, err
}

// output is cmd.Output, with an error that says what the command complained of.
func output(cmd *exec.Cmd) ([]byte, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w: %s", cmd, err, stderr.Bytes())
	}
	return stdout, nil
}
