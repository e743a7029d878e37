package fleet

import (
	"context"
	"slices"
	"time"

	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/safety"
	"github.com/quorate/quorate/internal/server"
	"github.com/quorate/quorate/quorum"
)

// surveyChunk is how many shards are surveyed at once: about one batch per lane.
const surveyChunk = 256

// survey is one shard's ledger on every master that answered.
type survey struct {
	*Round
	shard    int
	answered quorum.Set
	ledgers  []ledger.State // by master
	top      int64
	plan     safety.Plan
	// amendments are those that the notes need, by master.
	amendments []safety.Amendment
}

func (f *Fleet) survey(ctx context.Context, shards []int) []survey {
	return f.surveyUntil(ctx, shards, (*Round).Heard)
}

func (f *Fleet) surveyUntil(ctx context.Context, shards []int, heard func(*Round, context.Context) *Round) []survey {
	own := safety.Knowledge{MaxTTL: f.cfg.MaxTTL, Guess: f.cfg.GuessedMaxTTL}
	for _, m := range f.masters {
		own.Seen = append(own.Seen, m.Limits())
	}
	surveys, began := make([]survey, len(shards)), time.Now()
	for i, shard := range shards {
		surveys[i] = survey{Round: f.Survey(ledger.Probe(shard)), shard: shard, ledgers: make([]ledger.State, len(f.masters))}
	}
	for i := range surveys {
		s := &surveys[i]
		var states []ledger.State                        // the trusted ones
		trusted := make([]ledger.Probed, len(f.masters)) // the same, by master
		for index, ballot := range heard(s.Round, ctx).Ballots() {
			probed, err := ledger.ParseProbe(ballot.Reply.Text)
			if err != nil {
				continue
			}
			if probed.OtherList == 0 {
				probed.OtherList = f.roster.RuledOutBy(index, probed.Notes)
			}
			s.answered, s.ledgers[index], s.top = s.answered|quorum.Of(index), probed.State, max(s.top, probed.Top)
			if ballot.Reply.View.Trusted() {
				states, trusted[index] = append(states, probed.State), probed
			}
		}
		s.plan = safety.MakePlan(len(f.masters), states, own)
		s.amendments = f.amendments(s, trusted, began)
	}
	return surveys
}

func (f *Fleet) nextStep(s *survey, index int) (safety.Step, ledger.QuarantineTerms) {
	if !s.answered.Has(index) {
		return safety.Leave, ledger.QuarantineTerms{}
	}
	next, terms := s.plan.NextStep(&f.cfg.Settings, s.ledgers[index], &s.Ballots()[index].Reply.View.View)
	if next == safety.Admit && s.amendments[index].Incomplete {
		return safety.Leave, terms
	}
	return next, terms
}

// advance starts, amends and ends the quarantines that need it, and reports whether any did.
func (f *Fleet) advance(ctx context.Context, shards []int) (changed bool) {
	for chunk := range slices.Chunk(shards, surveyChunk) {
		changed = f.advanceSurveyed(ctx, f.survey(ctx, chunk)) || changed
	}
	return changed
}

func (f *Fleet) advanceSurveyed(ctx context.Context, surveys []survey) (changed bool) {
	var told []*Round
	var timed []survey // each with the masters whose quarantine is over as answered
	var shards, promoted []int
	surveys, changed = f.tendNotes(ctx, surveys)
	if ctx.Err() != nil {
		return false // the survey may lack masters that would have answered
	}
	for _, s := range surveys {
		var over quorum.Set
		for index, state := range s.ledgers {
			switch next, terms := f.nextStep(&s, index); next {
			case safety.Stamp:
				told = append(told, f.Tell(ledger.Stamp(s.shard, state, terms), quorum.Of(index)))
			case safety.Admit:
				over |= quorum.Of(index)
			}
		}
		if slices.ContainsFunc(s.Ballots(), hasPredecessor) {
			promoted = append(promoted, s.shard)
		}
		if over != 0 {
			s.answered = over
			timed, shards = append(timed, s), append(shards, s.shard)
		}
	}
	// The floor must cover every token given while the quarantine ran. Alice may have won on A and C after A
	// answered the survey, and before B answered that its time was over. So the other masters' highest tokens
	// are read again, now that it is known to be over.
	later := timed
	if len(f.masters) > 1 {
		later = f.survey(ctx, shards)
	}
	for i, s := range later {
		floor, known := f.floor(&s)
		for index, state := range timed[i].ledgers {
			next, _ := f.nextStep(&s, index)
			if known && ctx.Err() == nil && timed[i].answered.Has(index) && next == safety.Admit {
				told = append(told, f.Tell(ledger.Admit(s.shard, state, floor), quorum.Of(index)))
			}
		}
	}
	for _, round := range told {
		changed = round.Heard(ctx).Tally().Yes != 0 || changed
	}
	return f.prove(ctx, promoted) || changed
}

// floor returns the minimum for the tokens of a ledger that is admitted now. It is known only while a majority
// is answering.
func (f *Fleet) floor(s *survey) (floor int64, known bool) {
	now := time.Now()
	clusterTime, known := f.Time(s.shard, now)
	// A clock that has been set back counts as it ran when it last voted. Other clients may have been given
	// tokens by that clock after this one's last heartbeat read the highest.
	fastest := slices.Max(f.offsets(s.shard, time.Now(), []time.Duration{0}))
	for i := range f.masters {
		fastest = max(fastest, time.Duration(f.votingOffset[i].Load()))
	}
	top := max(s.top, f.LastToken(), f.seenMark.Load())
	evidence := safety.TokenEvidence{Top: top, ClusterTime: clusterTime, FastestClock: (server.Monotonic(now) + fastest).Microseconds()}
	return s.plan.Floor(evidence), known
}
