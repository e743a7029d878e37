package master

import (
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/server"
	"github.com/quorate/quorate/internal/testbed/bedtest"
)

func TestNodeAddressIsRewrittenAsInGoRedis(t *testing.T) {
	for _, c := range []struct{ announced, via, want string }{
		{"10.0.0.2:7001", "10.0.0.1:7000", "10.0.0.2:7001"},
		{":7001", "seed:7000", "seed:7001"},
		{":0", "[fd00::1]:7000", "[fd00::1]:7000"},
		{"10.0.0.2:0", "seed:7000", "10.0.0.2:7000"},
		{"127.0.0.1:7001", "seed:7000", "seed:7001"},
		{"[::1]:7001", "10.0.0.1:7000", "10.0.0.1:7001"},
		{"127.0.0.2:7001", "127.0.0.1:7000", "127.0.0.2:7001"},
		{"127.0.0.2:7001", "LocalHost:7000", "127.0.0.2:7001"},
		{"127.0.0.2:7001", "host.docker.internal:7000", "127.0.0.2:7001"},
		{"localhost:7001", "seed:7000", "localhost:7001"},
	} {
		require.Equal(t, c.want, nodeAddr(c.announced, c.via), "%s through %s", c.announced, c.via)
	}
}

// mapOf confirms the answers of nodes whose ids are letters. Each answer has the
// owners of the first slots, a letter for each.
func mapOf(t *testing.T, ownersBy map[string]string) *clusterMap {
	answers := map[string]clusterView{}
	for self, owners := range ownersBy {
		var slots []redis.ClusterSlot
		for slot, owner := range owners {
			slots = append(slots, redis.ClusterSlot{Start: slot, End: slot, Nodes: []redis.ClusterNode{{ID: string(owner)}}})
		}
		view, err := parseSlots(slots, self)
		require.NoError(t, err)
		view.self = self
		answers[self] = view
	}
	m := newClusterMap(answers)
	m.confirmByMajority()
	return m
}

func TestSlotIsConfirmedByAMajorityOfTheMasters(t *testing.T) {
	for name, c := range map[string]struct {
		ownersBy map[string]string
		owner    string // of slot 0
		final    bool
	}{
		"all agree":                     {map[string]string{"a": "aabc", "b": "aabc", "c": "aabc"}, "a", true},
		"a bare majority answers":       {map[string]string{"a": "aabc", "b": "aabc"}, "a", false},
		"replicas do not count":         {map[string]string{"a": "aabc", "r": "aabc", "s": "aabc"}, "", false},
		"the slot was given away":       {map[string]string{"a": "aabc", "b": "babc", "c": "babc"}, "b", true},
		"the two that answer disagree":  {map[string]string{"a": "aabc", "b": "babc"}, "", false},
		"a replica was promoted":        {map[string]string{"a": "aabc", "r": "rrbc", "b": "rrbc", "c": "rrbc"}, "r", true},
		"one master has not heard that": {map[string]string{"r": "brbc", "b": "brbc", "c": "aabc"}, "b", false},
	} {
		t.Run(name, func(t *testing.T) {
			m := mapOf(t, c.ownersBy)
			require.Equal(t, c.owner, m.confirmed.owner(0))
			require.Equal(t, c.final, m.final)
		})
	}
}

func TestClusterKnowsWhileItHasOneShard(t *testing.T) {
	t.Parallel()
	bed := bedtest.Cluster(t, 1, 0)
	source, err := Access{}.Parse("redis+cluster://" + bed.Nodes[0].Front.Addr())
	require.NoError(t, err)
	m := Start(source, 0, &server.Config{Timeout: 10 * time.Second, OnNewServer: func(int) {}})
	t.Cleanup(m.Stop)
	c := m.topology.(*cluster)
	awaitOneShard := func(want bool) {
		require.Eventually(t, func() bool {
			c.ask()
			return c.CallsRoll() == want
		}, 30*time.Second, lookUpPause)
	}
	awaitOneShard(true)

	added, err := bed.AddNode(t.Context())
	require.NoError(t, err)
	require.NoError(t, bed.MoveSlot(t.Context(), 0, added))
	awaitOneShard(false)
}
