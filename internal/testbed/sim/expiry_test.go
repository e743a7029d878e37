package sim_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/sim"
	"github.com/quorate/quorate/redlock"
)

func TestCrashedReadersKeepNobodyWaiting(t *testing.T) {
	const readers, ttl = 600, time.Second // one script removes fewer than half
	for name, take := range map[string]func(*scene, *sim.Client) error{
		"a try":    func(s *scene, c *sim.Client) error { return s.try(c, job) },
		"a waiter": func(s *scene, c *sim.Client) error { return s.start(c, job).wait() },
	} {
		t.Run(name, func(t *testing.T) {
			runScene(t, 1, longTTL, func(t *testing.T, s *scene) {
				crashing, writer := s.client(), s.client()
				var calls []*lockCall
				for range readers {
					calls = append(calls, s.start(crashing, job, redlock.Shared(), redlock.TTL(ttl)))
				}
				for _, call := range calls {
					call.won()
				}
				crashing.Reach()
				time.Sleep(ttl + moment)
				require.Greater(t, len(s.server(0).Fields(ledgerKey)), readers, "a sweep came first")
				began := time.Now()
				require.NoError(t, take(s, writer))
				require.Less(t, time.Since(began), moment)
			})
		})
	}
}
