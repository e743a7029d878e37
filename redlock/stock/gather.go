package stock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/quorate/quorate/redlock"
)

// recheck is how often a gathering that gets no further segment asks whether it still needs one.
const recheck = time.Second

// locked is a segment and the token of the lease on it. The tokens of different
// locks have no order, so each segment must be fenced by its own.
type locked struct {
	segment int
	token   int64
}

// A chooser is shown the segments that are locked so far. It returns those to go on with, or
// nil to wait for more. An error ends the gathering.
type chooser func(ctx context.Context, have []locked) ([]locked, error)

// gather waits in the queue of each of the segments, and keeps each that it gets, until choose
// is content. It frees the others, and runs fn under the chosen ones. The context of fn ends if
// any of them is lost, and carries the lease of the first.
//
// A wait with [redlock.Together] needs all names to be free at one instant, and busy segments
// never are. But two that each keep some segments could wait for each other. So only one gathers
// at a time, under a further lock. An order for one segment keeps none while it waits.
func (s *Stock) gather(ctx context.Context, segments []int, choose chooser, fn func(context.Context, []locked) error) (err error) {
	g := &gathering{stock: s, places: map[int]*place{}, granted: make(chan locked, len(segments))}
	g.ctx, g.fail = context.WithCancelCause(ctx)
	defer func() { err = g.end(err) }()

	var chosen []locked
	err = s.locks.Do(ctx, s.lockStem()+"gather", func(turn context.Context) (err error) {
		for _, segment := range segments {
			g.queue(segment)
		}
		chosen, err = g.collect(turn, choose)
		g.leaveAllBut(chosen)
		return err
	})
	if chosen == nil { // once they are chosen, the loss of the further lock does no harm
		return err
	}
	return fn(g.places[chosen[0].segment].held, chosen)
}

// gathering is one call of gather.
type gathering struct {
	stock   *Stock
	ctx     context.Context // ends when a lock that is still wanted fails or is lost
	fail    context.CancelCauseFunc
	places  map[int]*place // by segment, of those that have not been told to leave
	granted chan locked
	running sync.WaitGroup
}

// place is a goroutine that waits for one segment's lock, and then holds it until it is told to leave.
type place struct {
	leave func()
	held  context.Context // set before the grant is sent
	err   error           // how the wait or the lease has ended
}

func (g *gathering) queue(segment int) {
	ctx, cancel := context.WithCancel(g.ctx)
	// The lock must outlast ctx, since a work may still be running when that ends.
	left := make(chan struct{})
	p := &place{leave: func() {
		close(left)
		cancel()
	}}
	g.places[segment] = p
	failUnlessLeft := func(err error) {
		select {
		case <-left:
		default:
			g.fail(err)
		}
	}
	g.running.Go(func() {
		p.err = g.stock.locks.Do(ctx, g.stock.lockName(segment), func(ctx context.Context) error {
			lease, _ := redlock.FromContext(ctx)
			p.held = ctx
			g.granted <- locked{segment, lease.Token()}
			<-ctx.Done()
			failUnlessLeft(context.Cause(ctx))
			<-left
			return nil
		})
		failUnlessLeft(p.err)
	})
}

// collect returns what choose has chosen, or else an error.
func (g *gathering) collect(turn context.Context, choose chooser) ([]locked, error) {
	var have []locked
	for {
		select {
		case one := <-g.granted:
			have = append(have, one)
		case <-time.After(recheck):
		case <-g.ctx.Done():
			return nil, g.ctx.Err()
		case <-turn.Done():
			return nil, turn.Err()
		}
		for range len(g.granted) {
			have = append(have, <-g.granted)
		}
		chosen, err := choose(g.ctx, have)
		if chosen != nil || err != nil {
			return chosen, err
		}
	}
}

func (g *gathering) leaveAllBut(kept []locked) {
	for segment, p := range g.places {
		if !slices.ContainsFunc(kept, func(one locked) bool { return one.segment == segment }) {
			p.leave()
			delete(g.places, segment)
		}
	}
}

// end frees every segment. If a lock's failure has cut the call short, it adds that to err.
func (g *gathering) end(err error) error {
	cause := context.Cause(g.ctx)
	for _, p := range g.places {
		p.leave()
	}
	g.running.Wait()
	g.fail(nil)
	for _, p := range g.places {
		if p.held != nil {
			cause = cmp.Or(p.err, cause)
		}
	}
	if err == nil || cause == nil || errors.Is(err, cause) {
		return err
	}
	return fmt.Errorf("%w: %w", cause, err)
}
