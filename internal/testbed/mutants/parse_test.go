package mutants

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const root = "../../.."

// mutant is the product with one rule taken out.
type mutant struct {
	name, rule string
	topic      string // the name of its file
	pkg, test  string
	edits      []*edit
}

type edit struct {
	file     string
	old, new []string
}

func readMutants(t *testing.T) (mutants []*mutant) {
	paths, err := filepath.Glob("rules/*.txt")
	require.NoError(t, err)
	for _, path := range paths {
		mutants = append(mutants, parse(t, path)...)
	}
	require.NotEmpty(t, mutants)
	return mutants
}

func parse(t *testing.T, path string) (mutants []*mutant) {
	m, e := &mutant{}, &edit{}
	for line := range strings.Lines(read(t, path)) {
		word, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		rest = strings.TrimSpace(rest)
		switch word {
		case "":
		case "mutant":
			m = &mutant{name: rest, topic: filepath.Base(path)}
			mutants = append(mutants, m)
		case "rule":
			m.rule = rest
		case "test":
			m.pkg, m.test, _ = strings.Cut(rest, " ")
		case "file":
			e = &edit{file: rest}
			m.edits = append(m.edits, e)
		case "-":
			e.old = append(e.old, rest)
		case "+":
			e.new = append(e.new, rest)
		default:
			require.Failf(t, "unknown line", "%s: %q", path, line)
		}
	}
	return mutants
}

// sources returns the changed text of each file that the mutant touches.
func (m *mutant) sources(t *testing.T) map[string]string {
	changed := map[string]string{}
	for _, e := range m.edits {
		if changed[e.file] == "" {
			changed[e.file] = read(t, filepath.Join(root, e.file))
		}
		changed[e.file] = e.apply(t, changed[e.file])
	}
	require.NotEmpty(t, changed, "the mutant changes nothing")
	return changed
}

func (e *edit) apply(t *testing.T, source string) string {
	old := regexp.QuoteMeta(strings.Join(e.old, "\n"))
	found := regexp.MustCompile(strings.ReplaceAll(old, "\n", `\s+`)).FindAllStringIndex(source, 2)
	require.Len(t, found, 1, "%s must have this once:\n%s", e.file, strings.Join(e.old, "\n"))
	return source[:found[0][0]] + strings.Join(e.new, "\n") + source[found[0][1]:]
}

func read(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}
