package fleet

import (
	"cmp"
	"context"
	"sync"

	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/quorum"
)

// Reading is one master's whole record of a key, or else why there is none.
type Reading struct {
	ledger.Record
	Err error
	// Round is the last that the master was asked in.
	Round *Round
}

// Records reads what each master has on a key.
// It also returns on how many masters a holder's vote stands at least.
func (f *Fleet) Records(ctx context.Context, key string, way ledger.Reading) (readings []Reading, fewest int) {
	first := f.Survey(ledger.Inspect(f.Layout(), key, way)).Heard(ctx)
	readings = make([]Reading, len(f.masters))
	var reading sync.WaitGroup
	for index := range readings {
		reading.Go(func() { readings[index] = f.readPages(ctx, index, key, first) })
	}
	reading.Wait()
	return readings, first.Tally().Fewest()
}

// longestWalk bounds the pages of a reading that walks the holders of one name (ledger.Walked). Holders that
// renew faster than they are read would keep that from ending, so it then gives way to an exact reading, which
// always ends.
const longestWalk = 64

func (f *Fleet) readPages(ctx context.Context, index int, key string, round *Round) Reading {
	var record ledger.Record
	for pages := 1; ; pages++ {
		ballot := round.Ballots()[index]
		if !Informed(ballot) {
			return Reading{Err: cmp.Or(round.Cause(index), ErrNoAnswer), Round: round}
		}
		if err := record.AddPage(ballot.Reply.Text); err != nil {
			return Reading{Err: err, Round: round}
		}
		if record.Next == "" {
			return Reading{Record: record, Round: round}
		}
		page := ledger.InspectPage(f.Layout(), key, record.Next)
		if pages == longestWalk && record.Walks() {
			record, page = ledger.Record{}, ledger.Inspect(f.Layout(), key, ledger.Exact)
		}
		round = f.start(within(f.cfg.Timeout, page), surveying, quorum.Of(index), nil).heardAll(ctx)
	}
}
