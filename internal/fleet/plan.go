package fleet

import (
	"cmp"
	"slices"
	"time"

	"github.com/quorate/quorate/internal/master"
	"github.com/quorate/quorate/quorum"
)

// knowledge is what a client brings to a quarantine, besides what the masters say now.
type knowledge struct {
	maxTTL time.Duration   // its own
	guess  time.Duration   // the MaxTTL that it stores where nothing else tells
	seen   []master.Limits // what each admitted master last showed it
}

// plan is what one shard's quarantines must be like.
type plan struct {
	// longest is the most that a forgotten lease can still be valid.
	longest time.Duration
	limits  master.Limits
	basis   master.Basis
	// established says that an admitted majority has this client's list of masters.
	// Without that, it must not prepare a majority of its own beside another list: it is
	// barred by an admitted ledger that has one, and admits nothing while any has.
	established, barred, contested bool
	// informed says that every majority has an admitted master among these, so that
	// their marks cover every token given.
	informed bool
}

// makePlan goes by the trusted ledgers of n masters.
func makePlan(n int, ledgers []master.Ledger, own knowledge) plan {
	admitted := slices.DeleteFunc(slices.Clone(ledgers), func(l master.Ledger) bool {
		return l.Standing != master.Admitted || l.OtherList > 0
	})
	p := plan{informed: len(admitted) > n-quorum.Majority(n)}
	if len(admitted) > 0 {
		p.limits, p.basis = slices.MaxFunc(admitted, byMaxTTL).Limits, master.Set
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
	for _, ledger := range ledgers {
		p.longest = max(p.longest, ledger.MaxTTL)
		if ledger.OtherList > 0 {
			p.contested, p.barred = true, p.barred || ledger.Standing == master.Admitted
		}
	}
	for _, limits := range own.seen {
		p.longest = max(p.longest, limits.MaxTTL)
	}
	return p
}

func byMaxTTL(a, b master.Ledger) int { return cmp.Compare(a.MaxTTL, b.MaxTTL) }

// bestLimits picks the limits of a deployment that has no admitted master.
func bestLimits(ledgers []master.Ledger, own knowledge) (master.Limits, master.Basis) {
	best := master.QuarantineTerms{Limits: master.Limits{MaxTTL: own.guess, TTLCap: own.guess}, Basis: master.Guessed}
	offer := func(limits master.Limits, basis master.Basis) {
		if limits.MaxTTL > 0 && beats(limits, basis, best) {
			best.Limits, best.Basis = limits, basis
		}
	}
	for _, limits := range own.seen {
		if limits.MaxTTL <= own.maxTTL {
			offer(limits, master.Remembered)
		}
	}
	for _, ledger := range ledgers {
		if ledger.Standing == master.Unmarked {
			offer(ledger.Limits, master.Guessed)
		} else {
			offer(ledger.Limits, ledger.Basis)
		}
	}
	return best.Limits, best.Basis
}

var strength = map[master.Basis]int{master.Guessed: 1, master.Remembered: 2, master.Set: 3}

// beats reports whether limits should replace the stored ones: those with the stronger
// basis, and else the lower. Limits that are too low make leases renew more often, while
// those that are too high refuse clients.
func beats(limits master.Limits, basis master.Basis, stored master.QuarantineTerms) bool {
	if basis != stored.Basis {
		return strength[basis] > strength[stored.Basis]
	}
	return basis != master.Set && limits.MaxTTL < stored.MaxTTL
}

// terms returns what to stamp on a ledger that is not admitted, given the wait that
// its server needs; and whether that differs from what it has.
func (p plan) terms(ledger master.Ledger, wait master.QuarantineTerms) (terms master.QuarantineTerms, differs bool) {
	wait.Limits, wait.Basis = p.limits, p.basis
	switch {
	case ledger.Standing == master.Unmarked:
		return wait, true
	case ledger.OtherList > 0:
		// A stray client started it, if that had no admitted master and has not ended it.
		return wait, p.established || ledger.Basis != master.Set && ledger.Left == 0
	case beats(p.limits, p.basis, ledger.QuarantineTerms):
		return wait, true
	}
	wait.Limits, wait.Basis = ledger.Limits, ledger.Basis
	return wait, wait.Length > ledger.Length
}
