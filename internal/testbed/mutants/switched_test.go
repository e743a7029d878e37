package mutants

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// To build a mutant takes longer than a test, or the search, needs to catch most. So one build
// has all that change only the bodies of functions. Such a function begins by asking which mutant
// is running, and if it is one of its own, runs that one's body in place of the rest.

const mutantVariable = "QUORATE_MUTANT"

// switched is the product with many mutants in it.
type switched map[string]*switchedFile // by the path from the root

type switchedFile struct {
	goFile
	preludes map[int]string // by the index of the function
}

// goFile is a file of Go, cut at the bodies of its outermost functions.
type goFile struct {
	pkg       string
	between   []string // the text before each body, and after the last
	functions []function
}

type function struct{ results, body string }

func cutGoFile(t *testing.T, source string) (file goFile) {
	parsed, err := parser.ParseFile(token.NewFileSet(), "", source, parser.SkipObjectResolution)
	require.NoError(t, err)
	text := func(from, to token.Pos) string { return source[from-parsed.FileStart : to-parsed.FileStart] }
	done := parsed.FileStart
	ast.Inspect(parsed, func(node ast.Node) (descend bool) {
		var signature *ast.FuncType
		var body *ast.BlockStmt
		switch node := node.(type) {
		case *ast.FuncDecl:
			signature, body = node.Type, node.Body
		case *ast.FuncLit:
			signature, body = node.Type, node.Body
		default:
			return true
		}
		file.between = append(file.between, text(done, body.Lbrace+1))
		file.functions = append(file.functions, function{text(signature.Params.End(), body.Lbrace), text(body.Lbrace+1, body.Rbrace)})
		done = body.Rbrace
		return false
	})
	file.pkg, file.between = parsed.Name.Name, append(file.between, text(done, parsed.FileEnd))
	return file
}

// add reports false if the mutant changes more than bodies, and so needs a build of its own.
func (s switched) add(t *testing.T, m *mutant) bool {
	changed := map[string]goFile{}
	for file, text := range luaAsGo(t, m.sources(t)) {
		if path.Ext(file) != ".go" {
			return false
		}
		if s[file] == nil {
			s[file] = &switchedFile{cutGoFile(t, read(t, filepath.Join(root, file))), map[int]string{}}
		}
		changed[file] = cutGoFile(t, text)
		if !slices.Equal(changed[file].between, s[file].between) {
			return false
		}
	}
	for file, mutated := range changed {
		for i, f := range mutated.functions {
			if f != s[file].functions[i] {
				s[file].preludes[i] += f.prelude(m.name)
			}
		}
	}
	return true
}

func (f function) prelude(mutant string) string {
	call := fmt.Sprintf("func() %s {%s}()", f.results, f.body)
	instead := "return " + call
	if strings.TrimSpace(f.results) == "" {
		instead = call + "; return"
	}
	// The line directive makes the compiler name the mutant in its errors.
	return fmt.Sprintf("\n//line %s:1\nif runningMutant == %[1]q { %s }\n", mutant, instead)
}

// luaAsGo turns changes to the ledger's Lua into a change to the function that reads it.
func luaAsGo(t *testing.T, sources map[string]string) map[string]string {
	const reader, line = "internal/ledger/script.go", "for line := range strings.Lines(string(lua)) {"
	for _, file := range slices.Sorted(maps.Keys(sources)) {
		if path.Dir(file) != "internal/ledger/lua" {
			continue
		}
		if sources[reader] == "" {
			sources[reader] = read(t, filepath.Join(root, reader))
		}
		swap := fmt.Sprintf("if module == %q { lua = []byte(%q) }", strings.TrimSuffix(path.Base(file), ".lua"), sources[file])
		sources[reader] = (&edit{file: reader, old: []string{line}, new: []string{swap, line}}).apply(t, sources[reader])
		delete(sources, file)
	}
	return sources
}

// sources returns the text of each file that is changed or added.
func (s switched) sources() map[string]string {
	sources := map[string]string{}
	for name, file := range s {
		var text strings.Builder
		line := 1
		for i, f := range file.functions {
			line += strings.Count(file.between[i], "\n")
			fmt.Fprintf(&text, "%s%s/*line %s:%d*/%s", file.between[i], file.preludes[i], path.Base(name), line, f.body)
			line += strings.Count(f.body, "\n")
		}
		sources[name] = text.String() + file.between[len(file.functions)]
		sources[path.Join(path.Dir(name), "runningmutant.go")] = fmt.Sprintf(
			"package %s\nimport \"os\"\nvar runningMutant = os.Getenv(%q)\n", file.pkg, mutantVariable)
	}
	return sources
}
