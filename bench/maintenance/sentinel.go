package main

import (
	"context"
	"strings"

	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/testbed"
)

// underSentinels is a primary, a replica and three Sentinels.
func underSentinels(change func(ctx context.Context, group *testbed.SentinelGroup, primary *testbed.Member) error) stage {
	return func(ctx context.Context, set *site) (action, error) {
		group, err := testbed.StartSentinelGroup(ctx, 1)
		if err != nil {
			return nil, err
		}
		set.Own(group)
		primary := group.Servers[0]
		sentinels := strings.Join(testbed.FrontAddrs(group.Sentinels), ",")
		set.Addrs = []string{"redis+sentinel://" + sentinels + "?master_name=" + testbed.SentinelMasterName}
		set.Nodes = []testbed.Node{primary}
		if err := set.Admit(ctx, ledger.Layout{}); err != nil {
			return nil, err
		}
		return func(ctx context.Context) error { return change(ctx, group, primary) }, nil
	}
}

func failOverGroup(ctx context.Context, group *testbed.SentinelGroup, primary *testbed.Member) error {
	return group.Failover(ctx, primary)
}

func runShutdownHook(ctx context.Context, group *testbed.SentinelGroup, primary *testbed.Member) error {
	return group.FailoverOnShutdown(ctx, primary)
}

func failOverCoordinated(ctx context.Context, group *testbed.SentinelGroup, primary *testbed.Member) error {
	return group.FailoverCoordinated(ctx, primary)
}

func killPrimary(ctx context.Context, group *testbed.SentinelGroup, primary *testbed.Member) error {
	if err := primary.Kill(); err != nil {
		return err
	}
	_, err := group.AwaitFailover(ctx, primary)
	return err
}
