package main

import (
	"context"
	"slices"
	"time"

	"github.com/quorate/quorate/bench/internal/locks"
	"github.com/quorate/quorate/bench/internal/servers"
	"github.com/quorate/quorate/internal/testbed"
)

const jvmWarmUp = 15 * time.Second

func consensusWorkloads() []workload {
	zooKeeper := locks.ZooKeeper(locks.TTL)
	entrants := slices.Concat(
		on(five, locks.Quorate),
		on(warmed(servers.ZooKeeper, zooKeeper), zooKeeper),
		on(servers.Etcd, locks.Etcd(locks.TTL)))
	return inGroup("consensus",
		workload{name: "consensus-alone", about: "one goroutine, a new name each cycle", entrants: entrants, run: alone.run},
		workload{name: "consensus-crowd", about: "64 goroutines, a new name each cycle", entrants: entrants, run: crowd.run})
}

// warmed has a deployment serve a crowd first, since a JVM is slow until it has
// compiled its hot paths.
func warmed(spec servers.Spec, library locks.Library) servers.Spec {
	return servers.Spec{Name: spec.Name, Start: func(ctx context.Context, s *servers.Set) error {
		if err := spec.Start(ctx, s); err != nil {
			return err
		}
		t := &trial{entrant: entrant{Library: library, on: spec}, servers: s, length: jvmWarmUp, prefix: "warm:"}
		defer func() { _ = testbed.CloseAll(t.clients) }()
		return crowd.run(ctx, t)
	}}
}
