package fleet

import (
	"context"
	"time"

	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/server"
	"github.com/quorate/quorate/quorum"
)

const (
	// longestSpread bounds the wait for a master that may be frozen.
	longestSpread = time.Second
	// The vote in the way is usually a rival's failed attempt, which is withdrawn within a round trip or two.
	firstSpreadPause, lastSpreadPause = 10 * time.Millisecond, 160 * time.Millisecond
)

// Spread puts a request to every master that is not failing, however slow, and again
// where another's vote is in the way. The channel is closed when that is over, within
// longestSpread. Stop waits for it as for a release, and then cancels it.
func (f *Fleet) Spread(request ledger.Request) <-chan struct{} {
	var whom quorum.Set
	for i, m := range f.masters {
		if !m.Failing(request.Shard) {
			whom |= quorum.Of(i)
		}
	}
	f.undecided.Add(1)
	round, done := f.Tell(request, whom), make(chan struct{})
	go func() {
		defer f.undecided.Add(-1)
		defer close(done)
		ctx, cancel := context.WithTimeout(f.ctx, longestSpread)
		defer cancel()
		for pause := firstSpreadPause; ; pause *= 2 {
			blocked := round.heardAll(ctx).With(ledger.Blocked)
			if blocked == 0 || pause > lastSpreadPause || ctx.Err() != nil {
				return
			}
			server.Sleep(ctx, pause)
			round = f.Tell(request, blocked)
		}
	}()
	return done
}
