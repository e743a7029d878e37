// Package docs_test keeps the manual in step with the code.
package docs_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func pages(t *testing.T) []string {
	t.Helper()
	paths, err := filepath.Glob("*.md")
	require.NoError(t, err)
	inFolders, err := filepath.Glob("*/*.md")
	require.NoError(t, err)
	return slices.Concat(paths, inFolders, []string{"../README.md", "../CHANGELOG.md"})
}

func withoutLayout(code string) string { return strings.Join(strings.Fields(code), " ") }

// goCode returns all of the repository's, without its layout.
func goCode(t *testing.T) string {
	var code strings.Builder
	require.NoError(t, filepath.WalkDir("..", func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, ".go") {
			code.WriteString(withoutLayout(read(t, path)))
		}
		return err
	}))
	return code.String()
}

func TestEveryGoExampleIsCodeThatTheTestsRun(t *testing.T) {
	code, examples := goCode(t), 0
	for _, page := range pages(t) {
		for _, block := range regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(read(t, page), -1) {
			examples++
			assert.True(t, strings.Contains(code, withoutLayout(block[1])), "%s has an example that is in no Go file:\n%s", page, block[1])
		}
	}
	assert.Positive(t, examples)
}

func TestEveryLinkHasItsTarget(t *testing.T) {
	for _, page := range pages(t) {
		prose := regexp.MustCompile("(?s)```.*?```|`[^`\n]*`").ReplaceAllString(read(t, page), "")
		for _, link := range regexp.MustCompile(`\]\(([^)#:]*)(#[^)]*)?\)`).FindAllStringSubmatch(prose, -1) {
			target := page
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			if _, err := os.Stat(target); assert.NoError(t, err, page) && link[2] != "" {
				heading := "(?im)^#+ " + strings.ReplaceAll(link[2][1:], "-", `\W+`) + "$"
				assert.Regexp(t, heading, read(t, target), "%s links to %s", page, link[0])
			}
		}
	}
}
