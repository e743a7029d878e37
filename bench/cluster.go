package main

import (
	"context"
	"slices"
	"time"

	"github.com/quorate/quorate/bench/internal/locks"
	"github.com/quorate/quorate/bench/internal/servers"
)

func clusterWorkloads() []workload {
	three := servers.Cluster(3)
	return inGroup("cluster",
		workload{name: "cluster-crowd", about: "64 goroutines, a new name each cycle", entrants: append(againstRedsync(three), on(three, locks.QuorateTagged)...), run: crowd.run},
		workload{name: "cluster-alone", about: "one goroutine, a new name each cycle", entrants: againstRedsync(three), run: alone.run},
		workload{
			name: "cluster-load", about: "what a cycle costs the busiest node, with 64 goroutines", run: nodeLoad,
			entrants: slices.Concat(on(three, locks.Quorate), on(servers.Cluster(6), locks.Quorate)),
		})
}

// usage is what a server has done so far.
type usage struct{ commands, cpuSeconds float64 }

func (t *trial) usage(ctx context.Context) (nodes []usage, err error) {
	for _, node := range t.servers.Nodes {
		var read [3]float64
		for i, field := range [][2]string{{"stats", "total_commands_processed"}, {"cpu", "used_cpu_user"}, {"cpu", "used_cpu_sys"}} {
			if read[i], err = infoNumber(ctx, node, field[0], field[1]); err != nil {
				return nil, err
			}
		}
		nodes = append(nodes, usage{read[0], read[1] + read[2]})
	}
	return nodes, nil
}

func nodeLoad(ctx context.Context, t *trial) error {
	before, err := t.usage(ctx)
	if err != nil {
		return err
	}
	start := time.Now()
	if err := crowd.run(ctx, t); err != nil {
		return err
	}
	cycles := t.readings[0].value * time.Since(start).Seconds()
	after, err := t.usage(ctx)
	var busiest, cpuSeconds float64
	for i := range after {
		busiest, cpuSeconds = max(busiest, after[i].commands-before[i].commands), cpuSeconds+after[i].cpuSeconds-before[i].cpuSeconds
	}
	t.readings = t.readings[:1]
	t.record(metric{"commands per cycle, busiest node", true}, busiest/cycles)
	t.record(metric{"server CPU µs per cycle, all nodes", true}, cpuSeconds*1e6/cycles)
	return err
}
