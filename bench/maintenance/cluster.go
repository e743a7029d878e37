package main

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/testbed"
)

const (
	shards = 3
	// hashTag begins every name, so that all are in the slot that an event touches.
	hashTag = "{app}"
)

// inCluster is three shards with a replica each. The change gets the locks' master.
func inCluster(change func(ctx context.Context, cluster *testbed.Cluster, owner *testbed.Member) error) stage {
	return func(ctx context.Context, set *site) (action, error) {
		cluster, err := testbed.StartCluster(ctx, shards, 1)
		if err != nil {
			return nil, err
		}
		set.Own(cluster)
		// The peers take the URL's host for one address, so the further nodes go in the query.
		nodes := testbed.FrontAddrs(cluster.Nodes)
		set.Addrs = []string{"redis+cluster://" + nodes[0] + "?addr=" + strings.Join(nodes[1:], "&addr=")}
		for _, master := range cluster.Nodes[:shards] {
			set.Nodes = append(set.Nodes, master)
		}
		if err := set.Admit(ctx, ledger.Layout{Cluster: true}); err != nil {
			return nil, err
		}
		owner, err := cluster.Owner(ctx, hashTag)
		if err != nil {
			return nil, err
		}
		return func(ctx context.Context) error { return change(ctx, cluster, owner) }, nil
	}
}

func failOverShard(ctx context.Context, cluster *testbed.Cluster, owner *testbed.Member) error {
	return cluster.Failover(ctx, owner)
}

func failOverShardAndExit(ctx context.Context, cluster *testbed.Cluster, owner *testbed.Member) error {
	if err := cluster.Failover(ctx, owner); err != nil {
		return err
	}
	// An exited server refuses connections, which makes go-redis read the Cluster's map again.
	// Its proxy would go on accepting them.
	return errors.Join(owner.Terminate(), owner.Front.Close())
}

func migrateSlot(ctx context.Context, cluster *testbed.Cluster, owner *testbed.Member) error {
	slot, err := cluster.Slot(ctx, hashTag)
	if err != nil {
		return err
	}
	next := (slices.Index(cluster.Nodes, owner) + 1) % shards
	return cluster.MoveSlot(ctx, slot, cluster.Nodes[next])
}
