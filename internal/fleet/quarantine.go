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
	shard   int
	ledgers map[int]master.Ledger
	limits  master.Limits // of the master with the largest MaxTTL; zero if none has one
	top     int64
}

func (f *Fleet) survey(ctx context.Context, shards []int) []survey {
	surveys := make([]survey, len(shards))
	for i, shard := range shards {
		surveys[i] = survey{Round: f.Survey(master.Probe(shard)), shard: shard, ledgers: map[int]master.Ledger{}}
	}
	for i := range surveys {
		s := &surveys[i]
		for index, ballot := range s.Heard(ctx).Ballots() {
			if ballot.Value.Status != master.Done {
				continue
			}
			if ledger, err := master.ParseLedger(ballot.Value.Text); err == nil {
				s.ledgers[index], s.top = ledger, max(s.top, ledger.Top)
				if ledger.MaxTTL > s.limits.MaxTTL {
					s.limits = ledger.Limits
				}
			}
		}
	}
	return surveys
}

// due returns the ledgers whose quarantine this client may start or end.
func (s *survey) due(maxTTL time.Duration) map[int]master.Ledger {
	due := map[int]master.Ledger{}
	for index, ledger := range s.ledgers {
		if maxTTL >= s.limits.MaxTTL && master.NeedsTending(s.Ballots()[index].Err) {
			due[index] = ledger
		}
	}
	return due
}

// tend starts and ends the quarantines that are due, and reports whether any was.
func (f *Fleet) tend(ctx context.Context, shards []int) (changed bool) {
	for chunk := range slices.Chunk(shards, surveyChunk) {
		var told []*Round
		var over []int
		timed := map[int]map[int]master.Ledger{}
		for _, s := range f.survey(ctx, chunk) {
			timed[s.shard] = s.due(f.cfg.MaxTTL)
			for index, ledger := range timed[s.shard] {
				// One that was stamped without knowing the largest MaxTTL starts over.
				if ledger.Standing == master.Unmarked || ledger.MaxTTL < s.limits.MaxTTL {
					told = append(told, f.stamp(&s, index))
					delete(timed[s.shard], index)
				}
			}
			if len(timed[s.shard]) > 0 {
				over = append(over, s.shard)
			}
		}
		// The floor must cover every token given while the quarantine ran, so the
		// tops are read again, now that it is known to be over.
		for _, s := range f.survey(ctx, over) {
			now, known := f.Time(s.shard, time.Now())
			for index := range s.due(f.cfg.MaxTTL) {
				if ledger, ok := timed[s.shard][index]; ok && known {
					told = append(told, f.Tell(master.Admit(s.shard, ledger, max(now, s.top)), quorum.Of(index)))
				}
			}
		}
		for _, round := range told {
			changed = round.Heard(ctx).Tally().Yes != 0 || changed
		}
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

// Unready tends every shard, and returns the survey of the first on which no
// majority can vote, or nil.
func (f *Fleet) Unready(ctx context.Context) (unready *Round) {
	for chunk := range slices.Chunk(f.shards(), surveyChunk) {
		surveys := f.survey(ctx, chunk)
		if slices.ContainsFunc(surveys, func(s survey) bool { return s.NeedsTending() }) {
			f.tend(ctx, chunk)
			surveys = f.survey(ctx, chunk)
		}
		for _, s := range surveys {
			if s.Outcome() != quorum.Won && unready == nil {
				unready = s.Round
			}
		}
		// Go on only while there may be quarantines to start.
		if unready != nil && (ctx.Err() != nil || !slices.ContainsFunc(surveys, func(s survey) bool { return len(s.ledgers) > 0 })) {
			break
		}
	}
	return unready
}
