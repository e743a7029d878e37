package fleet

import (
	"time"

	"github.com/quorate/quorate/clock"
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/safety"
	"github.com/quorate/quorate/internal/server"
	"github.com/quorate/quorate/quorum"
)

// noteStep tells the client what a step of a master's clock means for its leases. A small step ahead shortens
// them; see safety.SmallSteps. After a large one that master is distrusted, and the others carry on.
//
// But suppose that Alice's machine is suspended until her votes have expired. Her timers know nothing of that,
// and to her it looks as if the masters' clocks had jumped ahead. So her leases end if a majority of them takes
// a large step ahead, or if her own wall clock has stepped together with one.
func (f *Fleet) noteStep(index int, step clock.Step, small bool) {
	f.troubled[index].Store(true) // a beat records the new offset
	if small {
		if step.Size > 0 {
			f.skipped.Add(int64(step.AtMost))
			f.cfg.OnSkip(step.AtMost)
		}
		return
	}
	ahead := 0
	if now := server.Monotonic(time.Now()); step.Size > 0 {
		f.steppedAt[index].Store(int64(now))
		for i := range f.masters {
			if at := f.steppedAt[i].Load(); at != 0 && now-time.Duration(at) < f.cfg.MaxTTL {
				ahead++
			}
		}
	}
	if step.Shared || ahead >= f.Majority() {
		f.skipped.Add(int64(f.cfg.MaxTTL)) // which leaves no validity to the rounds that are under way
		f.cfg.OnTimeLost()
	}
}

// Skipped returns the sum of the steps ahead that the client has seen since the round began.
// That much more time may have passed for the round's votes than the client's own clock shows.
func (r *Round) Skipped() time.Duration {
	return time.Duration(r.fleet.skipped.Load() - r.skippedBefore)
}

// dropReclaims is called under mu, for a renewal during which a clock has stepped ahead. Its reclaims were
// judged by the lease's validity from before the step, which may have been too long.
func (r *Round) dropReclaims() {
	for i, ballot := range r.ballots {
		if ballot.reclaim != safety.NoReclaim {
			r.ballots[i] = Ballot{Answer: quorum.Failed, Err: ballot.Reply.Err, Reply: ballot.Reply}
			r.heard.Yes &^= quorum.Of(i)
			r.heard.Failed |= quorum.Of(i)
		}
	}
	r.tally = r.heard
}

// mustHoldBack reports whether a reply grants a name whose last vote a small step may have ended early, so that
// its holder may still be at work.
func (r *Round) mustHoldBack(reply server.Reply) bool {
	granted := r.op.Verb == ledger.VerbAcquire && reply.Status == ledger.Done && reply.Err == nil
	return granted && reply.View.Steps.Early > 0
}

// holdBack counts a grant once the vote before it would have ended. The other masters may
// win the round meanwhile, so that a step costs nothing where they can do without this one.
func (r *Round) holdBack(index int, reply server.Reply) {
	time.AfterFunc(reply.View.Steps.Early, func() { r.count(index, reply) })
}
