package torture

import (
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/history"
)

// journal checks a history as it grows, and keeps only the holds that a later
// one could still contradict. One goroutine at a time calls check.
type journal struct {
	mu    sync.Mutex
	fresh []history.Hold
	total int
	busy  map[*worker]time.Time // when each began the scenario that it is in

	kept []history.Hold
}

func (j *journal) add(h history.Hold) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.fresh = append(j.fresh, h)
	j.total++
}

func (j *journal) count() int {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.total
}

// begin notes that w has added all its holds so far.
func (j *journal) begin(w *worker) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.busy == nil {
		j.busy = map[*worker]time.Time{}
	}
	j.busy[w] = time.Now()
}

// horizon returns an instant before the beginning of every hold yet to be added.
func (j *journal) horizon() time.Time {
	j.mu.Lock()
	defer j.mu.Unlock()
	horizon := time.Now()
	for _, since := range j.busy {
		horizon = earlier(horizon, since)
	}
	return horizon
}

// check verifies the holds so far. Of those that ended before the horizon, only
// the highest token of each name and kind matters from then on.
func (j *journal) check(horizon time.Time) error {
	j.mu.Lock()
	holds := append(j.kept, j.fresh...)
	j.fresh, j.kept = nil, nil
	j.mu.Unlock()

	type class struct {
		name string
		kind history.Kind
	}
	highest := map[class]history.Hold{}
	for _, h := range holds {
		if !later(h.Won, h.Ended).Before(horizon) {
			j.kept = append(j.kept, h)
			continue
		}
		for _, name := range h.Names {
			if c := (class{name, h.Kind}); h.Token >= highest[c].Token {
				highest[c] = h
			}
		}
	}
	for c, h := range highest {
		h.Names = []string{c.name}
		j.kept = append(j.kept, h)
	}
	// Progress is checked by scenario, after healing.
	if err := history.Check(holds); !errors.Is(err, history.ErrEmpty) {
		return err
	}
	return nil
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func TestJournalFindsFaultsAcrossWindows(t *testing.T) {
	origin := time.Now()
	at := func(second int) time.Time { return origin.Add(time.Duration(second) * time.Second) }
	hold := func(from, to int, token int64) history.Hold {
		return history.Hold{Names: []string{"a"}, Token: token, Began: at(from), Won: at(from), Ended: at(to)}
	}
	for want, late := range map[error]history.Hold{
		nil:                   hold(101, 102, 1000),
		history.ErrTokenOrder: hold(101, 102, 98),
		history.ErrOverlap:    hold(99, 102, 1000),
	} {
		var j journal
		for i := range 100 {
			j.add(hold(i, i+1, int64(i)))
			require.NoError(t, j.check(at(i)))
			require.LessOrEqual(t, len(j.kept), 3)
		}
		j.add(late)
		require.ErrorIs(t, j.check(at(200)), want)
	}
}
