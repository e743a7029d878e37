package mutants

import (
	"bytes"
	"cmp"
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/invariant"
	"github.com/quorate/quorate/internal/testbed/sim/exact"
)

var (
	searchFor  = flag.Duration("search", 0, "give the simulator's search this much processor time")
	searchEach = flag.Duration("search.each", 0, "spend at most this much on playing its cases against one mutant; by default as much")
	searchSeed = flag.Uint64("search.seed", 1, "the seed of the search's first case")
)

// class says whether the search is measured against a mutant; see classes.txt.
type class string

const (
	counts  class = ""
	other   class = "other"
	outside class = "outside"
)

// classes has the exceptions, by the name of a mutant or of its file.
type classes map[string]class

func readClasses(t *testing.T) classes {
	found := classes{}
	for line := range strings.Lines(read(t, "classes.txt")) {
		words := strings.Fields(line)
		if len(words) == 0 || words[0] == "#" {
			continue
		}
		require.Greater(t, len(words), 2, "a line needs a class, a name and a reason: %s", line)
		require.Contains(t, []class{other, outside}, class(words[0]))
		found[words[1]] = class(words[0])
	}
	return found
}

func (c classes) of(m *mutant) class {
	if own, found := c[m.name]; found {
		return own
	}
	return c[m.topic]
}

func TestSearchFindsMutants(t *testing.T) {
	mutants, classes := readMutants(t), readClasses(t)
	for name := range classes {
		if !exists(mutants, name) {
			t.Errorf("classes.txt has %s, and rules/ has not", name)
		}
	}
	likely := readLikelyWorlds(t, mutants)
	if *searchFor == 0 {
		t.Skip("it takes long, and needs -search")
	}
	score := score{mutants: len(mutants)}
	var searched []*mutant
	for _, m := range mutants {
		switch classes.of(m) {
		case counts:
			searched = append(searched, m)
		case outside:
			score.outside = append(score.outside, m.name)
		}
	}
	all, apart := switched{}, map[*mutant]bool{}
	for _, m := range searched {
		apart[m] = !all.add(t, m)
	}
	shared := buildSearch(t, all.sources())
	cases, played := searchProduct(t, searched)
	score.cases = played

	t.Cleanup(func() { fmt.Print(score.summary()) }) // after the parallel subtests
	for _, m := range searched {
		t.Run(m.name, func(t *testing.T) {
			t.Parallel()
			binary := shared
			if apart[m] {
				binary = buildSearch(t, m.sources(t))
			}
			likely.sort(m, cases[m.name])
			score.add(m, m.play(t, cases[m.name], binary, shared))
		})
	}
}

func buildSearch(t *testing.T, sources map[string]string) (binary string) {
	changed := map[string]string{}
	for file, text := range sources {
		path, err := filepath.Abs(filepath.Join(root, file))
		require.NoError(t, err)
		changed[path] = text
	}
	binary, err := exact.Build(t.Context(), filepath.Join(root, "internal/testbed/sim/search"), t.TempDir(), changed)
	require.NoError(t, err)
	return binary
}

// searchProduct runs the search on the unchanged product. It returns the cases in which each
// mutant would have gone another way, and how many there were in all.
func searchProduct(t *testing.T, mutants []*mutant) (cases map[string][]string, played int) {
	probes := watched{}
	var unwatched []string
	for _, m := range mutants {
		if !probes.add(t, m) {
			unwatched = append(unwatched, m.name)
		}
	}
	binary := buildSearch(t, probes.sources(t))
	result := runSearch(t, binary, "", *searchFor, "-search.all", fmt.Sprint("-search.seed=", *searchSeed))
	if result.failed { // the measurement can go on, as no mutant is credited with such a case
		t.Errorf("the search fails on the product itself, first in %s", result.violation)
	}

	cases = map[string][]string{}
	for _, c := range result.cases {
		for _, name := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(c.differing, unwatched)))) {
			cases[name] = append(cases[name], c.name)
		}
	}
	return cases, len(result.cases)
}

// outcome is how a search has ended.
type outcome struct {
	violation string // the name of the case that has one, if any
	asserted  bool   // it is an invariant of the client that broke, before any lease could show it
	failed    bool   // for that or any other reason, such as a panic
	took      time.Duration
	cases     []playedCase
	offered   int // how many cases it was given
}

type playedCase struct {
	name      string
	differing []string // mutants
}

var (
	violationLine = regexp.MustCompile(`violation in (\S+)`)
	progressLine  = regexp.MustCompile(`(?m)^(playing |` + differsLine + `)(\S+)\n`)
)

// playedCases reads a search's output, which names the running case anew at each fault.
func playedCases(output []byte) (cases []playedCase) {
	for _, line := range progressLine.FindAllSubmatch(output, -1) {
		name, last := string(line[2]), len(cases)-1
		switch {
		case string(line[1]) == differsLine:
			cases[last].differing = append(cases[last].differing, name)
		case strings.Contains(name, "/"):
			cases[last].name = name
		default:
			cases = append(cases, playedCase{name: name})
		}
	}
	return cases
}

// runSearch tells the binary which mutant to be. The search itself never learns that.
func runSearch(t *testing.T, binary, mutant string, budget time.Duration, args ...string) outcome {
	// A mutant may keep one case from ever ending, and the search looks at its time only between cases.
	ctx, cancel := context.WithTimeout(t.Context(), 4*budget+10*time.Second)
	defer cancel()
	cmd := exec.CommandContext(ctx, binary, append(args, fmt.Sprint("-search.for=", budget), "-test.run=^TestSearch$")...)
	cmd.Env = append(os.Environ(), mutantVariable+"="+mutant)
	output, err := cmd.CombinedOutput()
	require.NotNil(t, cmd.ProcessState, "%v", err)
	result := outcome{failed: err != nil, took: cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime(), cases: playedCases(output)}
	violation := violationLine.FindSubmatch(output)
	switch {
	case violation != nil:
		result.violation = string(violation[1])
	case result.cases != nil && bytes.Contains(output, []byte(invariant.Broken)):
		result.violation, result.asserted = result.cases[len(result.cases)-1].name, true
	case result.failed:
		fmt.Printf("%s: %v\n%.2000s\n", mutant, err, progressLine.ReplaceAll(output, nil))
	}
	return result
}

// play counts a violation only if the same case has none without the mutant.
func (m *mutant) play(t *testing.T, cases []string, binary, unchanged string) outcome {
	playAs := func(binary, mutant string, cases ...string) outcome {
		file := filepath.Join(t.TempDir(), "cases")
		require.NoError(t, os.WriteFile(file, []byte(strings.Join(cases, "\n")), 0o600))
		return runSearch(t, binary, mutant, cmp.Or(*searchEach, *searchFor), "-search.cases="+file)
	}
	result := playAs(binary, m.name, cases...)
	result.offered = len(cases)
	if result.violation != "" && playAs(unchanged, "", result.violation).failed {
		fmt.Println("the product itself has a violation in", result.violation)
		t.Fail()
		result.violation = ""
	}
	return result
}
