package main

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/quorate/quorate/bench/internal/locks"
	"github.com/quorate/quorate/bench/internal/servers"
	"github.com/quorate/quorate/redlock"
)

var (
	five = servers.Masters(5)

	alone   = cycling{clients: 1, goroutines: 1}
	sparse  = cycling{clients: 1, goroutines: 8, rest: 20 * time.Millisecond}
	crowd   = cycling{clients: 1, goroutines: 64}
	hot     = cycling{clients: 8, goroutines: 8, oneName: true}
	hotSolo = cycling{clients: 8, goroutines: 1, oneName: true}
)

func workloads() []workload {
	return slices.Concat(coreWorkloads(), networkWorkloads(), serviceWorkloads(), deploymentWorkloads(), kindWorkloads(), scaleWorkloads(),
		scriptLoadWorkloads(), clientLoadWorkloads(), queueLoadWorkloads(), followerWorkloads(), clusterWorkloads(),
		stockWorkloads(), cacheWorkloads(), commandLineWorkloads(), consensusWorkloads())
}

func againstRedsync(spec servers.Spec) []entrant {
	return on(spec, locks.Quorate, locks.QuorateBorrowing, locks.RedsyncTuned, locks.Redsync)
}

func inGroup(group string, list ...workload) []workload {
	for i := range list {
		list[i].group = group
	}
	return list
}

func coreWorkloads() []workload {
	hotWorking := hot
	hotWorking.work = time.Millisecond
	single := on(servers.Masters(1), locks.Quorate, locks.QuorateBorrowing, locks.Redislock, locks.Rueidislock)
	return inGroup("core",
		workload{name: "crowd", about: "64 goroutines, a new name each cycle", entrants: againstRedsync(five), run: crowd.run},
		workload{name: "hot", about: "one name, 8 clients x 8 goroutines, no work under the lock", entrants: againstRedsync(five), run: hot.run},
		workload{name: "hot-1ms", about: "one name, 8 clients x 8 goroutines, 1 ms under the lock", entrants: againstRedsync(five), run: hotWorking.run},
		workload{name: "hot-solo", about: "one name, 8 clients x 1 goroutine, so no hand-over", entrants: againstRedsync(five), run: hotSolo.run},
		workload{name: "hand-off", about: "from Unlock to the return of another client's Lock", entrants: againstRedsync(five), run: handOff},
		workload{name: "alone", about: "one goroutine, a new name each cycle", run: alone.run, entrants: slices.Concat(
			againstRedsync(five),
			on(five.TwoFrozen(), locks.Quorate, locks.QuorateBorrowing, locks.RedsyncTuned),
			on(five.TwoDead(), locks.Quorate, locks.QuorateBorrowing, locks.RedsyncTuned))},
		workload{name: "single-crowd", about: "one master, 64 goroutines, a new name each cycle", entrants: single, run: crowd.run},
		workload{name: "single-alone", about: "one master, one goroutine, a new name each cycle", entrants: single, run: alone.run},
		workload{name: "single-hot-solo", about: "one master, one name, 8 clients x 1 goroutine", entrants: single, run: hotSolo.run},
		workload{name: "single-hand-off", about: "one master, from Unlock to the return of another client's Lock", entrants: single, run: handOff},
	)
}

func networkWorkloads() []workload {
	entrants := againstRedsync(five.Delayed(4 * time.Millisecond))
	return inGroup("network",
		workload{name: "hot-solo-4ms", about: "one name, 8 clients x 1 goroutine", entrants: entrants, run: hotSolo.run},
		workload{name: "sparse-4ms", about: "8 goroutines that each lock a new name now and then", entrants: entrants, run: sparse.run},
		workload{name: "crowd-4ms", about: "64 goroutines, a new name each cycle", entrants: entrants, run: crowd.run})
}

func deploymentWorkloads() (list []workload) {
	for _, d := range []struct {
		name string
		spec servers.Spec
	}{{"3", servers.Masters(3)}, {"9", servers.Masters(9)}, {"far", five.Delayed(time.Millisecond)}} {
		entrants := on(d.spec, locks.Quorate, locks.RedsyncTuned)
		list = append(list,
			workload{name: "crowd-" + d.name, about: "64 goroutines, a new name each cycle", entrants: entrants, run: crowd.run},
			workload{name: "alone-" + d.name, about: "one goroutine, a new name each cycle", entrants: entrants, run: alone.run},
			workload{name: "hot-" + d.name, about: "one name, 8 clients x 8 goroutines", entrants: entrants, run: hot.run})
	}
	return inGroup("deployments", list...)
}

func kindWorkloads() []workload {
	with := func(name string, options ...redlock.LockOption) locks.Library {
		return locks.QuorateWith(name, func(string) []redlock.LockOption { return options })
	}
	together := func(n int) locks.Library {
		return locks.QuorateWith(fmt.Sprintf("Together, %d names", n), func(name string) []redlock.LockOption {
			others := make([]string, n-1)
			for i := range others {
				others[i] = name + "/" + strconv.Itoa(i)
			}
			return []redlock.LockOption{redlock.Together(others...)}
		})
	}
	entrants := on(five, locks.Quorate, locks.QuorateDo,
		with("Reentrant", redlock.Reentrant()), with("Shared", redlock.Shared()),
		with("Permits(2)", redlock.Permits(2)), with("Permits(1024)", redlock.Permits(1024)),
		with("HoldAtLeast(10ms)", redlock.HoldAtLeast(10*time.Millisecond)), together(2), together(256))
	return inGroup("kinds",
		workload{name: "kinds-alone", about: "one goroutine, a new name each cycle", entrants: entrants, run: alone.run},
		workload{name: "kinds-crowd", about: "64 goroutines, a new name each cycle", entrants: entrants, run: crowd.run})
}
