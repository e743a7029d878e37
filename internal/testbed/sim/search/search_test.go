package search

import (
	"bufio"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/sim/exact"
)

var (
	searchFor = flag.Duration("search.for", 0, "search for this much processor time")
	firstSeed = flag.Uint64("search.seed", 1, "the seed of the first case")
	worldList = flag.String("search.worlds", "", "search only these worlds, separated by commas")
	keepGoing = flag.Bool("search.all", false, "go on after a violation")
	replayed  = flag.String("search.case", "", "replay the case with this name")
	caseFile  = flag.String("search.cases", "", "with -search.for, play the cases that this file names, one in each line")
	trace     = flag.Bool("search.trace", false, "with -search.case, print every script and every lease")
)

func TestSearch(t *testing.T) {
	switch {
	case *searchFor == 0 && *replayed == "":
		search(t, func(cases int) bool { return cases < defaultCases })
	case !exact.Built():
		runExactly(t)
	case *replayed != "":
		result := replay(t, *replayed, *trace)
		if !report(t, result) {
			t.Logf("no violation among %d leases\n%s", result.Leases, result.Journal)
		}
	case *caseFile != "":
		playListed(t)
	default:
		search(t, func(int) bool { return exact.ProcessorTime() < *searchFor })
	}
}

// runExactly builds the binary in which cases repeat themselves, and has that do what the flags say.
func runExactly(t *testing.T) {
	binary, err := exact.Build(t.Context(), ".", t.TempDir(), nil)
	require.NoError(t, err)
	args := []string{"-test.run=^TestSearch$", "-test.v"}
	flag.Visit(func(f *flag.Flag) {
		if strings.HasPrefix(f.Name, "search.") {
			args = append(args, fmt.Sprintf("-%s=%v", f.Name, f.Value))
		}
	})
	cmd := exec.CommandContext(t.Context(), binary, args...)
	output, err := cmd.StdoutPipe()
	require.NoError(t, err)
	cmd.Stderr = cmd.Stdout
	require.NoError(t, cmd.Start())
	last := *replayed
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if name, isProgress := strings.CutPrefix(lines.Text(), playing); isProgress {
			last = name
		} else {
			fmt.Println(lines.Text())
		}
	}
	require.NoError(t, cmd.Wait(), "the last case was %s", last)
}

// playing begins the lines that name the running case. Package mutants reads them too.
const playing = "playing "

func sayPlaying(name string) { exact.Say(playing + name) }

// playListed is for package mutants, which has the cases from a search of the unchanged product.
func playListed(t *testing.T) {
	names, err := os.ReadFile(*caseFile)
	require.NoError(t, err)
	for _, name := range strings.Fields(string(names)) {
		if t.Failed() || exact.ProcessorTime() > *searchFor {
			return
		}
		var result Result
		exact.Alone(func() { result, err = Adapt(t, name, sayPlaying) })
		require.NoError(t, err)
		report(t, result)
	}
}

// replayEvery is how often a search checks that the name of a case replays it exactly.
const replayEvery = 25

func search(t *testing.T, goesOn func(cases int) bool) {
	s, err := New(*firstSeed, strings.FieldsFunc(*worldList, func(r rune) bool { return r == ',' })...)
	require.NoError(t, err)
	s.Progress = sayPlaying
	var cases, leases int
	for goesOn(cases) && (*keepGoing || !t.Failed()) {
		var result Result
		exact.Alone(func() { result = s.Next(t) })
		cases, leases = cases+1, leases+result.Leases
		report(t, result)
		if exact.Built() && cases%replayEvery == 0 {
			require.Equal(t, result, replay(t, result.Name, false), "the case did not repeat itself")
		}
	}
	t.Logf("%d cases, with %d leases", cases, leases)
	require.Greater(t, leases, cases, "cases with hardly a lease prove nothing")
}

func replay(t *testing.T, name string, trace bool) (result Result) {
	var err error
	exact.Alone(func() { result, err = Replay(t, name, trace) })
	require.NoError(t, err)
	return result
}

// report fails the test if the case has a violation. Package mutants reads its first line.
func report(t *testing.T, result Result) (violated bool) {
	if result.Violation == nil {
		return false
	}
	t.Errorf("violation in %s\n%v\n\n%s\nTo replay it:\n\tgo test ./internal/testbed/sim/search -search.case %[1]s",
		result.Name, result.Violation, result.Journal)
	if !exact.Built() {
		t.Log("This run left the order of goroutines to chance, so a replay has the same faults and may end otherwise.")
	}
	return true
}
