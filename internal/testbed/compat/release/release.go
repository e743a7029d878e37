// Package release builds the driver's program on a released commit, which it takes from git.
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
	modulePath = "github.com/quorate/quorate"
	driverPath = "internal/testbed/compat/testdata/driver"
)

// A Release is a version that users may have run.
type Release struct {
	commit string
	// module is the folder whose go.mod requires the SQL driver that the program links.
	module string
}

var (
	// Latest may run beside the work tree.
	Latest = Release{commit: "4805b6ac2aa17d1ebc41829f7092a1e00fa2cda5", module: "dbtest"}
	// First may not, but the work tree must read what it has left behind.
	First = Release{commit: "6c4a4c5292341814fccabed48463f9c7436fae3e", module: "."}
)

// RequireHistory skips the test if the clone at root lacks the released commit, or fails
// it if CI is set.
func (r Release) RequireHistory(t *testing.T, root string) {
	t.Helper()
	_, err := output(exec.Command("git", "-C", root, "cat-file", "-e", r.commit+"^{commit}"))
	if err == nil {
		return
	}
	const mend = "install git, and use a full clone or run git fetch --unshallow"
	if os.Getenv("CI") != "" {
		t.Fatalf("CI must run the compatibility tests, but the released commit is missing; %s: %v", mend, err)
	}
	t.Skipf("this compatibility test did not run, as the released commit is missing; %s: %v", mend, err)
}

// extract returns the released source. Its path is the same in every run, so
// that Go's build cache knows it.
func (r Release) extract(root string) (source string, err error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	source = filepath.Join(cache, "quorate", r.commit)
	if _, err := os.Stat(source); err == nil {
		return source, nil
	}
	archive, err := output(exec.Command("git", "-C", root, "archive", "--format=zip", r.commit))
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
func (r Release) BuildDriver(root, buildDir string) (program string, err error) {
	source, err := r.extract(root)
	if err != nil {
		return "", err
	}
	overlay, err := overlayDriver(root, source, buildDir)
	if err != nil {
		return "", err
	}
	// A flag for the compiler, such as -trimpath, would have every dependency compiled once more.
	program = filepath.Join(buildDir, r.commit+".exe")
	build := exec.Command("go", "build", "-overlay", overlay, "-buildvcs=false", "-ldflags=-s", "-o", program, modulePath+"/"+driverPath+"/cmd")
	build.Dir = filepath.Join(source, r.module)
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
	path = filepath.Join(buildDir, filepath.Base(source)+".json")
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
