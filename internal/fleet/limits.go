package fleet

import (
	"context"
	"slices"
	"time"

	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/server"
	"github.com/quorate/quorate/quorum"
)

// SetMaxTTL changes the stored MaxTTL on every master. It returns the round that some master missed, if any;
// running it again completes the change.
//
// Quarantines go by the stored MaxTTL, so one that was too low would end beside a lease that is still valid. At
// each moment, every master's MaxTTL must therefore be at least the longest validity that any of them may have
// given. That is why a ledger has a TTLCap as well. To raise the limit, all masters get the new MaxTTL first,
// and then the new cap. To lower it, they get the cap first, and the MaxTTL once the longer leases have run
// out.
func (f *Fleet) SetMaxTTL(ctx context.Context, maxTTL time.Duration) (missed *Round) {
	final := ledger.Limits{MaxTTL: maxTTL, TTLCap: maxTTL}
	for waited := false; ; waited = true {
		stored, missed := f.surveyLimits(ctx, final)
		if missed != nil || stored.settled {
			return missed
		}
		// A master that forgot during the wait may have the old cap again, and holders
		// may have reclaimed under it.
		if waited && stored.highestCap <= maxTTL {
			return f.storeLimits(ctx, final)
		}
		missed = f.storeLimits(ctx, stored.between)
		if missed != nil || stored.between == final {
			return missed
		}
		if stored.between.MaxTTL <= maxTTL {
			return f.storeLimits(ctx, final)
		}
		server.Sleep(ctx, f.cfg.Drift.Quarantine(stored.between.MaxTTL))
	}
}

// storedLimits sums up the limits of all ledgers, as compared with the final ones.
type storedLimits struct {
	between    ledger.Limits // what all must have first
	highestCap time.Duration
	settled    bool // all have the final ones
}

func (f *Fleet) surveyLimits(ctx context.Context, final ledger.Limits) (stored storedLimits, missed *Round) {
	stored = storedLimits{between: final, settled: true}
	for chunk := range slices.Chunk(f.cfg.Layout.Shards(), surveyChunk) {
		for _, s := range f.stampAll(ctx, chunk) {
			if s.answered != f.All() {
				return stored, s.Round
			}
			for _, state := range s.ledgers {
				stored.settled = stored.settled && state.Limits == final && state.Basis == ledger.Set
				stored.highestCap = max(stored.highestCap, state.TTLCap)
				stored.between.MaxTTL = max(stored.between.MaxTTL, state.MaxTTL)
				if state.TTLCap > 0 {
					stored.between.TTLCap = min(stored.between.TTLCap, state.TTLCap)
				}
			}
		}
	}
	return stored, nil
}

// stampTries and stampPause leave time for a look-up, without which nothing is stamped.
const stampTries, stampPause = 20, 100 * time.Millisecond

// stampAll surveys shards once their ledgers have a marker, as only those take limits.
func (f *Fleet) stampAll(ctx context.Context, shards []int) []survey {
	for try := 1; ; try++ {
		surveys := f.surveyUntil(ctx, shards, (*Round).heardAll)
		unstamped := slices.ContainsFunc(surveys, func(s survey) bool {
			return s.answered == f.All() && slices.ContainsFunc(s.ledgers, func(l ledger.State) bool { return l.Standing == ledger.Unstamped })
		})
		if !unstamped || try == stampTries {
			return surveys
		}
		stamped := f.advanceSurveyed(ctx, surveys)
		if !stamped {
			server.Sleep(ctx, stampPause)
		}
	}
}

func (f *Fleet) storeLimits(ctx context.Context, limits ledger.Limits) (missed *Round) {
	return f.tellEveryShard(ctx, f.All(), func(shard int) ledger.Request { return ledger.SetLimits(shard, limits) })
}

// tellEveryShard puts a request to each ledger of some masters. It stops at the first round that one misses.
func (f *Fleet) tellEveryShard(ctx context.Context, masters quorum.Set, request func(shard int) ledger.Request) (missed *Round) {
	for chunk := range slices.Chunk(f.cfg.Layout.Shards(), surveyChunk) {
		whom := masters
		if ctx.Err() != nil {
			whom = 0 // a wait that had to come first may have been cut short
		}
		var rounds []*Round
		for _, shard := range chunk {
			rounds = append(rounds, f.Tell(request(shard), whom))
		}
		for _, round := range rounds {
			if round.heardAll(ctx).Tally().Yes != masters {
				return round
			}
		}
	}
	return nil
}
