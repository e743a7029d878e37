package torture

import (
	"context"
	"fmt"
	"log/slog"
	"regexp"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/master"
	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/redlock"
)

// topology is a deployment that can be broken and mended. It starts with every
// master admitted for maxTTL. One goroutine at a time calls it.
type topology interface {
	// urls returns what a client, numbered from 0 up to clients, dials.
	urls(client int) []string
	faults() []fault
	// forget makes every master lose its data.
	forget(context.Context) error
	// heal ends all faults.
	heal(context.Context) error
	// servers returns those that hold ledgers, once healed.
	servers() []testbed.Node
}

// fault is one way to break a topology. It may come on top of any other.
type fault struct {
	name   string
	inject func(context.Context, strike) error
}

// strike is what a fault needs to choose its victims and its moment.
type strike struct {
	dice
	// aim returns at the moment to strike, mostly just after a lock was taken.
	aim func()
}

// injectFaults deals faults from a shuffled deck, so that a short run has them all.
func (r *run) injectFaults(ctx context.Context, length time.Duration) *counter {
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
	}}
	for turn, end := 0, time.Now().Add(length); time.Now().Before(end) && ctx.Err() == nil; turn++ {
		if turn%len(deck) == 0 {
			d.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		}
		f := deck[turn%len(deck)]
		injected.add(f.name)
		err := f.inject(ctx, s)
		if sleep(ctx, d.upTo(maxTTL*3/2)) && err == nil && !d.oneIn(3) {
			err = r.topology.heal(ctx)
			sleep(ctx, d.upTo(maxTTL))
		}
		if err != nil && ctx.Err() == nil {
			r.failf("injecting %q: %v", f.name, err)
		}
	}
	return &injected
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
	name    string
	closing atomic.Pointer[time.Time] // when Close was first called
}

func (c *client) close() error {
	c.closing.CompareAndSwap(nil, new(time.Now()))
	return c.Close()
}

func (r *run) redial(i int) error {
	dialed, err := redlock.Dial(r.t.Context(), r.topology.urls(i),
		redlock.WithMaxTTL(maxTTL), redlock.WithLogger(slog.New(slog.DiscardHandler)))
	if err != nil {
		return err
	}
	if old := r.seats[i].Swap(&client{Client: dialed, name: fmt.Sprint("client ", i)}); old != nil {
		return old.close()
	}
	return nil
}

func (r *run) closeClient(_ context.Context, s strike) error {
	s.aim()
	return r.redial(s.IntN(clients))
}

// lasting matches the fields of a ledger that stay when nothing is held.
var lasting = regexp.MustCompile("^" + master.Namespace + "(marker|quarantine|maxttl|ttlcap|top|floor|[0-9a-f]{3})$")

var ledgerKey = regexp.MustCompile("^" + master.Namespace + `\{\d+\}$`)

// checkClean verifies that a server has only ledgers, and no lock in them.
func checkClean(ctx context.Context, admin *redis.Client) error {
	keys, err := admin.Keys(ctx, "*").Result()
	if err != nil {
		return err
	}
	pipe, fields := admin.Pipeline(), map[string]*redis.StringSliceCmd{}
	for _, key := range keys {
		if !ledgerKey.MatchString(key) {
			return fmt.Errorf("the key %q is left", key)
		}
		fields[key] = pipe.HKeys(ctx, key)
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return err
	}
	for key, ledger := range fields {
		for _, field := range ledger.Val() {
			if !lasting.MatchString(field) {
				return fmt.Errorf("the field %q is left in %q", field, key)
			}
		}
	}
	return nil
}
