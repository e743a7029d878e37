package fleet

import (
	"cmp"
	"slices"
	"time"

	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/quorum"
)

// knowledge is what a client brings to a quarantine, besides what the masters say now.
type knowledge struct {
	maxTTL time.Duration   // its own
	guess  time.Duration   // the MaxTTL that it stores where nothing else tells
	seen   []ledger.Limits // what each admitted master last showed it
}

// plan is what one shard's quarantines must be like.
type plan struct {
	// longest is the most that a forgotten lease can still be valid.
	longest time.Duration
	limits  ledger.Limits
	basis   ledger.Basis
	// established says that an admitted majority has this client's list of masters.
	// Without that, it must not prepare a majority of its own beside another list: it is
	// barred by an admitted ledger that has one, and admits nothing while any has.
	established, barred, contested bool
	// informed says that every majority has an admitted master among these, so that
	// their marks cover every token given.
	informed bool
}

// makePlan goes by the trusted ledgers of n masters.
func makePlan(n int, ledgers []ledger.State, own knowledge) plan {
	admitted := slices.DeleteFunc(slices.Clone(ledgers), func(l ledger.State) bool {
		return l.Standing != ledger.Admitted || l.OtherList > 0
	})
	p := plan{informed: len(admitted) > n-quorum.Majority(n)}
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
	p.longest = own.maxTTL
	for _, state := range ledgers {
		p.longest = max(p.longest, state.MaxTTL)
		if state.OtherList > 0 {
			p.contested, p.barred = true, p.barred || state.Standing == ledger.Admitted
		}
	}
	for _, limits := range own.seen {
		p.longest = max(p.longest, limits.MaxTTL)
	}
	return p
}

func byMaxTTL(a, b ledger.State) int { return cmp.Compare(a.MaxTTL, b.MaxTTL) }

// bestLimits picks the limits of a deployment that has no admitted master.
func bestLimits(ledgers []ledger.State, own knowledge) (ledger.Limits, ledger.Basis) {
	best := ledger.QuarantineTerms{Limits: ledger.Limits{MaxTTL: own.guess, TTLCap: own.guess}, Basis: ledger.Guessed}
	offer := func(limits ledger.Limits, basis ledger.Basis) {
		if limits.MaxTTL > 0 && beats(limits, basis, best) {
			best.Limits, best.Basis = limits, basis
		}
	}
	for _, limits := range own.seen {
		if limits.MaxTTL <= own.maxTTL {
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

// terms returns what to stamp on a ledger that is not admitted, given the wait that
// its server needs; and whether that differs from what it has.
func (p plan) terms(state ledger.State, wait ledger.QuarantineTerms) (terms ledger.QuarantineTerms, differs bool) {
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
