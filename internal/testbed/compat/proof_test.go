package compat

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/compat/testdata/driver"
	"github.com/quorate/quorate/redlock"
)

// A plannedFailover is a master, and the operator's way to replace its server.
type plannedFailover struct {
	master string
	heir   testbed.Node
	run    func()
}

func TestOneProvesAFailoverAtAnAddressForTheOther(t *testing.T) {
	t.Parallel()
	bothWays(t, func(t *testing.T, first, second version) {
		g := bedtest.Group(t, 1)
		address, heir := bedtest.Proxy(t, g.Primary.Addr()), g.Replicas[0]
		requireProven(t, first, second, plannedFailover{address.Addr(), heir, func() {
			require.NoError(t, testbed.HandOver(t.Context(), g.Primary, heir))
			address.Retarget(heir.Addr())
		}})
	})
}

func TestOneProvesASentinelFailoverForTheOther(t *testing.T) {
	t.Parallel()
	bothWays(t, func(t *testing.T, first, second version) {
		g := bedtest.SentinelGroup(t, 1)
		url := "redis+sentinel://" + strings.Join(testbed.FrontAddrs(g.Sentinels), ",") + "?master_name=" + testbed.SentinelMasterName
		requireProven(t, first, second, plannedFailover{url, g.Servers[1], func() {
			require.NoError(t, g.Failover(t.Context(), g.Servers[0]))
		}})
	})
}

// requireProven has one version leave a vote, and the other see the failover. The quarantine
// would outlast every wait, so only a proof lets the heir vote.
func requireProven(t *testing.T, voting, proving version, failover plannedFailover) {
	config := voting.prepare(t, []string{failover.master}, longTTL)
	voter := voting.open(t, config)
	held := voter.lock(exclusive)
	detached := ask[string](voter, "Detach", held)
	voter.close()

	// The renewals of a short lease keep the prover looking the master up.
	prover := proving.open(t, config)
	prover.lock(driver.Request{Name: nameC, TTL: 3 * time.Second})
	time.Sleep(2 * time.Second)
	failover.run()
	// The old primary may still grant for a moment, so the prover asks until a vote is on the heir.
	probes := 0
	require.NoError(t, testbed.Await(t.Context(), func() error {
		probes++
		probe := prover.lock(driver.Request{Name: fmt.Sprint("probe ", probes)})
		time.Sleep(50 * time.Millisecond)
		return failover.heir.Admin().Get(t.Context(), probe.Name).Err()
	}))

	voter = voting.open(t, config)
	voter.awaitAllVoting()
	for _, c := range []*client{voter, prover} {
		c.fails(redlock.ErrHeld, "TryLock", exclusive)
		require.Equal(t, held.Token, c.awaitInfo(nameA, 1, 0).Holders[0].Token)
	}
	voter.do("Unlock", ask[driver.Lease](voter, "Resume", detached))
	requireTokensAbove(t, held.Token, prover, voter)
}
