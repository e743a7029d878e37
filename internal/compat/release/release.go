// Package release builds the driver's program on the released commit, which it takes from git.
package release

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

const (
	releasedCommit = "6c4a4c5292341814fccabed48463f9c7436fae3e"
	driverPath     = "internal/compat/testdata/driver"
)

// RequireHistory skips the test if the clone at root lacks the released commit, or fails
// it if CI is set.
func RequireHistory(t *testing.T, root string) {
	t.Helper()
	_, err := output(exec.Command("git", "-C", root, "cat-file", "-e", releasedCommit+"^{commit}"))
	if err == nil {
		return
	}
	const mend = "install git, and use a full clone or run git fetch --unshallow"
	if os.Getenv("CI") != "" {
		t.Fatalf("CI must run the compatibility tests, but the released commit is missing; %s: %v", mend, err)
	}
	t.Skipf("this compatibility test did not run, as the released commit is missing; %s: %v", mend, err)
}

// extractReleased returns the released source. Its path is the same in every run, so
// that Go's build cache knows it.
func extractReleased(root string) (source string, err error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	source = filepath.Join(cache, "quorate", releasedCommit)
	if _, err := os.Stat(source); err == nil {
		return source, nil
	}
	archive, err := output(exec.Command("git", "-C", root, "archive", "--format=zip", releasedCommit))
	if err != nil {
		return "", err
	}
	files, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	if err != nil {
		return "", err
	}
	partial := fmt.Sprint(source, ".", os.Getpid())
	defer os.RemoveAll(partial)
	if err := os.CopyFS(partial, files); err != nil {
		return "", err
	}
	_ = os.Rename(partial, source) // fails if another run was first, and else shows in the build
	return source, nil
}

// BuildDriver builds the driver of the work tree at root into buildDir.
func BuildDriver(root, buildDir string) (program string, err error) {
	source, err := extractReleased(root)
	if err != nil {
		return "", err
	}
	overlay, err := overlayDriver(root, source, buildDir)
	if err != nil {
		return "", err
	}
	// A flag for the compiler, such as -trimpath, would have every dependency compiled once more.
	program = filepath.Join(buildDir, "driver.exe")
	build := exec.Command("go", "build", "-overlay", overlay, "-buildvcs=false", "-ldflags=-s", "-o", program, "./"+driverPath+"/cmd")
	build.Dir = source
	build.Env = append(build.Environ(), "GOWORK=off")
	_, err = output(build)
	return program, err
}

// overlayDriver returns a file that has go build find the work tree's driver in source.
func overlayDriver(root, source, buildDir string) (path string, err error) {
	top, err := filepath.Abs(root)
	if err != nil {
		return "", err
	}
	replace := map[string]string{}
	err = fs.WalkDir(os.DirFS(top), driverPath, func(file string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			replace[filepath.Join(source, file)] = filepath.Join(top, file)
		}
		return err
	})
	if err != nil {
		return "", err
	}
	text, _ := json.Marshal(struct{ Replace map[string]string }{replace}) // cannot fail
	path = filepath.Join(buildDir, "overlay.json")
	return path, os.WriteFile(path, text, 0o600)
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
