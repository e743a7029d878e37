package redlock

import (
	"time"

	"github.com/quorate/quorate/clock"
	"github.com/quorate/quorate/internal/hold"
	"github.com/quorate/quorate/internal/invariant"
)

// assertStep checks a hold after a step, under mu.
func (h *liveHold) assertStep(before *hold.Hold, now time.Time) {
	h.life.AssertFollows(before, now)
	for _, lease := range h.leases {
		if lease.cause == nil {
			invariant.Assert(!clock.Passed(now, h.life.Until()), "a lease ends with its validity")
			invariant.Assert(lease.token == h.Claim.Vote.Token, "a vote keeps its token while a lease has it")
		}
	}
}
