package search

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/quorate/quorate/internal/testbed/sim"
)

// lengthShares has the part of a world's effort that goes to the cases of each number of faults.
var lengthShares = []int{1: 2, 2: 4, 3: 4, 4: 3, 5: 2}

// Result is what one case has shown.
type Result struct {
	// Name is the world and the seed, and then the moment, the kind and the target of each fault:
	// pair:7/after-grant:take-over:s1/2s:flush:s1.
	Name string
	// Violation is nil if exclusion held, and tokens rose.
	Violation error
	// Journal has the faults, and what the clients logged.
	Journal string
	Leases  int
	Scripts int
}

// Search runs one new case after another.
type Search struct {
	levels []*level
	seed   uint64
	ties   *rand.Rand
	// Progress is told the name of the running case whenever that grows. A broken invariant of the
	// client ends the process, and then the last name is the one to replay.
	Progress func(name string)
}

// level is the cases of one world with one number of faults.
type level struct {
	world  *world
	length int
	tree   tree
	effort float64 // the scripts that it has cost, over its share
}

// usualScripts is about what a case costs.
const usualScripts = 400

func (l *level) spend(scripts int) {
	l.effort += float64(scripts) / float64(l.world.share*lengthShares[l.length])
}

// New returns a search of the named worlds, or else of all. Its cases have the seeds from this one on.
func New(seed uint64, names ...string) (*Search, error) {
	s := &Search{seed: seed, ties: rand.New(rand.NewPCG(seed, 0)), Progress: func(string) {}}
	chosen := worlds
	if len(names) > 0 {
		chosen = nil
	}
	for _, name := range names {
		w, err := worldNamed(name)
		if err != nil {
			return nil, err
		}
		chosen = append(chosen, w)
	}
	for length := 1; length < len(lengthShares); length++ {
		for _, w := range chosen {
			l := &level{world: w, length: length}
			l.spend(usualScripts) // so that those with the largest share go first
			s.levels = append(s.levels, l)
		}
	}
	return s, nil
}

func worldNamed(name string) (*world, error) {
	index := slices.IndexFunc(worlds, func(w *world) bool { return w.name == name })
	if index < 0 {
		return nil, fmt.Errorf("there is no world %q", name)
	}
	return worlds[index], nil
}

// Next runs a case of the level that has had the least of its share. Effort is counted in
// scripts and not in time, so that the order of the cases is the same on every machine.
func (s *Search) Next(t *testing.T) Result {
	l := slices.MinFunc(s.levels, func(a, b *level) int { return cmp.Compare(a.effort, b.effort) })
	result := play(t, plan{world: l.world, seed: s.seed, length: l.length, choose: l.tree.leastVisited(s.ties), progress: s.Progress})
	l.spend(result.Scripts)
	s.seed++
	return result
}

// Replay runs the case with this name. With trace, its journal also has every script and every lease.
func Replay(t *testing.T, name string, trace bool) (Result, error) {
	p, err := planOf(name, following)
	if err != nil {
		return Result{}, err
	}
	p.trace = trace
	return play(t, p), nil
}

// Adapt is Replay for a product that has changed, so that a step of the case may no longer be
// possible. Another is then taken, and the result has the name of what was played.
func Adapt(t *testing.T, name string, progress func(name string)) (Result, error) {
	p, err := planOf(name, followingLoosely)
	if err != nil {
		return Result{}, err
	}
	p.progress = progress
	return play(t, p), nil
}

func planOf(name string, follow func(names []string) chooser) (plan, error) {
	const headWords, stepWords = 2, 3
	words := strings.FieldsFunc(name, func(r rune) bool { return r == '/' || r == ':' })
	if len(words)%stepWords != headWords {
		return plan{}, fmt.Errorf("%q is not WORLD:SEED, and then /MOMENT:FAULT:TARGET for each fault", name)
	}
	w, err := worldNamed(words[0])
	if err != nil {
		return plan{}, err
	}
	seed, err := strconv.ParseUint(words[1], 10, 64)
	if err != nil {
		return plan{}, fmt.Errorf("the seed: %w", err)
	}
	steps := words[headWords:]
	return plan{world: w, seed: seed, length: len(steps) / stepWords, choose: follow(steps), progress: func(string) {}}, nil
}

// plan is all that decides what happens in a case.
type plan struct {
	world    *world
	seed     uint64
	length   int
	choose   chooser
	trace    bool
	progress func(name string)
}

func play(t *testing.T, p plan) (result Result) {
	config := p.world.config(p.seed)
	sim.Run(t, config, func(t *testing.T, w *sim.World) {
		r := newRun(t, p, w, config.MaxTTL)
		defer r.load.end() // also if the test is failed midway
		r.begin()
		for range p.length {
			r.step()
		}
		r.awaitConsequences()
		result = r.end()
	})
	return result
}
