package mutants

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// In most cases of the search, a mutant does just what the product does, as its rule never comes
// into play. To play those again for each mutant would take hours. So the search runs once, on a
// product that prints where a mutant would have gone another way. That is when its condition comes
// out differently, or for any other change, when the changed statement is reached.
//
// A mistake here can only lower the score, since each catch is a run of the mutant itself.

// differsLine begins what is printed, before the mutant's name.
const differsLine = "differs "

// watched has the text to put into each file of the product, by its path and then by offset.
type watched map[string]map[int]string

// add reports false if a change cannot be watched, so that the mutant may differ in any case.
func (w watched) add(t *testing.T, m *mutant) bool {
	for _, e := range m.edits {
		source := read(t, filepath.Join(root, e.file))
		marked := (&edit{file: e.file, old: e.old, new: []string{"\x00"}}).apply(t, source)
		c := change{mutant: m.name, before: source, after: e.apply(t, source), at: strings.Index(marked, "\x00")}
		probe := c.probeInGo
		if path.Ext(e.file) == ".lua" {
			probe = c.probeInLua
		}
		offset, text := probe(t)
		if text == "" {
			return false
		}
		if w[e.file] == nil {
			w[e.file] = map[int]string{}
		}
		w[e.file][offset] += text
	}
	return true
}

// change is one edit of a mutant, with the whole file before and after it.
type change struct {
	mutant, before, after string
	at                    int // where the old lines begin
}

// within returns what has become of a part of the file, if nothing around that part has changed.
func (c change) within(from, to int) (changed string, ok bool) {
	changed, sameStart := strings.CutPrefix(c.after, c.before[:from])
	changed, sameEnd := strings.CutSuffix(changed, c.before[to:])
	return strings.TrimSpace(changed), sameStart && sameEnd
}

func (c change) probeInGo(t *testing.T) (offset int, text string) {
	file, err := parser.ParseFile(token.NewFileSet(), "", c.before, parser.SkipObjectResolution)
	require.NoError(t, err)
	span := func(node ast.Node) (from, to int) {
		return int(node.Pos() - file.FileStart), int(node.End() - file.FileStart)
	}
	for node := range ast.Preorder(file) {
		for _, condition := range conditionsIn(node) {
			from, to := span(condition)
			changed, ok := c.within(from, to)
			if !ok {
				continue
			}
			if _, err := parser.ParseExpr(changed); err == nil {
				return from, fmt.Sprintf("mutantDiffers(%q, func() bool { return (%s) != (%s) }) || ", c.mutant, c.before[from:to], changed)
			}
		}
		for _, statement := range statementsIn(node) {
			// An inner statement comes later, and takes the place of the one around it.
			if from, to := span(statement); from <= c.at && c.at < to {
				offset, text = from, fmt.Sprintf("mutantDiffers(%q, func() bool { return true }); ", c.mutant)
			}
		}
	}
	return offset, text
}

func conditionsIn(node ast.Node) (conditions []ast.Expr) {
	switch node := node.(type) {
	case *ast.IfStmt:
		return []ast.Expr{node.Cond}
	case *ast.BinaryExpr:
		if node.Op == token.LAND || node.Op == token.LOR {
			return []ast.Expr{node}
		}
	case *ast.SwitchStmt:
		if node.Tag != nil {
			return nil
		}
		for _, clause := range node.Body.List {
			conditions = append(conditions, clause.(*ast.CaseClause).List...)
		}
	}
	return conditions
}

// statementsIn returns those before which another may stand.
func statementsIn(node ast.Node) []ast.Stmt {
	switch node := node.(type) {
	case *ast.CaseClause:
		return node.Body
	case *ast.BlockStmt:
		return slices.DeleteFunc(slices.Clone(node.List), func(statement ast.Stmt) bool {
			_, isCase := statement.(*ast.CaseClause)
			_, isComm := statement.(*ast.CommClause)
			return isCase || isComm
		})
	}
	return nil
}

var (
	luaCondition = regexp.MustCompile(`^ *(?:if|elseif) (.*?) then\b`)
	luaStatement = regexp.MustCompile(`^ *(if |local |return |call\(|[\w, ]+ = )`)
	luaCall      = regexp.MustCompile(`(\w+)\(`)
)

func (c change) probeInLua(*testing.T) (offset int, text string) {
	line := strings.LastIndex(c.before[:c.at], "\n") + 1
	if found := luaCondition.FindStringSubmatchIndex(c.before[line:]); found != nil {
		from, to := line+found[2], line+found[3]
		changed, ok := c.within(from, to)
		if ok && onlyReads(c.before[from:to]) && onlyReads(changed) {
			return from, fmt.Sprintf("redis.differs(%q, not (%s) ~= not (%s)) or ", c.mutant, c.before[from:to], changed)
		}
	}
	continues := strings.HasSuffix(c.before[:line], ",\n") || strings.HasSuffix(c.before[:line], "{\n")
	if luaStatement.MatchString(c.before[line:]) && !continues {
		return line, fmt.Sprintf("redis.differs(%q, true) ", c.mutant)
	}
	return 0, ""
}

// onlyReads reports whether a condition in Lua is safe to evaluate once more.
func onlyReads(condition string) bool {
	return !slices.ContainsFunc(luaCall.FindAllStringSubmatch(condition, -1), func(call []string) bool {
		return !slices.Contains([]string{"version", "sub", "abs", "tonumber", "batchHas"}, call[1])
	})
}

// differsInGo prints a mutant's name once in a case, and is always false. A condition may panic
// where the mutant would.
const differsInGo = `package %s
import "github.com/quorate/quorate/internal/testbed/sim/exact"
var differedIn = map[string]int64{}
func mutantDiffers(mutant string, test func() bool) bool {
	if differedIn[mutant] == exact.Runs() { return false }
	differed := true
	defer func() {
		recover()
		if differed { differedIn[mutant] = exact.Runs(); exact.Say(%q + mutant) }
	}()
	differed = test()
	return false
}`

// sources returns the text of each file that is changed or added.
func (w watched) sources(t *testing.T) map[string]string {
	const interpreter, entry = "internal/testbed/sim/lua.go", `"acl_check_cmd":`
	const differsInLua = `"differs": func(*lua.LState) int { mutantDiffers(state.ToString(1), func() bool { return state.ToBool(2) }); return 0 },`
	withDiffers := &edit{file: interpreter, old: []string{entry}, new: []string{differsInLua, entry}}
	sources := map[string]string{interpreter: withDiffers.apply(t, read(t, filepath.Join(root, interpreter)))}
	for file, probes := range w {
		text := read(t, filepath.Join(root, file))
		for _, offset := range slices.Backward(slices.Sorted(maps.Keys(probes))) {
			text = text[:offset] + probes[offset] + text[offset:]
		}
		sources[file] = text
	}
	for _, file := range slices.Collect(maps.Keys(sources)) {
		if path.Ext(file) == ".go" {
			parsed, err := parser.ParseFile(token.NewFileSet(), file, sources[file], parser.SkipObjectResolution)
			require.NoError(t, err)
			sources[path.Join(path.Dir(file), "differs.go")] = fmt.Sprintf(differsInGo, parsed.Name.Name, differsLine)
		}
	}
	return sources
}
