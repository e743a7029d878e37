package mutants

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// build is the work tree with some files changed. It compiles the tests of each package once.
type build struct {
	dir     string
	sources map[string]string // by the path from the root

	mu       sync.Mutex
	overlay  string            // the file that tells the compiler of the sources
	binaries map[string]string // by package
}

func newBuild(dir string, sources map[string]string) *build {
	return &build{dir: dir, sources: sources, binaries: map[string]string{}}
}

// testsOf returns the program that has a package's tests.
func (b *build) testsOf(t *testing.T, pkg string) (binary string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.overlay == "" {
		b.overlay = b.writeOverlay(t)
	}
	if b.binaries[pkg] == "" {
		binary = b.pathFor(pkg + ".test")
		output, err := b.command(t, pkg, "go", "test", "-c", "-vet=off", "-ldflags=-s -w", "-o", binary).CombinedOutput()
		require.NoError(t, err, "%s", output)
		b.binaries[pkg] = binary
	}
	return b.binaries[pkg]
}

// command runs in the package's folder, which may lie in another module.
func (b *build) command(t *testing.T, pkg, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir = filepath.Join(root, pkg)
	// The variable also reaches the builds that a test runs itself.
	cmd.Env = append(os.Environ(), "GOFLAGS=-overlay="+b.overlay)
	return cmd
}

func (b *build) pathFor(name string) string {
	return filepath.Join(b.dir, strings.ReplaceAll(name, "/", "_"))
}

func (b *build) writeOverlay(t *testing.T) (path string) {
	replace := map[string]string{}
	for file, text := range b.sources {
		original, err := filepath.Abs(filepath.Join(root, file))
		require.NoError(t, err)
		replace[original] = b.pathFor(file)
		require.NoError(t, os.WriteFile(replace[original], []byte(text), 0o600))
	}
	overlay, err := json.Marshal(struct{ Replace map[string]string }{replace})
	require.NoError(t, err)
	path = b.pathFor("overlay.json")
	require.NoError(t, os.WriteFile(path, overlay, 0o600))
	return path
}
