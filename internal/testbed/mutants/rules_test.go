package mutants

import (
	"io/fs"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEveryRuleNamesItsCodeAndItsTest(t *testing.T) {
	text, tests := read(t, "RULES.txt"), testNames(t)
	rules := regexp.MustCompile(`(?m)^code: (\S+)\ntest: (Test\w+)$`).FindAllStringSubmatch(text, -1)
	require.NotEmpty(t, rules)
	assert.Len(t, rules, strings.Count(text, "\nWithout it, "), "each rule has a schedule, a line of code: and a line of test:")
	for _, rule := range rules {
		assert.FileExists(t, filepath.Join(root, rule[1]))
		assert.True(t, tests[rule[2]], "there is no %s", rule[2])
	}
}

// testNames returns the names of all the repository's tests.
func testNames(t *testing.T) map[string]bool {
	declaration := regexp.MustCompile(`(?m)^func (Test\w+)\(`)
	names := map[string]bool{}
	require.NoError(t, filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, "_test.go") {
			for _, found := range declaration.FindAllStringSubmatch(read(t, path), -1) {
				names[found[1]] = true
			}
		}
		return err
	}))
	return names
}
