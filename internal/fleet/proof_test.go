package fleet

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/server"
)

func TestProofThatStopsShortAdmitsNothing(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	require.True(t, p.advance(t.Context(), []int{0}))
	followed := func(index int, ahead time.Duration) *proof {
		return &proof{fleet: p.Fleet, master: index, heir: p.ledger(index), evidence: server.Evidence{Follows: true, Ahead: ahead}}
	}

	brief, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	require.False(t, followed(0, time.Hour).run(brief))
	require.Equal(t, ledger.Quarantined, p.ledger(0).Standing, "the wait for the heir's clock was cut short")
	require.True(t, followed(0, 0).run(t.Context()))

	unreadable := ledger.StoredVote{Vote: ledger.Vote{ID: ledger.ID([]byte("UNREADABLE0123456789AB")), Kind: ledger.Exclusive, TTL: maxTTL}, Left: maxTTL}
	_, stored := followed(1, 0).askHeir(t.Context(), []ledger.Request{ledger.Inherit(p.Layout(), "job", p.ledger(1), unreadable)})
	require.True(t, stored)
	require.False(t, followed(1, 0).run(t.Context()))
	require.Equal(t, ledger.Quarantined, p.ledger(1).Standing, "a vote could not be read")
}

// The heir has a writer's vote, which its predecessor has since made a reader's, beside others.
func TestProofDowngradesAVoteBeforeItAddsReaders(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	require.True(t, p.advance(t.Context(), []int{0}))
	proof := &proof{fleet: p.Fleet, heir: p.ledger(0)}
	ids, inherited := ledger.NewIDs(), votes{}
	var last ledger.StoredVote
	for range 200 {
		last = ledger.StoredVote{Vote: ledger.Vote{ID: ids.Next(), Kind: ledger.Shared, TTL: time.Minute}, Left: time.Minute}
		inherited[placedVote{"job", last.ID}] = last
	}
	last.Kind = ledger.Exclusive
	own := votes{placedVote{"job", last.ID}: last}
	_, stored := proof.askHeir(t.Context(), proof.replaceVotes(nil, own))
	require.True(t, stored)

	_, stored = proof.askHeir(t.Context(), proof.replaceVotes(own, inherited))
	require.True(t, stored)
}
