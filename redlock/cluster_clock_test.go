package redlock_test

import (
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/rig"
)

// A client has several connections to a distant node, and replaces them all when a call times out.
func TestClientThatReconnectsToAClusterNodeStillDistrustsASteppedClock(t *testing.T) {
	t.Parallel()
	cluster := bedtest.Cluster(t, 1, 0, steady, testbed.WithPassword(groupPassword), testbed.WithSteppableClock())
	rig.AdmitCluster(t, longTTL, cluster)
	node := cluster.Nodes[0]
	rival := rig.Dial(t, []string{clusterURL(node) + "?read_timeout=1s"}, longTTL, patient)
	node.Front.Delay(10 * time.Millisecond)
	var callers sync.WaitGroup
	for i, name := range numberedNames("busy", 8) {
		callers.Go(func() {
			time.Sleep(time.Duration(i) * 3 * time.Millisecond) // so that they share no batch
			for range 30 {
				_, _ = rival.TryLock(t.Context(), name) // any answer shows the distance
			}
		})
	}
	callers.Wait()

	requireDistrust := func() {
		pollUntil(t, "the client blames the clock", func() bool {
			err := tryErr(t, rival, job)
			require.Error(t, err, "a vote has counted, though the step may have ended another's early")
			return strings.Contains(err.Error(), "clock stepped")
		})
	}
	require.NoError(t, node.StepClock(time.Hour))
	requireDistrust()

	node.Front.HoldReplies()
	require.Error(t, tryErr(t, rival, "unanswered"))
	node.Front.Release()
	requireDistrust()
}
