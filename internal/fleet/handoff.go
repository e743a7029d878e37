package fleet

import (
	"slices"
	"time"

	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/server"
	"github.com/quorate/quorate/quorum"
)

// HandedOff counts the masters' hand-offs as late replies to the acquire that began at start, offered this
// vote, and was refused in that round. If enough have given one token, it returns that and the round that they
// win. Each entry of handOffs is a master's, or nil.
//
// A hand-off to an earlier acquire does not count, since its TTL may have begun before start. And the masters
// must agree on the token, because a majority has to know it before it is used.
func (f *Fleet) HandedOff(refused *Round, handOffs []*ledger.HandOff, offered *ledger.Vote, start time.Time) (won *Round, token int64) {
	answers := func(h *ledger.HandOff) bool { return h != nil && h.Vote == offered.ID && h.Proposal == offered.Token }
	first := slices.IndexFunc(handOffs, answers)
	if first < 0 {
		return nil, 0
	}
	now, token := time.Now(), handOffs[first].Token
	round := f.newRound(server.Op{}, voting, func(*Round) {})
	// A hand-off does not say which lists its ledger has, but the reply to the acquire did.
	var heard quorum.Set
	heard, round.notes = refused.notesSoFar()
	for i, h := range handOffs {
		if !answers(h) || h.Token != token || !heard.Has(i) {
			continue
		}
		if view := f.masters[i].CountHandOff(refused.op.Shard, h, start, now); view != nil {
			round.cast(i, Ballot{Answer: quorum.Yes, Reply: server.Reply{View: view}})
		}
	}
	if round.Outcome() != quorum.Won {
		return nil, 0
	}
	return round, token
}
