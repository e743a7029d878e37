package master

import (
	"context"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/server"
)

// SkipQuarantine lets a server vote at once. That is safe only if the caller has
// just started it, and no lease that it may have voted for can be alive; so only
// the demo, the benchmarks and the test helpers use it. For a Cluster, it is
// called on each master node.
func SkipQuarantine(ctx context.Context, node *redis.Client, layout ledger.Layout, maxTTL time.Duration) error {
	id, err := server.ReadIdentity(ctx, node, layout.Cluster)
	if err != nil {
		return err
	}
	writes, _ := node.Pipelined(ctx, func(pipe redis.Pipeliner) error { // each write has its own error
		for _, shard := range layout.Shards() {
			pipe.HDel(ctx, layout.Ledger(shard), ledger.Namespace+"quarantine", ledger.Namespace+"stamp")
			pipe.HSet(ctx, layout.Ledger(shard), ledger.Namespace+"marker", id.Marker(),
				ledger.Namespace+"maxttl", maxTTL.Milliseconds(), ledger.Namespace+"ttlcap", maxTTL.Milliseconds())
		}
		return nil
	})
	for _, write := range writes {
		if err := write.Err(); err != nil && !redis.HasErrorPrefix(err, "MOVED") {
			return fmt.Errorf("writing the marker: %w", err)
		}
	}
	return nil
}
