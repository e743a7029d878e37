package main

import (
	"context"

	"github.com/quorate/quorate/bench/internal/servers"
)

func startEtcd(ctx context.Context, set *site, size int) (*servers.Ensemble, error) {
	ensemble, err := servers.StartEtcdOf(ctx, size)
	if err != nil {
		return nil, err
	}
	set.Own(ensemble)
	set.Addrs = ensemble.Addrs
	return ensemble, nil
}

// etcdLeader is three nodes, whose leader is replaced.
func etcdLeader(replace func(context.Context, *servers.Ensemble) error) stage {
	return func(ctx context.Context, set *site) (action, error) {
		ensemble, err := startEtcd(ctx, set, 3)
		if err != nil {
			return nil, err
		}
		return func(ctx context.Context) error { return replace(ctx, ensemble) }, nil
	}
}

func killLeader(ctx context.Context, ensemble *servers.Ensemble) error {
	return ensemble.KillLeader(ctx)
}
