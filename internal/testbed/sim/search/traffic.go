package search

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/quorate/quorate/internal/testbed/sim"
)

// request is one step of the protocol, with the verbs that internal/ledger has for it.
type request struct{ name, verbs string }

var (
	grant        = request{"grant", "Aag"}
	renewal      = request{"renewal", "Nn"}
	release      = request{"release", "Rrd"}
	confirmation = request{"confirmation", "T"}
	rollCall     = request{"roll", "G"}
	stamp        = request{"stamp", "Q"}
	admission    = request{"admission", "E"}
	noting       = request{"noting", "X"}
	retirement   = request{"retirement", "Y"}
	reading      = request{"reading", "LI"}
	inheritance  = request{"inheritance", "C"}
)

func (q request) isIn(script sim.Script) bool { return strings.ContainsAny(script.Verbs, q.verbs) }

// traffic sees every script that a client sends. It is safe for concurrent use.
type traffic struct {
	sim   *sim.World
	trace bool

	mu      sync.Mutex
	scripts int
	traps   []*trap
	// forbidden, if any, says which scripts are lost whatever the traps say.
	forbidden func(sim.Script) bool
}

// trap decides the fate of the scripts that it fits. Its functions are called one at a time.
type trap struct {
	fits    func(sim.Script) bool
	fate    func(sim.Script) sim.Fate
	lasting bool // otherwise it takes only the first
}

func newTraffic(w *sim.World, trace bool) *traffic {
	t := &traffic{sim: w, trace: trace}
	w.Intercept(t.decide)
	return t
}

func (t *traffic) decide(script sim.Script) sim.Fate {
	if t.trace {
		t.sim.Logf("%v sends %s to %v", script.Client, script.Verbs, script.Server)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.scripts++
	if t.forbidden != nil && t.forbidden(script) {
		return sim.Fate{Lost: true}
	}
	index := slices.IndexFunc(t.traps, func(p *trap) bool { return p.fits(script) })
	if index < 0 {
		return sim.Fate{}
	}
	sprung := t.traps[index]
	if !sprung.lasting {
		t.traps = slices.Delete(t.traps, index, index+1)
	}
	return sprung.fate(script)
}

func (t *traffic) set(p *trap) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.traps = slices.Insert(t.traps, 0, p) // the latest goes first
}

func (t *traffic) forbid(fits func(sim.Script) bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.forbidden = fits
}

func (t *traffic) count() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.scripts
}

// befall gives the next script with such a request this fate.
func (t *traffic) befall(q request, fate sim.Fate) {
	t.set(&trap{fits: q.isIn, fate: func(script sim.Script) sim.Fate {
		t.log(script, fate)
		return fate
	}})
}

func (t *traffic) log(script sim.Script, fate sim.Fate) {
	t.sim.Logf("the script %s from %v to %v: %v", script.Verbs, script.Client, script.Server, fate)
}

// phase is a part of a script's round trip.
type phase int

const (
	beforeItRuns phase = iota
	afterItRuns
)

// await returns in that phase of the next script with such a request, or when patience ends.
func (t *traffic) await(q request, in phase, patience time.Duration) {
	reached := make(chan struct{})
	t.set(&trap{fits: q.isIn, fate: func(sim.Script) sim.Fate {
		if in == afterItRuns {
			return sim.Fate{AfterRun: func() { close(reached) }}
		}
		close(reached)
		return sim.Fate{}
	}})
	select {
	case <-reached:
	case <-time.After(patience):
	}
}
