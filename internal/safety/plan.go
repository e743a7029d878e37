package safety

import (
	"cmp"
	"slices"
	"time"

	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/quorum"
)

// Knowledge is what a client brings to a quarantine, besides what the masters say now.
type Knowledge struct {
	MaxTTL time.Duration   // its own
	Guess  time.Duration   // the MaxTTL that it stores where nothing else tells
	Seen   []ledger.Limits // what each admitted master last showed it
}

// Plan is what one shard's quarantines must be like.
type Plan struct {
	// longest is the most that a forgotten lease can still be valid.
	longest time.Duration
	limits  ledger.Limits
	basis   ledger.Basis
	// established says that an admitted majority has this client's list of masters.
	// Without that, it must not prepare a majority of its own beside another list: it is
	// barred by an admitted ledger that has one, and admits nothing while any has.
	established, barred, contested bool
}

// MakePlan goes by the trusted ledgers of n masters.
func MakePlan(n int, ledgers []ledger.State, own Knowledge) Plan {
	admitted := slices.DeleteFunc(slices.Clone(ledgers), func(l ledger.State) bool {
		return l.Standing != ledger.Admitted || l.OtherList > 0
	})
	var p Plan
	if len(admitted) > 0 {
		p.limits, p.basis = slices.MaxFunc(admitted, byMaxTTL).Limits, ledger.Set
	} else {
		p.limits, p.basis = bestLimits(ledgers, own)
	}
	// Any lease that is still valid rests on one of an admitted majority, and is within
	// that master's limits. Fewer prove nothing, and neither does a stale ledger.
	if len(admitted) >= quorum.Majority(n) {
		p.longest, p.established = p.limits.MaxTTL, true
		return p
	}
	p.longest = own.MaxTTL
	for _, state := range ledgers {
		p.longest = max(p.longest, state.MaxTTL)
		if state.OtherList > 0 {
			p.contested, p.barred = true, p.barred || state.Standing == ledger.Admitted
		}
	}
	for _, limits := range own.Seen {
		p.longest = max(p.longest, limits.MaxTTL)
	}
	return p
}

func byMaxTTL(a, b ledger.State) int { return cmp.Compare(a.MaxTTL, b.MaxTTL) }

// bestLimits picks the limits of a deployment that has no admitted master.
func bestLimits(ledgers []ledger.State, own Knowledge) (ledger.Limits, ledger.Basis) {
	best := ledger.QuarantineTerms{Limits: ledger.Limits{MaxTTL: own.Guess, TTLCap: own.Guess}, Basis: ledger.Guessed}
	offer := func(limits ledger.Limits, basis ledger.Basis) {
		if limits.MaxTTL > 0 && beats(limits, basis, best) {
			best.Limits, best.Basis = limits, basis
		}
	}
	for _, limits := range own.Seen {
		if limits.MaxTTL <= own.MaxTTL {
			offer(limits, ledger.Remembered)
		}
	}
	for _, state := range ledgers {
		if state.Standing == ledger.Unstamped {
			offer(state.Limits, ledger.Guessed)
		} else {
			offer(state.Limits, state.Basis)
		}
	}
	return best.Limits, best.Basis
}

var strength = map[ledger.Basis]int{ledger.Guessed: 1, ledger.Remembered: 2, ledger.Set: 3}

// beats reports whether limits should replace the stored ones: those with the stronger
// basis, and else the lower. Limits that are too low make leases renew more often, while
// those that are too high refuse clients.
func beats(limits ledger.Limits, basis ledger.Basis, stored ledger.QuarantineTerms) bool {
	if basis != stored.Basis {
		return strength[basis] > strength[stored.Basis]
	}
	return basis != ledger.Set && limits.MaxTTL < stored.MaxTTL
}

// Step is what a client does about one master's quarantine.
type Step uint8

// The steps.
const (
	Leave Step = iota
	Stamp      // start it, or amend it
	Admit
)

// NextStep says what to do about a ledger that a probe has shown in this state, under this view.
func (p Plan) NextStep(cfg *Settings, state ledger.State, view *View) (Step, ledger.QuarantineTerms) {
	if state.Standing == ledger.Admitted || !view.Trusted() || p.barred {
		return Leave, ledger.QuarantineTerms{}
	}
	terms, differs := p.terms(state, view.QuarantineFor(cfg, p.longest))
	switch {
	case differs:
		return Stamp, terms
	case state.Left == 0 && p.MayAdmit():
		return Admit, terms
	}
	return Leave, terms
}

// MayAdmit reports whether the client may end any quarantine, by time or by a proof.
func (p Plan) MayAdmit() bool { return !p.contested }

// terms returns what to stamp on a ledger that is not admitted, given the wait that
// its server needs; and whether that differs from what it has.
func (p Plan) terms(state ledger.State, wait ledger.QuarantineTerms) (terms ledger.QuarantineTerms, differs bool) {
	wait.Limits, wait.Basis = p.limits, p.basis
	switch {
	case state.Standing == ledger.Unstamped:
		return wait, true
	case state.Standing == ledger.Retired:
		return wait, state.Left == 0
	case state.OtherList > 0:
		// A stray client started it, if that had no admitted master and has not ended it.
		return wait, p.established || state.Basis != ledger.Set && state.Left == 0
	case beats(p.limits, p.basis, state.QuarantineTerms):
		return wait, true
	}
	wait.Limits, wait.Basis = state.Limits, state.Basis
	return wait, wait.Length > state.Length
}
