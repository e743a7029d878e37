package mutants

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"hash/crc32"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/invariant"
	"github.com/quorate/quorate/internal/sim/exact"
)

var (
	searchFor  = flag.Duration("search", 0, "give the simulator's search this much processor time for each mutant")
	searchSeed = flag.Uint64("search.seed", 0, "added to the seed of each search, for other cases")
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
	if *searchFor == 0 {
		t.Skip("it takes long, and needs -search")
	}
	var score score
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
	for name := range classes {
		if !slices.ContainsFunc(mutants, func(m *mutant) bool { return name == m.name || name == m.topic }) {
			t.Errorf("classes.txt has %s, and rules/ has not", name)
		}
	}

	shared := buildSearch(t, all.sources())
	t.Cleanup(func() { fmt.Print(score.summary(len(mutants))) }) // after the parallel subtests
	for _, m := range searched {
		t.Run(m.name, func(t *testing.T) {
			t.Parallel()
			binary := shared
			if apart[m] {
				binary = buildSearch(t, m.sources(t))
			}
			score.add(m, m.search(t, binary, shared))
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
	binary, err := exact.Build(t.Context(), filepath.Join(root, "internal/sim/search"), t.TempDir(), changed)
	require.NoError(t, err)
	return binary
}

// outcome is how a search has ended.
type outcome struct {
	violation string // the name of the case that has one, if any
	asserted  bool   // it is an invariant of the client that broke, before any lease could show it
	failed    bool   // for that or any other reason, such as a panic
	took      time.Duration
}

var (
	violationLine = regexp.MustCompile(`violation in (\S+)`)
	progressLine  = regexp.MustCompile(`(?m)^playing (\S+)\n`)
)

// runSearch tells the binary which mutant to be. The search itself never learns that.
func runSearch(t *testing.T, binary, mutant string, args ...string) outcome {
	// A mutant may hang the search, which then uses no processor time.
	ctx, cancel := context.WithTimeout(t.Context(), 10**searchFor+time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, binary, append(args, "-test.run=^TestSearch$")...)
	cmd.Env = append(os.Environ(), mutantVariable+"="+mutant)
	output, err := cmd.CombinedOutput()
	require.NotNil(t, cmd.ProcessState, "%v", err)
	result := outcome{failed: err != nil, took: cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()}
	violation, played := violationLine.FindSubmatch(output), progressLine.FindAllSubmatch(output, -1)
	switch {
	case violation != nil:
		result.violation = string(violation[1])
	case played != nil && bytes.Contains(output, []byte(invariant.Broken)):
		result.violation, result.asserted = string(played[len(played)-1][1]), true
	case result.failed:
		fmt.Printf("%s: %v\n%.2000s\n", mutant, err, progressLine.ReplaceAll(output, nil))
	}
	return result
}

// search counts a violation only if the same case has none without the mutant.
func (m *mutant) search(t *testing.T, binary, unchanged string) outcome {
	// With the same cases for all, one lucky or unlucky case would decide the whole score.
	seed := *searchSeed + uint64(crc32.ChecksumIEEE([]byte(m.name)))
	result := runSearch(t, binary, m.name, fmt.Sprint("-search.for=", *searchFor), fmt.Sprint("-search.seed=", seed))
	if result.violation != "" && runSearch(t, unchanged, "", "-search.case="+result.violation).failed {
		fmt.Println("the product itself has a violation in", result.violation)
		t.Fail()
		result.violation = ""
	}
	return result
}

// score is safe for concurrent use.
type score struct {
	mu                                 sync.Mutex
	caught                             []time.Duration
	asserted, missed, stopped, outside []string
}

func (s *score) add(m *mutant, result outcome) {
	s.mu.Lock()
	defer s.mu.Unlock()
	verdict := "missed"
	switch {
	case result.violation != "" && result.asserted:
		verdict, s.caught, s.asserted = "broke", append(s.caught, result.took), append(s.asserted, m.name)
	case result.violation != "":
		verdict, s.caught = "caught", append(s.caught, result.took)
	case result.failed:
		verdict, s.stopped = "stopped", append(s.stopped, m.name)
	default:
		s.missed = append(s.missed, m.name)
	}
	fmt.Printf("%-7s %5.1fs %s %s\n", verdict, result.took.Seconds(), m.name, result.violation)
}

func (s *score) summary(all int) string {
	searched := len(s.caught) + len(s.missed) + len(s.stopped)
	counted := searched + len(s.outside)
	var text strings.Builder
	fmt.Fprintf(&text, "\nOf %d mutants, %d break exclusion or tokens. With %v of processor time for each, the search caught %d: %d%%.\n",
		all, counted, *searchFor, len(s.caught), 100*len(s.caught)/max(counted, 1))
	fmt.Fprintf(&text, "That is %d%% of the %d that the simulator can run.\n", 100*len(s.caught)/max(searched, 1), searched)
	if slices.Sort(s.caught); len(s.caught) > 0 {
		fmt.Fprintf(&text, "Half of those caught took %.1f s or less.\n", s.caught[len(s.caught)/2].Seconds())
	}
	list := func(title string, names []string) {
		fmt.Fprintf(&text, "\n%s (%d): %s\n", title, len(names), strings.Join(slices.Sorted(slices.Values(names)), " "))
	}
	list("Caught by an invariant that the client asserts", s.asserted)
	list("Missed", s.missed)
	list("Missed, as the search failed for another reason than a violation of theirs", s.stopped)
	list("Missed, as the simulator cannot run them", s.outside)
	return text.String()
}
