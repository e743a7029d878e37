package mutants

import (
	"flag"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/invariant"
)

var runMutants = flag.Bool("mutants", false, "build each mutant, and run its test")

func TestEveryMutantIsCaught(t *testing.T) {
	all := switched{}
	// Parallel subtests wait for this function to return, so the first to ask finds all added.
	sharedDir := t.TempDir()
	shared := sync.OnceValue(func() *build { return newBuild(sharedDir, all.sources()) })
	for _, m := range readMutants(t) {
		t.Run(m.name, func(t *testing.T) {
			require.NotEmpty(t, m.rule)
			require.True(t, m.hasTest(t), "%s has no %s", m.pkg, m.test)
			sources := m.sources(t)
			if !*runMutants {
				return
			}
			// The command's tests start it in an empty environment, where it cannot learn which mutant to be.
			isShared := m.pkg != "./cmd/redlock" && all.add(t, m)
			t.Parallel()
			if isShared {
				m.requireCaught(t, shared())
			} else {
				m.requireCaught(t, newBuild(t.TempDir(), sources))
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

func (m *mutant) requireCaught(t *testing.T, b *build) {
	binary := b.testsOf(t, m.pkg)
	pattern := "^" + strings.ReplaceAll(m.test, "/", "$/^") + "$"
	cmd := b.command(t, m.pkg, binary, "-test.parallel=8", "-test.timeout=3m", "-test.run", pattern)
	cmd.Env = append(cmd.Env, mutantVariable+"="+m.name)
	output, _ := cmd.CombinedOutput() // only the output shows which test failed, if any
	// An assertion may fail in one of the client's goroutines, and then no test gets to report.
	if strings.Contains(string(output), invariant.Broken) {
		return
	}
	require.Contains(t, string(output), "--- FAIL: "+m.testFunction(), "no test failed without this rule: %s", m.rule)
}
