package master

import (
	"context"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"
)

// SkipQuarantine lets a server vote at once. That is safe only if the caller has
// just started it, and no lease that it may have voted for can be alive; so only
// the demo, the benchmarks and the test helpers use it. For a Cluster, it is
// called on each master node.
func SkipQuarantine(ctx context.Context, server *redis.Client, layout Layout, maxTTL time.Duration) error {
	var info string
	for _, section := range []string{"server", "replication"} {
		text, err := server.Info(ctx, section).Result()
		if err != nil {
			return fmt.Errorf("reading the identity: %w", err)
		}
		info += text + "\n"
	}
	id, err := parseIdentity(info, layout.Cluster)
	if err != nil {
		return err
	}
	writes, _ := server.Pipelined(ctx, func(pipe redis.Pipeliner) error { // each write has its own error
		for _, shard := range layout.Shards() {
			pipe.HDel(ctx, layout.Ledger(shard), Namespace+"quarantine", Namespace+"stamp")
			pipe.HSet(ctx, layout.Ledger(shard), Namespace+"marker", id.marker(),
				Namespace+"maxttl", maxTTL.Milliseconds(), Namespace+"ttlcap", maxTTL.Milliseconds())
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
