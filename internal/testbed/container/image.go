package container

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"sync"

	files "github.com/quorate/quorate/docker"
	"github.com/quorate/quorate/internal/testbed"
)

const (
	// localImageEnv, if set, skips the pull and uses the installed server.
	localImageEnv = "QUORATE_LOCAL_IMAGE"

	officialBase = "redis:8" // the default in docker/Dockerfile
	localBase    = "quorate-test-base:local"
	masterImage  = "quorate-test-master:local"

	localDockerfile = "FROM scratch\nCOPY root /\nENV PATH=/usr/local/bin\nWORKDIR /data\n"
)

// Images outlast the tests, as a build cache.
type images struct{ base, master string }

var buildImages = sync.OnceValues(func() (images, error) {
	base, err := chooseBase()
	if err != nil {
		return images{}, err
	}
	fill := func(dir string) error { return os.CopyFS(dir, files.Image) }
	return images{base, masterImage}, build(masterImage, fill, "--build-arg", "REDIS_IMAGE="+base)
})

func chooseBase() (string, error) {
	if os.Getenv(localImageEnv) != "" || os.Getenv(testbed.ServerEnv) != "" {
		return localBase, build(localBase, copyInstalledServer)
	}
	if exists(officialBase) {
		return officialBase, nil
	}
	// A local base means that pulling was refused or ruled out before. Remove it to try again.
	var pullErr error
	if !exists(localBase) {
		if _, pullErr = docker("pull", officialBase); pullErr == nil {
			return officialBase, nil
		}
	}
	if err := build(localBase, copyInstalledServer); err != nil {
		return "", errors.Join(pullErr, err)
	}
	return localBase, nil
}

func exists(image string) bool {
	_, err := docker("image", "inspect", image)
	return err == nil
}

// build builds an image from the context that fill writes.
func build(tag string, fill func(dir string) error, args ...string) error {
	dir, err := os.MkdirTemp("", "quorate-image-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if err := fill(dir); err != nil {
		return err
	}
	_, err = docker(append([]string{"build", "--force-rm", "--tag", tag, dir}, args...)...)
	return err
}

var libraryPath = regexp.MustCompile(`(/\S+) \(0x`)

// copyInstalledServer writes a build context with the server, its libraries and its loader.
func copyInstalledServer(dir string) error {
	server, err := testbed.ServerPath()
	if err != nil {
		return err
	}
	// ldd would ask the system's loader, and a server from another release has its own.
	// A loader that ignores the variable runs the server, which --version ends.
	trace := exec.Command(server, "--version")
	trace.Env = append(os.Environ(), "LD_TRACE_LOADED_OBJECTS=1")
	libraries, err := trace.Output()
	if err != nil || !libraryPath.Match(libraries) {
		return errors.Join(fmt.Errorf("a local Redis image needs Linux and glibc, to list the libraries of %s", server), err)
	}
	root := filepath.Join(dir, "root")
	errs := []error{
		os.WriteFile(filepath.Join(dir, "Dockerfile"), []byte(localDockerfile), 0o600),
		copyExecutable(server, filepath.Join(root, "usr/local/bin/redis-server")),
	}
	for _, match := range libraryPath.FindAllStringSubmatch(string(libraries), -1) {
		errs = append(errs, copyExecutable(match[1], filepath.Join(root, match[1])))
	}
	return errors.Join(errs...)
}

func copyExecutable(from, to string) error {
	content, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(to), 0o755); err != nil {
		return err
	}
	return os.WriteFile(to, content, 0o755)
}
