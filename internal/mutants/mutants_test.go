package mutants

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/invariant"
)

var runMutants = flag.Bool("mutants", false, "build each mutant, and run its test")

func TestEveryMutantIsCaught(t *testing.T) {
	for _, m := range readMutants(t) {
		t.Run(m.name, func(t *testing.T) {
			require.NotEmpty(t, m.rule)
			require.True(t, m.hasTest(t), "%s has no %s", m.pkg, m.test)
			sources := m.sources(t)
			if *runMutants {
				t.Parallel()
				m.requireCaught(t, sources)
			}
		})
	}
}

// testFunction returns the name of the mutant's test, without any subtest.
func (m *mutant) testFunction() string {
	name, _, _ := strings.Cut(m.test, "/")
	return name
}

func (m *mutant) hasTest(t *testing.T) bool {
	paths, err := filepath.Glob(filepath.Join(root, m.pkg, "*_test.go"))
	require.NoError(t, err)
	return slices.ContainsFunc(paths, func(path string) bool {
		return strings.Contains(read(t, path), "\nfunc "+m.testFunction()+"(")
	})
}

func (m *mutant) requireCaught(t *testing.T, sources map[string]string) {
	pattern := "^" + strings.ReplaceAll(m.test, "/", "$/^") + "$"
	cmd := exec.CommandContext(t.Context(), "go", "test", "-count=1", "-vet=off", "-parallel=8", "-timeout=5m", "-run", pattern, ".")
	cmd.Dir = filepath.Join(root, m.pkg) // which may lie in another module
	// The variable also reaches the builds that a test runs itself.
	cmd.Env = append(os.Environ(), "GOFLAGS=-overlay="+writeOverlay(t, sources))
	output, _ := cmd.CombinedOutput() // a build failure is an error too, and catches nothing
	// An assertion may fail in one of the client's goroutines, and then no test gets to report.
	if strings.Contains(string(output), "panic: "+invariant.Broken) {
		return
	}
	require.Contains(t, string(output), "--- FAIL: "+m.testFunction(), "no test failed without this rule: %s", m.rule)
}

func writeOverlay(t *testing.T, sources map[string]string) (path string) {
	dir, replace := t.TempDir(), map[string]string{}
	for file, text := range sources {
		original, err := filepath.Abs(filepath.Join(root, file))
		require.NoError(t, err)
		replace[original] = filepath.Join(dir, strings.ReplaceAll(file, "/", "_"))
		require.NoError(t, os.WriteFile(replace[original], []byte(text), 0o600))
	}
	overlay, err := json.Marshal(struct{ Replace map[string]string }{replace})
	require.NoError(t, err)
	path = filepath.Join(dir, "overlay.json")
	require.NoError(t, os.WriteFile(path, overlay, 0o600))
	return path
}
