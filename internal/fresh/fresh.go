// Package fresh lets a server vote at once. That is safe only if the caller has just
// started it, and no lease that it may have voted for can be alive; so only the demo,
// the benchmarks and the test helpers use it.
package fresh

import (
	"context"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/server"
)

// SkipQuarantine writes admitted ledgers. For a Cluster, it is called on each master node.
func SkipQuarantine(ctx context.Context, node *redis.Client, layout ledger.Layout, maxTTL time.Duration) error {
	id, err := server.ReadIdentity(ctx, node, layout.Cluster)
	if err != nil {
		return err
	}
	serves, err := servedShards(ctx, node, layout)
	if err != nil {
		return err
	}
	_, err = node.Pipelined(ctx, func(pipe redis.Pipeliner) error {
		for _, shard := range layout.Shards() {
			if !serves[shard] {
				continue
			}
			pipe.HDel(ctx, layout.Ledger(shard), ledger.Namespace+"quarantine", ledger.Namespace+"stamp")
			pipe.HSet(ctx, layout.Ledger(shard), ledger.Namespace+"marker", id.Marker(),
				ledger.Namespace+"maxttl", maxTTL.Milliseconds(), ledger.Namespace+"ttlcap", maxTTL.Milliseconds())
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("writing the marker: %w", err)
	}
	return nil
}

func servedShards(ctx context.Context, node *redis.Client, layout ledger.Layout) (map[int]bool, error) {
	if !layout.Cluster {
		return map[int]bool{0: true}, nil
	}
	self, err := node.ClusterMyID(ctx).Result()
	if err != nil {
		return nil, err
	}
	ranges, err := node.ClusterSlots(ctx).Result() //nolint:staticcheck // The client routes by this view too.
	serves := map[int]bool{}
	for _, slots := range ranges {
		for slot := slots.Start; slot <= slots.End; slot++ {
			serves[slot] = slots.Nodes[0].ID == self
		}
	}
	return serves, err
}
