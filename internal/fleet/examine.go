package fleet

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/quorate/quorate/internal/faults"
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/safety"
	"github.com/quorate/quorate/internal/server"
	"github.com/quorate/quorate/quorum"
)

// Informed reports whether a ballot comes from a master that knows of every vote it
// has given that may still count.
func Informed(ballot Ballot) bool {
	return ballot.Answer == quorum.Yes || ballot.Reply.Status == ledger.Done && faults.Outwaited(ballot.Err)
}

// Exam is a close look at one master.
type Exam struct {
	Err     error            // why it cannot vote
	Warning error            // what may keep it from voting later
	Server  *safety.Identity // nil if none answered; the rest is then zero
	ledger.Probed
	Latency, ClockOffset time.Duration
}

// Examine looks at every master, and starts or ends no quarantine by itself. Of a master with several servers
// it returns the first that has a fault.
func (f *Fleet) Examine(ctx context.Context) []Exam {
	f.Contact(ctx, f.cfg.Layout.Shards()[0]) // a Cluster's nodes are unknown before
	type question struct {
		index, shard int
		probe        *Round
	}
	var questions []question
	for i, m := range f.masters {
		for _, shard := range m.SampleShards(0) {
			probe := within(f.cfg.Timeout, ledger.Probe(shard))
			probe.Reread = true
			questions = append(questions, question{i, shard, f.start(probe, telling, quorum.Of(i), nil)})
		}
	}
	exams := make([]Exam, len(f.masters))
	for _, q := range questions {
		exam, m := &exams[q.index], f.masters[q.index]
		if exam.Err != nil {
			continue
		}
		probe := q.probe.Heard(ctx).Ballots()[q.index].Reply
		if probe.Status != ledger.Done {
			*exam = Exam{Err: q.probe.Cause(q.index)}
			continue
		}
		now := time.Now()
		*exam = Exam{Err: q.probe.blame(q.index, probe.Err), Server: probe.View.Server, Latency: m.Latency(q.shard)}
		exam.Probed, _ = ledger.ParseProbe(probe.Text) // the lane has read the same text
		if offset, known := m.Offset(q.shard, now); known {
			exam.ClockOffset = server.Monotonic(now) + offset - time.Duration(now.UnixNano())
		}
	}
	// The client finds its masters in a note by their run ids, which it knows only now that all have answered.
	members := f.roster.known()
	for i, m := range f.masters {
		exams[i].Warning = m.Warning()
		if exams[i].Err == nil && members.NotesAnotherList(members.Read(i, exams[i].Notes)) {
			exams[i].Warning = cmp.Or(exams[i].Warning, safety.ErrTwoLists)
		}
	}
	return exams
}

// Keys returns, sorted, the keys that have a record on any master that answers. If
// no majority does, it returns the round that showed it.
func (f *Fleet) Keys(ctx context.Context) (keys []string, missed *Round) {
	type page struct {
		shard int
		whom  quorum.Set
		round *Round
	}
	found := map[string]struct{}{}
	for chunk := range slices.Chunk(f.cfg.Layout.Shards(), surveyChunk) {
		var pages []page
		for _, shard := range chunk {
			pages = append(pages, page{shard, f.All(), f.Survey(ledger.List(shard, 0))})
		}
		for ; len(pages) > 0; pages = pages[1:] {
			p, heard := pages[0], 0
			for i, ballot := range p.round.Heard(ctx).Ballots() {
				if !Informed(ballot) {
					continue
				}
				heard++
				cursor, listed := ledger.ParsePage(ballot.Reply.Text)
				for _, key := range listed {
					found[key] = struct{}{}
				}
				if cursor != 0 {
					pages = append(pages, page{p.shard, quorum.Of(i), f.Tell(ledger.List(p.shard, cursor), quorum.Of(i))})
				}
			}
			if heard < min(p.whom.Len(), f.Majority()) {
				return nil, p.round
			}
		}
	}
	return slices.Sorted(maps.Keys(found)), nil
}
