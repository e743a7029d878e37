package fleet

import (
	"context"
	"math/rand/v2"
	"slices"

	"github.com/quorate/quorate/internal/safety"
)

// A Cluster may have a ledger in each of its 16,384 slots, and after a failover thousands need the same work. A
// pass goes over them a chunk at a time. It probes a sample of each chunk first, and skips the chunk if that
// needs nothing done.
//
// Clients take the chunks in different orders, and so share the work. None relies on another: what one leaves
// undone shows in the next one's samples.

// randomSamples is how many shards a sample has, beside the ends of its chunk and of the
// nodes' ranges.
const randomSamples = 2

// chunks returns all shards, in chunks of a random order. The shards that Examine looks at come last. Otherwise
// someone who waits for those to be ready could stop the client while others are not.
func (f *Fleet) chunks() [][]int {
	var examined []int
	for _, m := range f.masters {
		examined = append(examined, m.SampleShards(0)...)
	}
	slices.Sort(examined)
	examined = slices.Compact(examined)
	others := slices.DeleteFunc(slices.Clone(f.cfg.Layout.Shards()), func(shard int) bool {
		_, found := slices.BinarySearch(examined, shard)
		return found
	})
	chunks := slices.Collect(slices.Chunk(others, surveyChunk))
	rand.Shuffle(len(chunks), func(i, j int) { chunks[i], chunks[j] = chunks[j], chunks[i] })
	return slices.AppendSeq(chunks, slices.Chunk(examined, surveyChunk))
}

func (f *Fleet) sample(chunk []int) []int {
	sample := []int{chunk[0], chunk[len(chunk)-1]}
	for range randomSamples {
		sample = append(sample, chunk[rand.IntN(len(chunk))])
	}
	for _, m := range f.masters {
		sample = append(sample, m.Borders(chunk)...)
	}
	slices.Sort(sample)
	return slices.Compact(sample)
}

// advanceChunk advances a chunk's quarantines if its sample shows a need. It returns the
// surveys of a sample as it stands afterwards.
func (f *Fleet) advanceChunk(ctx context.Context, chunk []int) []survey {
	// Two at once would only make it likelier that another client is at the same chunk.
	select {
	case f.upkeep.atChunk <- struct{}{}:
		defer func() { <-f.upkeep.atChunk }()
	case <-ctx.Done():
	}
	sample := f.sample(chunk)
	surveys := f.survey(ctx, sample)
	if !slices.ContainsFunc(surveys, f.needsWork) {
		return surveys
	}
	if len(sample) < len(chunk) {
		surveys = f.survey(ctx, chunk)
	}
	changed := f.advanceSurveyed(ctx, surveys)
	if !changed && len(sample) == len(chunk) {
		return surveys
	}
	return f.survey(ctx, sample)
}

func (f *Fleet) needsWork(s survey) bool {
	for index, ballot := range s.Ballots() {
		next, _ := f.nextStep(&s, index)
		if next != safety.Leave || hasPredecessor(ballot) {
			return true
		}
	}
	return s.needsAmending()
}
