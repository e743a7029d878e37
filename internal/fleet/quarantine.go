package fleet

import (
	"context"
	"slices"
	"time"

	"github.com/quorate/quorate/internal/master"
	"github.com/quorate/quorate/quorum"
)

// surveyChunk is how many shards are surveyed at once: about one batch per lane.
const surveyChunk = 256

// survey is one shard's ledger on every master that answered.
type survey struct {
	*Round
	shard    int
	answered quorum.Set
	ledgers  []master.Ledger // by master
	limits   master.Limits   // of the master with the largest MaxTTL; zero if none has one
	top      int64
}

func (f *Fleet) survey(ctx context.Context, shards []int) []survey {
	return f.surveyUntil(ctx, shards, (*Round).Heard)
}

func (f *Fleet) surveyUntil(ctx context.Context, shards []int, heard func(*Round, context.Context) *Round) []survey {
	surveys := make([]survey, len(shards))
	for i, shard := range shards {
		surveys[i] = survey{Round: f.Survey(master.Probe(shard)), shard: shard, ledgers: make([]master.Ledger, len(f.masters))}
	}
	for i := range surveys {
		s := &surveys[i]
		for index, ballot := range heard(s.Round, ctx).Ballots() {
			if ledger, err := master.ParseLedger(ballot.Value.Text); err == nil {
				s.answered, s.ledgers[index], s.top = s.answered|quorum.Of(index), ledger, max(s.top, ledger.Top)
				if ledger.MaxTTL > s.limits.MaxTTL {
					s.limits = ledger.Limits
				}
			}
		}
	}
	return surveys
}

// due reports whether this client may start or end a master's quarantine.
func (f *Fleet) due(s *survey, index int) bool {
	return s.answered.Has(index) && f.cfg.MaxTTL >= s.limits.MaxTTL && master.NeedsTending(s.Ballots()[index].Err)
}

// tend starts and ends the quarantines that are due, and reports whether any was.
func (f *Fleet) tend(ctx context.Context, shards []int) (changed bool) {
	for chunk := range slices.Chunk(shards, surveyChunk) {
		changed = f.tendSurveyed(ctx, f.survey(ctx, chunk)) || changed
	}
	return changed
}

func (f *Fleet) tendSurveyed(ctx context.Context, surveys []survey) (changed bool) {
	var told []*Round
	var timed []survey // each with the masters whose quarantine is over as answered
	var shards []int
	if ctx.Err() != nil {
		return false // the survey may lack masters that would have answered
	}
	for _, s := range surveys {
		var over quorum.Set
		for index, ledger := range s.ledgers {
			switch {
			case !f.due(&s, index):
			// One that was stamped without knowing the largest MaxTTL starts over.
			case ledger.Standing == master.Unmarked || ledger.MaxTTL < s.limits.MaxTTL:
				told = append(told, f.stamp(&s, index))
			default:
				over |= quorum.Of(index)
			}
		}
		if s.answered = over; over != 0 {
			timed, shards = append(timed, s), append(shards, s.shard)
		}
	}
	// The floor must cover every token given while the quarantine ran. So the other
	// masters' tops are read again, now that it is known to be over.
	later := timed
	if len(f.masters) > 1 {
		later = f.survey(ctx, shards)
	}
	for i, s := range later {
		now, known := f.Time(s.shard, time.Now())
		for index, ledger := range timed[i].ledgers {
			if known && ctx.Err() == nil && timed[i].answered.Has(index) && f.due(&s, index) && ledger.MaxTTL >= s.limits.MaxTTL {
				told = append(told, f.Tell(master.Admit(s.shard, ledger, max(now, s.top)), quorum.Of(index)))
			}
		}
	}
	for _, round := range told {
		changed = round.Heard(ctx).Tally().Yes != 0 || changed
	}
	return changed
}

func (f *Fleet) stamp(s *survey, index int) *Round {
	limits := s.limits
	if limits.MaxTTL == 0 {
		limits = master.Limits{MaxTTL: f.cfg.MaxTTL, TTLCap: f.cfg.MaxTTL}
	}
	length := f.shared.Quarantine(s.Ballots()[index].Value.Server, limits.MaxTTL)
	return f.Tell(master.Stamp(s.shard, s.ledgers[index], length, limits), quorum.Of(index))
}

// Unready tends the shards from a given one on, until it comes to one on which no
// majority can vote. It returns that shard's survey, or nil, and where to go on.
// The fleet must be active.
func (f *Fleet) Unready(ctx context.Context, from int) (unready *Round, next int) {
	for chunk := range slices.Chunk(f.shards()[from:], surveyChunk) {
		surveys := f.survey(ctx, chunk)
		changed := f.tendSurveyed(ctx, surveys)
		if changed {
			surveys = f.survey(ctx, chunk)
		}
		for _, s := range surveys {
			if s.Outcome() != quorum.Won {
				if changed {
					f.warden.wantAll() // the later shards' quarantines run meanwhile
				}
				return s.Round, chunk[0]
			}
		}
	}
	return nil, 0
}
