package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/quorate/quorate/bench/internal/locks"
	"github.com/quorate/quorate/bench/internal/servers"
	"github.com/quorate/quorate/internal/testbed"
)

// workload is one kind of work, done by several entrants.
type workload struct {
	group, name, about string
	entrants           []entrant // ratios are the first one's against each
	once               bool      // one round with no warm-up, of a length of its own
	noWarmUp           bool
	sideBySide         bool // the entrants mostly sleep, and so share each round
	run                func(ctx context.Context, t *trial) error
}

// entrant is a library on a deployment.
type entrant struct {
	locks.Library
	on   servers.Spec
	twin *twin // runs its trials, if it is of another commit
}

func on(spec servers.Spec, libraries ...locks.Library) (entrants []entrant) {
	for _, library := range libraries {
		entrants = append(entrants, entrant{Library: library, on: spec})
	}
	return entrants
}

// metric is something measured.
type metric struct {
	name        string
	lowerIsBest bool
}

type reading struct {
	metric
	value float64
}

// trial is one round of one entrant.
type trial struct {
	entrant
	servers *servers.Set
	length  time.Duration
	prefix  string // of lock names; no other trial has it

	clients          []locks.Client
	readings         []reading
	errors, overlaps int64
}

func (t *trial) record(m metric, value float64) { t.readings = append(t.readings, reading{m, value}) }

// connect returns n clients that have each locked once, and are closed after the trial.
func (t *trial) connect(ctx context.Context, n int) ([]locks.Client, error) {
	for i := range n {
		client, err := t.Connect(ctx, t.servers.Addrs)
		if err != nil {
			return nil, err
		}
		t.clients = append(t.clients, client)
		if _, err := timeLock(ctx, client, fmt.Sprint(t.prefix, "first:", i)); err != nil {
			return nil, err
		}
	}
	return t.clients[len(t.clients)-n:], nil
}

// connectTogether is connect for many clients, or distant ones, that would take long in turn.
func (t *trial) connectTogether(ctx context.Context, n int) ([]locks.Client, error) {
	clients := make([]locks.Client, n)
	var mu sync.Mutex
	err := each(n, func(i int) error {
		client, err := t.Connect(ctx, t.servers.Addrs)
		if err != nil {
			return err
		}
		clients[i] = client
		mu.Lock()
		t.clients = append(t.clients, client)
		mu.Unlock()
		_, err = timeLock(ctx, client, fmt.Sprint(t.prefix, "first:", i))
		return err
	})
	return clients, err
}

// trialTimeout bounds a trial beyond its length.
const trialTimeout = 3 * time.Minute

// measure runs every entrant once to warm up, and then in interleaved rounds. If other is not
// nil, its build of the first entrant comes last.
func (w workload) measure(ctx context.Context, rounds int, length time.Duration, other *release, progress io.Writer) (result, error) {
	sets := map[string]*servers.Set{}
	var entrants []entrant
	for _, e := range w.entrants {
		if sets[e.on.Name] == nil {
			set, err := e.on.Run(ctx)
			if errors.Is(err, exec.ErrNotFound) && len(entrants) > 0 {
				fmt.Fprintf(progress, "leaving out %s: %v\n", e.Name, err)
				continue
			} else if err != nil {
				return result{}, err
			}
			defer set.Close()
			sets[e.on.Name] = set
		}
		entrants = append(entrants, e)
	}
	if other != nil {
		tw, err := other.start(ctx, w.name)
		if err != nil {
			return result{}, err
		}
		defer tw.Close()
		last := entrants[0]
		last.Name, last.twin = last.Name+" at "+other.commit, tw
		entrants = append(entrants, last)
	}

	first, trials := -1, make([][]*trial, len(entrants))
	if w.once || w.noWarmUp {
		first = 0
	}
	if w.once {
		rounds = 1
	}
	for round := first; round < rounds; round++ {
		var inTurn []*trial
		for k := range entrants {
			i := (k + max(round, 0)) % len(entrants) // each goes first in turn
			t := &trial{entrant: entrants[i], servers: sets[entrants[i].on.Name], length: length, prefix: fmt.Sprintf("b%d.%d:", round+1, i)}
			inTurn = append(inTurn, t)
			if round >= 0 {
				trials[i] = append(trials[i], t)
			}
		}
		if err := w.runRound(ctx, inTurn); err != nil {
			return result{}, err
		}
	}
	return summarize(w, trials), nil
}

func (w workload) runRound(ctx context.Context, trials []*trial) error {
	running, ctx := errgroup.WithContext(ctx)
	if !w.sideBySide {
		running.SetLimit(1)
	}
	for _, t := range trials {
		running.Go(func() error {
			if err := w.try(ctx, t); err != nil {
				return fmt.Errorf("%s: %w", t.Name, err)
			}
			return nil
		})
	}
	return running.Wait()
}

func (w workload) try(ctx context.Context, t *trial) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if t.twin != nil {
		return t.twin.try(t)
	}
	runtime.GC()
	bounded, cancel := context.WithTimeout(ctx, t.length+trialTimeout)
	defer cancel()
	err := w.run(bounded, t)
	// A peer's Close may report calls that it cut short; they are no part of the work.
	_ = testbed.CloseAll(t.clients)
	t.clients = nil
	return errors.Join(err, ctx.Err())
}
