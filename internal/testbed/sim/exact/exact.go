// Package exact builds a test binary in which a simulation repeats itself exactly.
//
// Virtual time leaves three things to chance: the numbers of math/rand, from which the
// client takes its pauses; the order of maps, of select and of timers that are due
// together; and which goroutine runs next. No program can set these. So the binary is
// built with a few lines of the standard library replaced, through go's -overlay flag.
// Nothing is written to the Go installation, and no other build is affected.
//
// The lines are those of Go 1.26. If a later release has changed one, [Build] says which.
// Go refuses to overlay a toolchain that it has downloaded into the module cache.
package exact

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"sync/atomic"
)

// built is set by the linker.
var built string

// Built reports whether this binary was made by [Build].
func Built() bool { return built != "" }

var runs atomic.Int64

// Runs returns how often [Alone] has been called.
func Runs() int64 { return runs.Load() }

// Say prints a line to standard error. Package os would let other goroutines run if the write
// were slow, and so let real time decide their order.
func Say(line string) { println(line) }

// Alone calls run with one processor and no garbage collection, both of which would let
// real time decide the order of goroutines.
// In any other binary it only calls run.
func Alone(run func()) {
	runs.Add(1)
	if !Built() {
		run()
		return
	}
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	run()
	runtime.GC()
}

// patch replaces the one occurrence of old in a file of the standard library.
type patch struct{ file, old, new string }

var patches = []patch{
	// Each bubble of virtual time has a stream of random numbers, which starts from zero.
	{"runtime/synctest.go", "type synctestBubble struct {", `//go:linkname bubbleRand
func bubbleRand() uint64 {
	bubble := getg().bubble
	if bubble == nil {
		return rand()
	}
	bubble.random += 0x9e3779b97f4a7c15
	x := (bubble.random ^ bubble.random>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

type synctestBubble struct {
	timersSet uint32
	random uint64`},
	{"math/rand/rand.go", "runtime_rand runtime.rand", "runtime_rand runtime.bubbleRand"},
	{"math/rand/v2/rand.go", "runtime_rand runtime.rand", "runtime_rand runtime.bubbleRand"},
	{"runtime/select.go", "cheaprandn(uint32(norder + 1))", "uint32(bubbleRand() % uint64(norder+1))"},
	// Timers that are due together fire in the order in which they were set. Without a number, their order
	// would depend on the shape of the heap.
	{"runtime/time.go", "t.rand = cheaprand()", "if b := getg().bubble; b != nil { b.timersSet++; t.rand = b.timersSet }"},

	// Maps do not draw from that stream, since a cache that only a process's first run
	// fills would shift it. They all get one seed, and every process the same hash function.
	{"runtime/rand.go", "func rand() uint64 {", "func rand() uint64 {\nif getg().bubble != nil { return 1 }"},
	{"runtime/rand.go", "globalRand.state.Init(*seed)", "globalRand.state.Init([32]byte{})"},

	// A goroutine runs until it blocks, however long that takes in real time. The runtime's
	// own goroutines, which real time wakes, do not change the order of the others.
	{"runtime/proc.go", "const forcePreemptNS = 10 * 1000 * 1000", "const forcePreemptNS = 1 << 60"},
	{"runtime/proc.go", "if pp.schedtick%61 == 0 &&", "if false &&"},
	{"runtime/proc.go", "if randomizeScheduler && next && randn(2) == 0 {", "if gp.bubble == nil {"},
	{"internal/sync/mutex.go", "starvationThresholdNs = 1e6", "starvationThresholdNs = 1 << 60"},
}

// Build compiles the tests of the package in the folder pkg, and returns the binary, which
// it puts into dir. Each file in changed, by its absolute path, is compiled with that text.
// The first build compiles the standard library anew, and later ones find it in the cache.
func Build(ctx context.Context, pkg, dir string, changed map[string]string) (binary string, err error) {
	sources, err := patchedSources(ctx)
	if err != nil {
		return "", err
	}
	maps.Copy(sources, changed)
	overlay, err := writeOverlay(dir, sources)
	if err != nil {
		return "", err
	}
	binary = filepath.Join(dir, "exact.test")
	const flag = "github.com/quorate/quorate/internal/testbed/sim/exact.built"
	// Without debugging information, a build takes about half as long.
	cmd := exec.CommandContext(ctx, "go", "test", "-c", "-vet=off", "-race=false", "-overlay", overlay,
		"-gcflags=all=-dwarf=false", "-ldflags=-w -X "+flag+"=yes", "-o", binary, ".")
	cmd.Dir = pkg
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building %s: %w\n%s", pkg, err, output)
	}
	return binary, nil
}

func patchedSources(ctx context.Context) (map[string]string, error) {
	root, err := exec.CommandContext(ctx, "go", "env", "GOROOT").Output()
	if err != nil {
		return nil, fmt.Errorf("finding the standard library: %w", err)
	}
	sources := map[string]string{}
	for _, p := range patches {
		path := filepath.Join(strings.TrimSpace(string(root)), "src", p.file)
		if sources[path] == "" {
			text, err := os.ReadFile(path)
			if err != nil {
				return nil, err
			}
			sources[path] = string(text)
		}
		if strings.Count(sources[path], p.old) != 1 {
			return nil, fmt.Errorf("%s no longer has %q once: adapt the patch in internal/testbed/sim/exact to this Go release", path, p.old)
		}
		sources[path] = strings.Replace(sources[path], p.old, p.new, 1)
	}
	return sources, nil
}

func writeOverlay(dir string, sources map[string]string) (path string, err error) {
	replace := map[string]string{}
	for original, text := range sources {
		replace[original] = filepath.Join(dir, fmt.Sprintf("%d-%s", len(replace), filepath.Base(original)))
		if err := os.WriteFile(replace[original], []byte(text), 0o600); err != nil {
			return "", err
		}
	}
	overlay, _ := json.Marshal(struct{ Replace map[string]string }{replace}) // cannot fail
	path = filepath.Join(dir, "overlay.json")
	return path, os.WriteFile(path, overlay, 0o600)
}
