package redlock

import (
	"time"

	"github.com/quorate/quorate/clock"
	"github.com/quorate/quorate/internal/hold"
	"github.com/quorate/quorate/internal/invariant"
)

// assertWon checks a bid that is about to give a lease.
func (b *bid) assertWon() {
	token := b.claim.Vote.Token
	invariant.Assert(token > b.round.HighestMark(), "a token is above the marks of the masters that voted for it")
	invariant.Assert(token > b.above, "a token is above all that the client had before")
}

// assertStep checks a hold after a step, under mu.
func (h *liveHold) assertStep(before *hold.Hold, now time.Time) {
	h.life.AssertFollows(before, now)
	for _, lease := range h.leases {
		if lease.cause == nil {
			invariant.Assert(!clock.Passed(now, h.life.Until()), "a lease ends with its validity")
			invariant.Assert(lease.token == h.claim.Vote.Token, "a vote keeps its token while a lease has it")
		}
	}
}
