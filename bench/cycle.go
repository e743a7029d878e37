package main

import (
	"context"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quorate/quorate/bench/internal/locks"
)

var (
	cyclesPerSecond = metric{"cycles/s", false}
	medianCycle     = metric{"median cycle µs", true}
	worstWait       = metric{"worst wait ms", true}
	fairness        = metric{"Jain's index", false}
	handOffTime     = metric{"hand-off µs", true}
)

func micros(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }
func millis(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// lastWait is how long after a round a goroutine may still wait. Beyond it, that is an error.
const lastWait = 3 * time.Second

// cycling is goroutines that lock, work and unlock until the round is over.
type cycling struct {
	clients, goroutines int           // goroutines per client
	oneName             bool          // else a new name each cycle
	work                time.Duration // under the lock
	rest                time.Duration // the longest random pause between cycles
}

// tally is what one goroutine did.
type tally struct {
	cycles    []time.Duration
	worstWait time.Duration
}

func (c cycling) run(ctx context.Context, t *trial) error {
	clients, err := t.connect(ctx, c.clients)
	if err != nil {
		return err
	}
	tallies := make([]tally, c.clients*c.goroutines)
	var inside atomic.Int64
	var running sync.WaitGroup
	start := time.Now()
	// The last waits count as waits, so that a starved goroutine shows, but not in the rate.
	ctx, cancel := context.WithTimeout(ctx, t.length+lastWait)
	defer cancel()
	for i := range tallies {
		running.Go(func() { tallies[i] = c.loop(ctx, t, clients[i/c.goroutines], i, start.Add(t.length), &inside) })
	}
	running.Wait()

	var cycles []time.Duration
	var worst time.Duration
	perClient := make([]float64, c.clients)
	for i, one := range tallies {
		cycles, worst = append(cycles, one.cycles...), max(worst, one.worstWait)
		perClient[i/c.goroutines] += float64(len(one.cycles))
	}
	t.record(cyclesPerSecond, float64(len(cycles))/t.length.Seconds())
	if c.oneName {
		t.record(worstWait, millis(worst))
		t.record(fairness, jain(perClient))
	} else {
		t.record(medianCycle, micros(median(cycles)))
	}
	return nil
}

func (c cycling) loop(ctx context.Context, t *trial, client locks.Client, id int, end time.Time, inside *atomic.Int64) (did tally) {
	name, stem := t.prefix+"hot", t.prefix+strconv.Itoa(id)+":"
	for n, began := 0, time.Now(); began.Before(end) && ctx.Err() == nil; n++ {
		if !c.oneName {
			name = stem + strconv.Itoa(n)
		}
		held, err := client.Lock(ctx, name)
		did.worstWait = max(did.worstWait, time.Since(began))
		if err == nil {
			if c.oneName && inside.Add(1) > 1 {
				atomic.AddInt64(&t.overlaps, 1)
			}
			if time.Sleep(c.work); c.oneName {
				inside.Add(-1)
			}
			err = held.Unlock(ctx)
		}
		now := time.Now()
		if err != nil {
			atomic.AddInt64(&t.errors, 1)
		} else if now.Before(end) {
			did.cycles = append(did.cycles, now.Sub(began))
		}
		began = now
		if c.rest > 0 {
			time.Sleep(rand.N(c.rest))
			began = time.Now()
		}
	}
	return did
}

// jain is 1 if all got the same, and 1/n if one got everything.
func jain(shares []float64) float64 {
	var sum, squares float64
	for _, share := range shares {
		sum, squares = sum+share, squares+share*share
	}
	if slices.Max(shares) == 0 {
		return 0
	}
	return sum * sum / (float64(len(shares)) * squares)
}

// handOff passes one name back and forth between two clients. The holder keeps it
// for a random while, so that the release meets the waiter's retries at any phase.
func handOff(ctx context.Context, t *trial) error {
	clients, err := t.connect(ctx, 2)
	if err != nil {
		return err
	}
	name := t.prefix + "baton"
	held, err := clients[0].Lock(ctx, name)
	if err != nil {
		return err
	}
	var times []time.Duration
	for turn, end := 1, time.Now().Add(t.length); time.Now().Before(end); turn++ {
		var next locks.Held
		var got time.Time
		var waiter sync.WaitGroup
		waiter.Go(func() {
			next, err = clients[turn%2].Lock(ctx, name)
			got = time.Now()
		})
		time.Sleep(5*time.Millisecond + rand.N(10*time.Millisecond))
		released := time.Now()
		if held.Unlock(ctx) != nil {
			t.errors++
		}
		if waiter.Wait(); err != nil {
			return err
		}
		if got.Before(released) {
			t.overlaps++
		}
		held, times = next, append(times, got.Sub(released))
	}
	t.record(handOffTime, micros(median(times)))
	return held.Unlock(ctx)
}
