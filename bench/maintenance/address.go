package main

import (
	"context"
	"fmt"

	"github.com/quorate/quorate/bench/internal/servers"
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/testbed"
)

// behindAddress is a primary and a replica. After the change, their one address leads
// to the replica; as with DNS, open connections stay where they are.
func behindAddress(change func(ctx context.Context, primary, replica testbed.Node) error) stage {
	return func(ctx context.Context, set *servers.Set, _ lockKind) (action, error) {
		pair, err := testbed.StartN(2)
		if err != nil {
			return nil, err
		}
		primary, replica := pair[0], pair[1]
		set.Own(primary)
		set.Own(replica)
		if err := testbed.ReplicaOf(ctx, replica, primary); err != nil {
			return nil, err
		}
		address, err := testbed.NewProxy(primary.Addr())
		if err != nil {
			return nil, err
		}
		set.Own(address)
		set.Addrs = []string{address.Addr()}
		set.Nodes = []testbed.Node{primary}
		if err := set.Admit(ctx, ledger.Layout{}); err != nil {
			return nil, err
		}
		return func(ctx context.Context) error {
			if err := change(ctx, primary, replica); err != nil {
				return err
			}
			address.Retarget(replica.Addr())
			return nil
		}, nil
	}
}

func handOver(ctx context.Context, primary, replica testbed.Node) error {
	if err := primary.Admin().Do(ctx, "FAILOVER").Err(); err != nil {
		return err
	}
	return testbed.Await(ctx, func() error {
		role, err := testbed.Info(ctx, replica, "replication", "role")
		if err == nil && role != "master" {
			return fmt.Errorf("%s has not taken over", replica.Addr())
		}
		return err
	})
}

func promote(ctx context.Context, _, replica testbed.Node) error {
	return testbed.Promote(ctx, replica)
}
