package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quorate/quorate/bench/internal/locks"
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/server"
	"github.com/quorate/quorate/internal/testbed"
)

const (
	races    = 100
	raceHold = 20 * time.Millisecond
	// mostUndecided is how many races that nobody wins in time are run again. The first has
	// to connect, and the votes may be split.
	mostUndecided = 20
	// detour makes each side of a race reach another of the shared masters first.
	detour = 5 * time.Millisecond
	// halfDeployed outlasts a new master's quarantine, so that it votes in the races.
	halfDeployed = 13 * time.Second
)

// rollingDeploy changes the list of masters, which are given as letters from A to D. The
// service's processes are replaced in turn, and the job keeps the old list to its end. No
// operator prepares a new master.
func rollingDeploy(from, to string) stage {
	return func(ctx context.Context, set *site) (action, error) {
		masters, err := testbed.StartN(4)
		if err != nil {
			return nil, err
		}
		var next []string
		for i, master := range masters {
			set.Own(master)
			letter := 'A' + rune(i)
			if strings.ContainsRune(from, letter) {
				set.Addrs, set.Nodes = append(set.Addrs, master.Addr()), append(set.Nodes, master)
			}
			if strings.ContainsRune(to, letter) {
				next = append(next, master.Addr())
			}
		}
		return func(ctx context.Context) error { return deployList(ctx, set, next) }, set.Admit(ctx, ledger.Layout{})
	}
}

func deployList(ctx context.Context, set *site, next []string) error {
	old := set.Addrs
	set.Addrs = next
	if err := set.load.redeploy(ctx, 0); err != nil {
		return err
	}
	server.Sleep(ctx, halfDeployed)
	if err := raceLists(ctx, set, old, next); err != nil {
		return err
	}
	return set.load.redeploy(ctx, 1)
}

// raceLists has a client of each list ask for the same free names at once.
func raceLists(ctx context.Context, set *site, lists ...[]string) (err error) {
	var racers []locks.Client
	defer func() { err = errors.Join(err, testbed.CloseAll(racers)) }()
	for far, list := range lists {
		link, err := testbed.NewProxy(list[far])
		if err != nil {
			return err
		}
		set.Own(link)
		link.Delay(detour)
		addrs := slices.Clone(list)
		addrs[far] = link.Addr()
		racer, err := set.connect(ctx, addrs)
		if err != nil {
			return err
		}
		racers = append(racers, racer)
	}
	for begun, decided := 0, 0; decided < races; begun++ {
		overlapped, err := race(ctx, racers, hashTag+"race:"+strconv.Itoa(begun))
		switch {
		case err == nil:
			decided++
		case begun-decided >= mostUndecided:
			return err
		}
		if overlapped {
			set.load.overlaps++
		}
	}
	return nil
}

// race reports whether two racers held the name at once. It fails if none got it.
func race(ctx context.Context, racers []locks.Client, name string) (overlapped bool, err error) {
	var holders atomic.Int32
	var both atomic.Bool
	errs := make([]error, len(racers))
	var running sync.WaitGroup
	for i, racer := range racers {
		running.Go(func() {
			var held locks.Held
			if held, errs[i] = lockInTime(ctx, racer, name); errs[i] != nil {
				return
			}
			if holders.Add(1) > 1 {
				both.Store(true)
			}
			time.Sleep(raceHold)
			holders.Add(-1)
			release(ctx, held)
		})
	}
	running.Wait()
	if slices.Contains(errs, nil) {
		return both.Load(), nil
	}
	return false, fmt.Errorf("nobody won a race: %w", errors.Join(errs...))
}
