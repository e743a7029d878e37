package cache

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime/debug"
	"sync"

	"github.com/quorate/quorate/redlock"
)

// flight is one process's work on one missing key, shared by all who ask for it.
type flight struct {
	result // set before done is closed
	done   chan struct{}
	once   sync.Once
	next   *flight // for the callers that this one did not cover; under Cache.mu
}

type result struct {
	entry entry
	err   error
	// covers is the last miss that happened before the result was known to be current.
	// A later one may follow an Invalidate, here or elsewhere, and must ask again. That goes
	// for a loader's error too, since "no rows" says as much about the source as a value does.
	covers int64
}

// everyMiss is what a failure covers that says nothing about the source, such as a timeout.
const everyMiss = math.MaxInt64

// await takes at most two flights: the second begins after this miss, and so covers it.
func (c *Cache) await(ctx context.Context, key string, load Loader) (entry, error) {
	miss := c.misses.Add(1)
	for f := c.join(ctx, key, load, nil); ; f = c.join(ctx, key, load, f) {
		select {
		case <-ctx.Done():
			return absent, ctx.Err()
		case <-f.done:
		}
		if miss <= f.covers {
			return f.entry, f.err
		}
		if found, err := c.read(ctx, key); err != nil || found.settled() {
			return found, err
		}
	}
}

// join gives all who come from one flight the same next one, even once that has landed.
// Otherwise each straggler would load anew while nothing can be stored.
func (c *Cache) join(ctx context.Context, key string, load Loader, from *flight) *flight {
	c.mu.Lock()
	defer c.mu.Unlock()
	if from != nil && from.next != nil {
		return from.next
	}
	f := c.flights[key]
	if f == nil {
		f = &flight{done: make(chan struct{})}
		c.flights[key] = f
		go c.fly(context.WithoutCancel(ctx), f, key, load)
	}
	if from != nil {
		from.next = f
	}
	return f
}

// land gives a flight's callers its first result.
func (c *Cache) land(f *flight, key string, r result) {
	f.once.Do(func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.flights, key)
		f.result = r
		close(f.done)
	})
}

// fly belongs to no caller, so that none can cancel it for the rest. The timeout
// ends it, and frees the key and the lock even of a loader that ignores its context.
func (c *Cache) fly(ctx context.Context, f *flight, key string, load Loader) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel() // this lands the flight of a loader that calls runtime.Goexit
	context.AfterFunc(ctx, func() {
		c.land(f, key, result{err: fmt.Errorf("no value was loaded within %v: %w", c.timeout, ctx.Err()), covers: everyMiss})
	})
	// A loader that the timeout interrupts returns an error too. All its readers get the timeout
	// instead, and so none of them goes on to wait for a second load.
	finish := func(r result) {
		if ctx.Err() == nil {
			c.land(f, key, r)
		}
	}

	lease, found, err := c.lockOrFind(ctx, key)
	switch {
	case found != nil:
		finish(*found)
	case err == nil:
		// The claim keeps a lost lease harmless, and a failed release is repeated.
		defer func() { _ = lease.Unlock(ctx) }()
		finish(c.fill(ctx, key, lease, load))
	case ctx.Err() != nil:
	case c.mastersRefuseWrites(err), errors.Is(err, redlock.ErrNoQuorum) && c.loadWithoutQuorum:
		finish(c.fill(ctx, key, nil, load))
	default:
		finish(result{err: err, covers: everyMiss})
	}
}

// fill loads and stores the key, unless another has done so meanwhile. lease may be nil.
func (c *Cache) fill(ctx context.Context, key string, lease *redlock.Lease, load Loader) result {
	var token int64
	if lease != nil {
		token = lease.Token()
	}
	beforeClaim := c.misses.Load()
	claim, err := c.claim(ctx, key, token)
	if storeRefusesWrites(err) {
		c.logger.WarnContext(ctx, "cache: cannot write, so a value is loaded and not stored", "reason", keyError(key, err).Error())
		if lease != nil && !c.strictLock {
			_ = lease.Unlock(ctx) // others would wait in turn, and gain no value by it
		}
	} else if err != nil || claim.settled() {
		return result{claim, err, beforeClaim}
	}
	loaded, err := call(ctx, load)
	r := result{loaded, err, beforeClaim}
	if claim == absent || ctx.Err() != nil {
		return r
	}
	beforeStore := c.misses.Load()
	if stored, err := c.settle(ctx, key, claim, loaded); err != nil {
		c.logger.WarnContext(ctx, "cache: cannot write after a load", "reason", keyError(key, err).Error())
	} else if stored {
		r.covers = beforeStore
	}
	return r
}

// call turns a panic into an error: on the flight's goroutine no caller could recover it.
func call(ctx context.Context, load Loader) (loaded entry, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %v\n%s", ErrPanicked, cause, debug.Stack())
		}
	}()
	switch value, err := load(ctx); {
	case errors.Is(err, ErrNotFound):
		return notFound, nil
	case err != nil:
		return absent, err
	default:
		return entry(valueHeader + string(value)), nil
	}
}
