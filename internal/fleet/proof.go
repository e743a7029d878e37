package fleet

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/safety"
	"github.com/quorate/quorate/internal/server"
	"github.com/quorate/quorate/quorum"
)

// proof ends the quarantine of one ledger of a promoted server, by giving it every vote of its predecessor. It
// takes one of two ways, by the evidence; see server.Predecessor.
//
// If the predecessor follows the heir, replication has brought all its votes, and they only need extending by
// as much as the heir's clock is ahead. If it runs on as a primary, it is retired first, so that it grants no
// more, and its votes are then copied. Any step that fails leaves the quarantine to run its course, since a
// single missing vote could give its name a second holder.
//
// Each write applies only to the ledger as it was surveyed, and is safe to repeat. So any number of clients may
// try at once, and stop at any step.
type proof struct {
	fleet       *Fleet
	master      int
	shard       int
	heir        ledger.State
	floor       int64
	predecessor *server.Predecessor
	evidence    server.Evidence
	overtaken   bool // the heir's ledger has changed, as when another client was first
}

func hasPredecessor(b Ballot) bool { return b.Reply.View != nil && b.Reply.View.Predecessor != nil }

// prove tries the proofs that are due on these shards, and reports whether any succeeded.
func (f *Fleet) prove(ctx context.Context, shards []int) bool {
	evidence := map[*server.Predecessor]server.Evidence{}
	var proofs sync.WaitGroup
	var admitted atomic.Bool
	for _, s := range f.survey(ctx, shards) {
		floor, known := f.floor(&s)
		for index, ballot := range s.Ballots() {
			next, _ := f.nextStep(&s, index)
			if !known || !s.answered.Has(index) || next != safety.Leave || !s.plan.MayAdmit() || !ballot.Reply.View.Provable {
				continue
			}
			if s.amendments[index].Incomplete {
				continue
			}
			old := ballot.Reply.View.Predecessor
			if _, examined := evidence[old]; !examined {
				evidence[old] = old.Examine(ctx)
			}
			p := proof{fleet: f, master: index, shard: s.shard, heir: ballot.Reply.View.State, floor: floor, predecessor: old, evidence: evidence[old]}
			proofs.Go(func() {
				proven := p.run(ctx)
				if proven {
					admitted.Store(true)
				} else if !p.overtaken {
					old.Postpone()
				}
			})
		}
	}
	proofs.Wait()
	return admitted.Load()
}

func (p *proof) run(ctx context.Context) (admitted bool) {
	// The heir's MaxTTL must be at least its predecessor's. Otherwise it would inherit leases that outlast its
	// next quarantine.
	if !p.evidence.Follows && !p.evidence.RunsOn || p.heir.MaxTTL < p.heir.ReplacedMaxTTL {
		return false
	}
	if p.evidence.RunsOn {
		if _, claimed := p.askHeir(ctx, []ledger.Request{ledger.ClaimCopy(p.shard)}); !claimed {
			return false
		}
	}
	own, ok := p.readVotes(ctx, p.askHeir)
	inherited := own
	if ok && p.evidence.RunsOn {
		inherited, ok = p.readVotes(ctx, p.askRetired)
	}
	if ok {
		_, ok = p.askHeir(ctx, p.replaceVotes(own, inherited))
	}
	if ok {
		// The heir's clock may have expired some votes before they could be extended. Their leases end within
		// this time.
		server.Sleep(ctx, p.evidence.Ahead)
		_, ok = p.askHeir(ctx, []ledger.Request{ledger.AdmitProven(p.shard, p.heir, p.floor)})
	}
	return ok
}

// asker puts requests to one ledger. It reports false unless all were done.
type asker func(context.Context, []ledger.Request) ([]ledger.Result, bool)

func (p *proof) askHeir(ctx context.Context, requests []ledger.Request) (results []ledger.Result, done bool) {
	for chunk := range slices.Chunk(requests, surveyChunk) {
		if ctx.Err() != nil {
			return nil, false
		}
		var rounds []*Round
		for _, request := range chunk {
			rounds = append(rounds, p.fleet.Tell(request, quorum.Of(p.master)))
		}
		for _, round := range rounds {
			reply := round.heardAll(ctx).Ballots()[p.master].Reply
			p.overtaken = reply.View != nil && reply.View.Version != p.heir.Version
			if reply.Status != ledger.Done || p.overtaken || !reply.View.Trusted() {
				return nil, false
			}
			results = append(results, reply.Result)
		}
	}
	return results, true
}

// askRetired reads from the predecessor, and retires it. It also raises the floor to the highest token there,
// which the heir may never have received.
func (p *proof) askRetired(ctx context.Context, requests []ledger.Request) (results []ledger.Result, done bool) {
	for chunk := range slices.Chunk(requests, surveyChunk) {
		state, answers, ok := p.predecessor.Retire(ctx, chunk)
		if !ok || p.heir.MaxTTL < state.MaxTTL {
			return nil, false
		}
		p.floor, results = max(p.floor, state.Top), append(results, answers...)
	}
	return results, true
}

// votes has each vote of a ledger once for each of its keys.
type votes map[placedVote]ledger.StoredVote

type placedVote struct {
	key string
	id  ledger.ID
}

func (p *proof) readVotes(ctx context.Context, ask asker) (found votes, complete bool) {
	found = votes{}
	for cursor, more := uint64(0), true; more; more = cursor != 0 {
		page, ok := ask(ctx, []ledger.Request{ledger.List(p.shard, cursor)})
		if !ok {
			return nil, false
		}
		var keys []string
		cursor, keys = ledger.ParsePage(page[0].Text)
		ok = p.readKeys(ctx, ask, keys, found)
		if !ok {
			return nil, false
		}
	}
	return found, true
}

// readKeys adds the votes on these keys to found, from every page of each.
func (p *proof) readKeys(ctx context.Context, ask asker, keys []string, found votes) (complete bool) {
	var looks []ledger.Request
	for _, key := range keys {
		looks = append(looks, ledger.Inspect(p.fleet.Layout(), key, ledger.Exact))
	}
	for len(looks) > 0 {
		pages, ok := ask(ctx, looks)
		if !ok {
			return false
		}
		var further []ledger.Request
		for i, page := range pages {
			key := looks[i].Keys[0]
			record, err := ledger.ParseRecord(page.Text)
			if err != nil {
				return false
			}
			for _, vote := range record.Votes {
				// Best-effort votes come and go on both servers meanwhile, and would only get in the way.
				if !vote.ID.BestEffort() {
					found[placedVote{key, vote.ID}] = vote
				}
			}
			if record.Next != "" {
				further = append(further, ledger.InspectPage(p.fleet.Layout(), key, record.Next))
			}
		}
		looks = further
	}
	return true
}

// replaceVotes returns the requests that leave the heir with just the inherited votes.
//
// Their order matters, because a vote is refused while another that excludes it stands. The removals come
// first, since the heir may still have a vote that the predecessor has released and given to someone else. Then
// come the votes that stay, since one may have been downgraded from a writer's to a reader's, and would
// otherwise keep the other readers out.
func (p *proof) replaceVotes(own, inherited votes) (requests []ledger.Request) {
	for at, vote := range own {
		if _, stays := inherited[at]; !stays {
			vote.Left = 0
			requests = append(requests, ledger.Inherit(p.fleet.Layout(), at.key, p.heir, vote))
		}
	}
	var added []ledger.Request
	for at, vote := range inherited {
		vote.Left += p.evidence.Ahead
		request := ledger.Inherit(p.fleet.Layout(), at.key, p.heir, vote)
		if _, stays := own[at]; stays {
			requests = append(requests, request)
		} else {
			added = append(added, request)
		}
	}
	return append(requests, added...)
}
