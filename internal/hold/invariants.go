package hold

import (
	"time"

	"github.com/quorate/quorate/clock"
	"github.com/quorate/quorate/internal/invariant"
)

func (h *Hold) assertGrant(grant Grant) {
	invariant.Assert(grant.TTL <= h.terms.TTL, "a grant has no more than the TTL that was asked for")
	invariant.Assert(!grant.Until.After(h.drift.ValidUntil(grant.Start, grant.TTL)), "validity ends within the TTL of the round's start, less drift")
}

// AssertFollows checks the hold against what it was before the events of one instant.
func (h *Hold) AssertFollows(before *Hold, now time.Time) {
	invariant.Assert(h.state >= before.state, "a hold never returns to an earlier state")
	if !before.stands() || clock.Passed(now, before.valid) {
		invariant.Assert(!h.stands(), "a hold that was lost or has expired stays so")
		invariant.Assert(!h.valid.After(before.promised), "only a valid hold is extended")
	}
}
