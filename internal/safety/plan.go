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

// Plan is what one shard's quarantines must be like, going by all the masters that have answered.
type Plan struct {
	// longest is the most that a forgotten lease can still be valid.
	longest time.Duration
	// limits are those to store in a stamp, and basis says how well they are known.
	limits ledger.Limits
	basis  ledger.Basis
	// established says that a majority of the masters is admitted, and accepts this client's list.
	//
	// Without that, the client must not prepare a majority of its own beside another list, as Bob would by
	// admitting B and C while Alice lists only A. So contested says that some ledger rules its list out, and
	// then it admits nothing. And barred says that an admitted ledger does, and then it does not even stamp.
	established, barred, contested bool
}

// MakePlan makes the plan for a client with n masters, from those of their ledgers that it trusts.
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
	// Any lease that is still valid rests on at least one master of an admitted majority, and so is within that
	// master's limits.
	if len(admitted) >= quorum.Majority(n) {
		p.longest, p.established = p.limits.MaxTTL, true
		return p
	}
	// Fewer prove nothing. MaxTTL may have been raised, and the masters restarted from an older snapshot. They
	// would then wait for the old MaxTTL, beside a longer lease. So the highest value that anyone knows counts.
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

// bestLimits picks the limits of a deployment that has no admitted master. It starts from the client's guess,
// and takes any that beat it, from the client's memory or from the ledgers. Those of an unstamped ledger may be
// from an old snapshot, and so are only another guess.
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

// beats reports whether limits should replace the stored ones. Those with the stronger basis win, so what a
// client remembers replaces a guess. Of two guesses, or two memories, the lower wins: limits that are too low
// only make leases renew more often, while those that are too high refuse clients.
func beats(limits ledger.Limits, basis ledger.Basis, stored ledger.QuarantineTerms) bool {
	if basis != stored.Basis {
		return strength[basis] > strength[stored.Basis]
	}
	return basis != ledger.Set && limits.MaxTTL < stored.MaxTTL
}

// Step is what a client does next about one master's quarantine. It has nothing to do with a clock.Step.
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
		// It is being named as the primary again. Once every client would know of its heir, it may start over,
		// but with a whole quarantine, since it lacks the heir's votes.
		return wait, state.Left == 0
	case state.OtherList > 0:
		// A client with another list began this quarantine. It is taken over if this client's list is the
		// established one, or if that client knew of no admitted master and has not come back to end it.
		return wait, p.established || state.Basis != ledger.Set && state.Left == 0
	case beats(p.limits, p.basis, state.QuarantineTerms):
		return wait, true
	}
	// The stored limits stand. But a client with too low a MaxTTL may have come first, so the wait may still
	// grow.
	wait.Limits, wait.Basis = state.Limits, state.Basis
	return wait, wait.Length > state.Length
}
