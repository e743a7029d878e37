package fleet

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/clock"
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/safety"
	"github.com/quorate/quorate/internal/server"
	"github.com/quorate/quorate/quorum"
)

const smallStep = 200 * time.Millisecond

func skipAhead(f *Fleet) {
	f.cfg.OnSkip = func(time.Duration) {}
	f.noteStep(0, clock.Step{Size: smallStep, AtMost: smallStep}, true)
}

func TestStepAfterAVoteShortensItsGrant(t *testing.T) {
	f, start := unasked(t, 1), time.Now()
	skipAhead(f) // one before the round does not
	round, vote := f.newRound(server.Op{}, voting, nil), replyOf("a", quorum.Yes)
	vote.View.Standing, vote.View.TTLCap = ledger.Admitted, time.Minute
	round.Deliver(0, vote)
	skipAhead(f)

	until, _ := round.ValidUntil(start, time.Second)
	require.Equal(t, f.cfg.Drift.ValidUntil(start, time.Second).Add(-smallStep), until)
}

func TestNoReclaimCountsInARoundWithAStep(t *testing.T) {
	for stepped, want := range map[bool]quorum.Outcome{false: quorum.Won, true: quorum.NoQuorum} {
		f := unasked(t, 3)
		round := f.newRound(server.Op{}, voting, nil)
		round.lease = &Lease{}
		round.cast(1, Ballot{Answer: quorum.Yes, reclaim: safety.ReclaimWithMajority, Reply: replyOf("b", quorum.Yes)})
		if stepped {
			skipAhead(f)
		}
		round.cast(0, Ballot{Answer: quorum.Yes, Reply: replyOf("a", quorum.Yes)})
		require.Equal(t, want, round.Outcome())
	}
}
