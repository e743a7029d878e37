package fleet

import (
	"slices"
	"time"

	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/server"
	"github.com/quorate/quorate/quorum"
)

// HandedOff counts the masters' hand-offs as late replies to the acquire that began at
// start and offered this vote. If a majority has given one token, it returns that and the
// round that they win. Each entry of handOffs is a master's, or nil.
func (f *Fleet) HandedOff(shard int, handOffs []*ledger.HandOff, offered *ledger.Vote, start time.Time) (won *Round, token int64) {
	answers := func(h *ledger.HandOff) bool { return h != nil && h.Vote == offered.ID && h.Proposal == offered.Token }
	first := slices.IndexFunc(handOffs, answers)
	if first < 0 {
		return nil, 0
	}
	now, token := time.Now(), handOffs[first].Token
	round := f.newRound(server.Op{}, voting, func(*Round) {})
	for i, h := range handOffs {
		if !answers(h) || h.Token != token {
			continue
		}
		if view := f.masters[i].CountHandOff(shard, h, start, now); view != nil {
			round.cast(i, Ballot{Answer: quorum.Yes, Reply: server.Reply{View: view}})
		}
	}
	if round.Outcome() != quorum.Won {
		return nil, 0
	}
	return round, token
}
