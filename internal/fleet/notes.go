package fleet

import (
	"context"
	"slices"
	"time"

	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/safety"
	"github.com/quorate/quorate/quorum"
)

// The upkeep tends the ledgers' notes of the lists of masters, by the rules in safety/notes.go.

const (
	// tendEvery is how often replies may ask for that. All through a deploy, every reply would.
	tendEvery = time.Second
	// mostAmendments is enough to touch the client's own note and then delete the others, with one more try for
	// when another client writes in between.
	mostAmendments = 3
)

// meetServers records who the masters are. A new server may make the notes out of date.
func (f *Fleet) meetServers() {
	for index, m := range f.masters {
		for _, runID := range m.RunIDs() {
			if isNew := f.roster.meet(index, runID); isNew {
				f.tendingAsked.Store(nil)
			}
		}
	}
}

// members returns the client's list, with the servers that answer for a shard now.
func (f *Fleet) members(shard int) safety.Members {
	members := slices.Clone(f.roster.known())
	for i, m := range f.masters {
		if runID := m.RunID(shard); runID != "" {
			members[i].Present = ledger.TagOf(runID)
		}
	}
	return members
}

// noticeNotes takes in the notes that an admitted ledger has reported, and has them tended if need be.
func (f *Fleet) noticeNotes(index, shard int, notes ledger.Notes) {
	members := f.members(shard)
	switch {
	case members.Settled(members.Read(index, notes)):
		f.roster.send(index, notes)
	case notes != ledger.NoNotes || len(members) > 1:
		f.wantTending(shard)
	}
}

// wantTending has the upkeep tend a shard's notes, unless a reply has just asked for that.
func (f *Fleet) wantTending(shard int) {
	last := f.tendingAsked.Load()
	if last != nil && time.Since(*last) < tendEvery {
		return
	}
	if f.tendingAsked.CompareAndSwap(last, new(time.Now())) {
		f.upkeep.want(shard)
		f.upkeep.want(f.firstShard())
	}
}

// firstShard is where clients keep their notes in use. A Cluster has notes in every slot, which are too many to
// touch every few seconds. So the other slots keep all their notes for as long as the first has several.
func (f *Fleet) firstShard() int { return f.cfg.Layout.Shards()[0] }

// amendments returns what the notes need, by master, given the survey's trusted ledgers and when it began.
func (f *Fleet) amendments(s *survey, trusted []ledger.Probed, began time.Time) []safety.Amendment {
	if f.cfg.BestEffort {
		return make([]safety.Amendment, len(f.masters))
	}
	members := f.members(s.shard)
	notes := safety.NoteSurvey{Members: members, Ledgers: trusted, Took: time.Since(began)}
	settled := true
	for index, probed := range trusted {
		switch probed.Standing {
		case ledger.Admitted:
			settled = settled && len(members.Read(index, probed.Notes)) <= 1
		case ledger.Quarantined:
			notes.Remembered = append(notes.Remembered, members.Read(index, f.masters[index].LastNotes())...)
		}
	}
	if s.shard == f.firstShard() {
		f.firstSettled.Store(settled)
	} else {
		notes.AddsOnly = !f.firstSettled.Load()
	}
	return s.plan.Amendments(&f.cfg.Settings, notes)
}

func (s *survey) needsAmending() bool {
	return slices.ContainsFunc(s.amendments, func(a safety.Amendment) bool { return a.Notes != "" })
}

// tendNotes amends the notes that need it. It returns the surveys as they stand afterwards,
// and whether any ledger has changed.
func (f *Fleet) tendNotes(ctx context.Context, surveys []survey) (_ []survey, changed bool) {
	for range mostAmendments {
		var told []*Round
		var amended []int // shards
		var rest []survey
		for _, s := range surveys {
			if !s.needsAmending() || ctx.Err() != nil {
				rest = append(rest, s)
				continue
			}
			amended = append(amended, s.shard)
			told = append(told, f.amend(&s)...)
		}
		var done, answered quorum.Set
		for _, round := range told {
			tally := round.Heard(ctx).Tally()
			done |= tally.Yes
			answered |= tally.Yes | tally.No
		}
		if answered == 0 {
			break
		}
		changed = changed || done != 0
		surveys = append(rest, f.survey(ctx, amended)...)
	}
	return surveys, changed
}

func (f *Fleet) amend(s *survey) (told []*Round) {
	for index, a := range s.amendments {
		if a.Notes != "" {
			told = append(told, f.Tell(ledger.SetNotes(s.shard, s.ledgers[index], a.Notes, a.Floor), quorum.Of(index)))
		}
	}
	return told
}
