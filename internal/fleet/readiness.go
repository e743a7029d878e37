package fleet

import (
	"context"
	"slices"

	"github.com/quorate/quorate/internal/master"
	"github.com/quorate/quorate/quorum"
)

// Readiness is one goroutine's wait until a majority can vote on every shard.
type Readiness struct {
	fleet   *Fleet
	glances []*master.Glance // by master
	pending [][]int          // the chunks not yet seen to be ready
	toured  bool             // every chunk has been advanced once
}

// NewReadiness returns one that must be closed. The fleet must be active.
func (f *Fleet) NewReadiness(ctx context.Context) *Readiness {
	if len(f.cfg.Layout.Shards()) > 1 {
		f.Contact(ctx, 0) // a Cluster's nodes are unknown before
	}
	r := &Readiness{fleet: f, pending: f.chunks()}
	for _, m := range f.masters {
		r.glances = append(r.glances, m.NewGlance())
	}
	return r
}

// Close ends the wait.
func (r *Readiness) Close() {
	for _, glance := range r.glances {
		glance.Close()
	}
}

// Unready advances quarantines. It returns the survey of a shard on which no majority can
// vote, or nil once there is none. At first it goes on past those that only have to wait,
// so that all quarantines run side by side.
func (r *Readiness) Unready(ctx context.Context) (first *Round) {
	for at := 0; at < len(r.pending); {
		unready := r.unreadyIn(ctx, r.pending[at])
		if unready == nil {
			r.pending = slices.Delete(r.pending, at, at+1)
			continue
		}
		if first != nil && ctx.Err() != nil {
			return first // a round that was cut short says less
		}
		_, waits := unready.QuarantineLeft()
		if r.toured || !waits {
			return unready
		}
		first = unready
		at++
	}
	r.toured = true
	return first
}

// unreadyIn returns the survey of a shard in a chunk on which no majority can vote, or nil. A sample can show
// that a chunk is not ready, but not that it is. For that it also probes each shard whose ledger differs from
// its neighbour's; see master.Glance.
func (r *Readiness) unreadyIn(ctx context.Context, chunk []int) *Round {
	f := r.fleet
	sampled := f.advanceChunk(ctx, chunk)
	unready := firstUnready(sampled)
	if unready != nil || len(sampled) == len(chunk) || f.cfg.BestEffort {
		return unready
	}
	var unlike []int
	for _, glance := range r.glances {
		unlike = append(unlike, glance.Unlike(ctx, chunk)...)
	}
	if len(unlike) == 0 {
		return nil
	}
	slices.Sort(unlike)
	unlike = slices.Compact(unlike)
	surveys := f.survey(ctx, unlike)
	if !slices.ContainsFunc(surveys, f.needsWork) {
		return firstUnready(surveys)
	}
	f.advance(ctx, chunk) // each may stand for many
	return firstUnready(f.survey(ctx, chunk))
}

func firstUnready(surveys []survey) *Round {
	for _, s := range surveys {
		if s.Outcome() != quorum.Won {
			return s.Round
		}
	}
	return nil
}
