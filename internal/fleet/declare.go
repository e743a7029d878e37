package fleet

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/quorate/quorate/internal/faults"
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/master"
	"github.com/quorate/quorate/internal/safety"
	"github.com/quorate/quorate/quorum"
)

// This file has what an operator may declare, where the masters cannot know it themselves.

// ErrNoRecord says that no master keeps a record of its group.
var ErrNoRecord = errors.New("no master is a plain address or a Cluster of one shard, and only those count their servers")

// SetServers lowers the recorded size of each master's group to this many servers, and its
// recorded lag to this client's. It returns the round that a master missed, if any.
func (f *Fleet) SetServers(ctx context.Context, servers int) (missed *Round, err error) {
	exams := f.Examine(ctx)
	if !slices.ContainsFunc(f.masters, (*master.Master).KeepsRecord) {
		if contact := f.Contact(ctx, f.cfg.Layout.GroupShard()); contact.Outcome() != quorum.Won {
			return contact, nil
		}
		return nil, ErrNoRecord
	}
	for index, m := range f.masters {
		if !m.KeepsRecord() {
			continue
		}
		most := servers
		if exam := exams[index]; exam.Server != nil && faults.CauseOf(exam.Err) != faults.CauseReplicas {
			most = max(most, 1+exam.Server.Replicas) // the next roll call would count them again
		}
		missed = cmp.Or(f.lowerGroup(ctx, index, most), missed)
	}
	return missed, nil
}

// recordTries allows for clients that change the record at the same time.
const recordTries = 5

func (f *Fleet) lowerGroup(ctx context.Context, index, servers int) (missed *Round) {
	whom := quorum.Of(index)
	for range recordTries {
		missed = f.Tell(ledger.ReadGroup(f.Layout()), whom).heardAll(ctx)
		stored, err := ledger.ParseGroup(missed.Ballots()[index].Reply.Text)
		if err != nil || missed.Tally().Yes != whom {
			return missed
		}
		lowered := safety.Lower(stored, servers, f.cfg.Lag)
		if lowered == stored {
			return nil
		}
		// A server that is being left out may have been promoted, and have voted until it was stopped. This one
		// passes its roll calls from now on, but lacks those votes, so its quarantines start again first.
		if lowered.Size < stored.Size {
			restart := func(shard int) ledger.Request {
				return ledger.RestartQuarantine(shard, safety.DeposedWithin+stored.Lag)
			}
			if missed = f.tellEveryShard(ctx, whom, restart); missed != nil {
				return missed
			}
		}
		change := ledger.GroupChange{From: stored, To: lowered, Event: ledger.RollUndecided}
		missed = f.Tell(ledger.StoreGroup(f.Layout(), change), whom).heardAll(ctx)
		if missed.Tally().Yes == whom {
			return nil
		}
	}
	return missed
}

// DeclareNew takes an operator's word that no other server has had the masters' host names, and takes the wait
// for a stranger off their quarantines. It returns the round that showed that no majority answers, if any.
func (f *Fleet) DeclareNew(ctx context.Context) (missed *Round) {
	// A Cluster's nodes are never taken for strangers.
	if f.cfg.Layout.Cluster {
		return nil
	}
	for range recordTries {
		s := f.stampAll(ctx, f.cfg.Layout.Shards())[0]
		if s.answered.Len() < f.Majority() {
			return s.Round
		}
		missed = nil
		for index, state := range s.ledgers {
			if !state.Stranger {
				continue
			}
			shortened := f.Tell(ledger.Shorten(s.shard, state, safety.HostNameLag), quorum.Of(index)).heardAll(ctx)
			if shortened.Tally().Yes == 0 {
				missed = shortened
			}
		}
		if missed == nil {
			return nil
		}
	}
	return missed
}
