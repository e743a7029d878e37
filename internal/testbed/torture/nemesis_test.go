package torture

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

// topology is a deployment that can be broken and mended. It starts with every
// master admitted. One goroutine at a time calls it.
type topology interface {
	// dial makes a client, numbered from 0 up to clients, and returns what it has borrowed, if anything.
	dial(ctx context.Context, client int, opts []redlock.Option) (*redlock.Client, io.Closer, error)
	// faults begins with the one that no run may lack.
	faults() []fault
	// forget makes every master lose its data.
	forget(context.Context) error
	// heal ends all faults.
	heal(context.Context) error
	// checkClean verifies that no lock is left on the servers, once healed.
	checkClean(context.Context) error
}

// fault is one way to break a topology. Among independent masters, it may come on top of any other.
type fault struct {
	name   string
	inject func(context.Context, strike) error
}

// strike is what a fault needs to choose its victims and its moment.
type strike struct {
	dice
	// aim returns at the moment to strike, mostly just after a lock was taken.
	aim func()
	// awaitLocking returns once a client has taken a new lock with each tag.
	awaitLocking func(ctx context.Context, client int) error
	// outlast does some work under a lease with a tag, and fails if that does not stand afterwards.
	outlast func(ctx context.Context, tag string, work func() error) error
}

// injectFaults deals faults from a shuffled deck, so that a short run has them all.
func (r *run) injectFaults(ctx context.Context, end time.Time) *counter {
	var injected counter
	d := r.dice(0)
	deck := append(r.topology.faults(),
		fault{"close", r.closeClient},
		fault{"hot run, then forget", r.hotRun},
		fault{"forget under a lock", func(ctx context.Context, _ strike) error {
			r.awaitHeld(ctx)
			return r.topology.forget(ctx)
		}})
	s := strike{d, func() {
		if !d.oneIn(4) {
			r.awaitHeld(ctx)
		}
	}, r.awaitLocking, func(ctx context.Context, tag string, work func() error) error {
		return r.outlast(ctx, d.IntN(clients), tag, work)
	}}
	follow := r.maybeHeal
	if r.failsOver {
		follow, end = r.healAndRest, end.Add(-failoverTakes)
	}
	for turn := 0; (turn == 0 || time.Now().Before(end)) && ctx.Err() == nil; turn++ {
		if turn%len(deck) == 1 {
			rest := deck[1:]
			d.Shuffle(len(rest), func(i, j int) { rest[i], rest[j] = rest[j], rest[i] })
		}
		f := deck[turn%len(deck)]
		injected.add(f.name)
		err := f.inject(ctx, s)
		if err == nil {
			err = follow(ctx, d)
		}
		if err != nil && ctx.Err() == nil {
			r.failf("injecting %q: %v", f.name, err)
		}
	}
	return &injected
}

// failoverTakes is about how long a fault with a promotion lasts.
const failoverTakes = 8 * time.Second

func (r *run) heal(ctx context.Context) error {
	return r.topology.heal(ctx)
}

func (r *run) maybeHeal(ctx context.Context, d dice) (err error) {
	if sleep(ctx, d.upTo(maxTTL*3/2)) && !d.oneIn(3) {
		err = r.heal(ctx)
		sleep(ctx, d.upTo(maxTTL))
	}
	return err
}

// healAndRest checks that every client can lock again, and lets them for a while.
func (r *run) healAndRest(ctx context.Context, d dice) error {
	err := r.heal(ctx)
	for client := 0; client < clients && err == nil; client++ {
		err = r.awaitLocking(ctx, client)
	}
	sleep(ctx, maxTTL+d.upTo(2*maxTTL))
	return err
}

func (r *run) awaitLocking(ctx context.Context, client int) error {
	ctx, cancel := context.WithTimeout(ctx, rig.Patience)
	defer cancel()
	for _, tag := range tags {
		lease, err := r.seats[client].Load().Lock(ctx, tag+"probe")
		if err != nil {
			return fmt.Errorf("client %d cannot lock: %w", client, err)
		}
		r.judge(ctx, lease.Unlock(ctx))
	}
	return nil
}

// awaitHeld waits for a lock to be taken, unless earlier faults prevent that.
func (r *run) awaitHeld(ctx context.Context) {
	select {
	case <-r.held:
	case <-time.After(maxTTL * 3 / 2):
	case <-ctx.Done():
	}
}

// heat switches the hand-over workers, which take all the CPU that they can get.
type heat struct {
	on        atomic.Bool
	lastToken atomic.Int64
}

// hotRun spends tokens as fast as hand-over can, and then drops every mark. If
// tokens had got ahead of the clock, the next would be lower.
func (r *run) hotRun(ctx context.Context, _ strike) error {
	if err := r.topology.heal(ctx); err != nil {
		return err
	}
	r.heat.on.Store(true)
	defer r.heat.on.Store(false)
	sleep(ctx, min(*duration/12, 10*time.Second))
	err := r.topology.forget(ctx)
	sleep(ctx, maxTTL*3/2)
	return err
}

// seat holds the client that uses one set of links at present.
type seat = atomic.Pointer[client]

type client struct {
	*redlock.Client
	name     string
	borrowed io.Closer                 // may be nil
	closing  atomic.Pointer[time.Time] // when Close was first called
}

func (c *client) close() error {
	c.closing.CompareAndSwap(nil, new(time.Now()))
	err := c.Close()
	if c.borrowed != nil {
		err = errors.Join(err, c.borrowed.Close())
	}
	return err
}

func (r *run) redial(i int) error {
	opts := []redlock.Option{redlock.WithMaxTTL(maxTTL), redlock.WithLogger(slog.New(slog.DiscardHandler))}
	if r.planned {
		opts = append(opts, redlock.WithMaxTTL(plannedMaxTTL), redlock.WithTTL(maxTTL))
	}
	dialed, borrowed, err := r.topology.dial(r.t.Context(), i, opts)
	if err != nil {
		return err
	}
	if old := r.seats[i].Swap(&client{Client: dialed, borrowed: borrowed, name: fmt.Sprint("client ", i)}); old != nil {
		return old.close()
	}
	return nil
}

func (r *run) closeClient(_ context.Context, s strike) error {
	s.aim()
	return r.redial(s.IntN(clients))
}
