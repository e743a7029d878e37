package fleet

import (
	"slices"
	"time"

	"github.com/quorate/quorate/internal/server"
)

// RoundTrip returns how long a majority of the masters took to answer their last calls. It is 0
// before the first.
func (f *Fleet) RoundTrip(shard int) time.Duration {
	latencies := make([]time.Duration, 0, server.MaxMasters)
	for _, m := range f.masters {
		latencies = append(latencies, m.Latency(shard))
	}
	slices.Sort(latencies)
	return latencies[f.Majority()-1]
}
