package master

import (
	"context"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/faults"
	"github.com/quorate/quorate/internal/server"
)

// question asks one Sentinel or Cluster node what it knows, and whom else to ask.
type question[A sentinelView | clusterView] = func(ctx context.Context, client *redis.Client, addr string) (answer A, others []string, err error)

// countingRefusals counts the peers that refuse this client in a way that no retry mends. One peer that is set
// up wrongly is no reason to give up. But once a majority refuses, a wait would have no end.
func countingRefusals[A sentinelView | clusterView](refusals *atomic.Int64, ask question[A]) question[A] {
	return func(ctx context.Context, client *redis.Client, addr string) (A, []string, error) {
		answer, others, err := ask(ctx, client, addr)
		if faults.IsConfig(err) || server.IsReply(err) && faults.IsConfig(server.Explain(err)) {
			refusals.Add(1)
		}
		return answer, others, err
	}
}
