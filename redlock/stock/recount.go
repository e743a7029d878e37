package stock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"time"
)

// Books is what the application's own records say of an item, at one instant.
type Books struct {
	// Left is what may still be sold.
	Left int64
	// Restocks has the quantity of every restock that Left includes, by its id. The store may
	// have forgotten one, and would then add it a second time.
	Restocks map[string]int64
	// Orders has the quantity of the orders that count as sold, by their ids. Those within the
	// retention are enough. An earlier order that is not here counts as given back, or as new
	// if the store has forgotten it. Neither oversells.
	Orders map[string]int64
}

// ReadBooks reads the books of one item, in one transaction. No order's work runs meanwhile.
type ReadBooks func(ctx context.Context) (Books, error)

// Recount replaces the count by what read returns, and so ends [ErrUncounted]. It waits until
// it has the locks of all segments. If it fails after that, the stock stays uncounted.
//
// The books must have every order for which a [Stock.Take] has succeeded, which is sure only if
// each order is written by its work.
func (s *Stock) Recount(ctx context.Context, read ReadBooks) error {
	if read == nil {
		return s.wrap(invalid("Recount needs a function that reads the books"))
	}
	if s.isLockedBy(ctx) {
		return s.wrap(invalid("Recount inside the work of a Take would wait for itself"))
	}
	return s.wrap(s.asRecounter(ctx, func(ctx context.Context) error { return s.recount(ctx, read) }))
}

// asRecounter runs fn under a lock of its own. Those who wait there for the same recount
// then keep no segment from the orders that follow it.
func (s *Stock) asRecounter(ctx context.Context, fn func(context.Context) error) error {
	return s.locks.Do(ctx, s.lockStem()+"recount", fn)
}

// whenCounted calls try. If that finds the stock uncounted and there are books, it has the stock
// recounted and calls try once more. Under a segment's lock it cannot, as a recount needs them all.
func (s *Stock) whenCounted(ctx context.Context, try func() error) error {
	err := try()
	if !errors.Is(err, s.errUncounted) || s.books == nil || s.isLockedBy(ctx) {
		return err
	}
	done := make(chan error, 1)
	go s.recountFor(ctx, done)
	select {
	case err = <-done:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		return fmt.Errorf("%w, and that failed: %w", ErrUncounted, cmp.Or(ctx.Err(), err))
	}
	return try()
}

// recountGrace is how long a recount goes on after the context of its caller has ended.
const recountGrace = time.Minute

// recountFor recounts from the books, unless another caller does it first. Once begun it outlasts
// its caller, or books that take longer than an order's deadline would never be read to the end.
func (s *Stock) recountFor(caller context.Context, done chan<- error) {
	err := errors.New("the function that reads the books did not return")
	defer func() {
		if cause := recover(); cause != nil { // on this goroutine no caller could recover it
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
		done <- err
	}()
	ctx, cancel := context.WithCancel(context.WithoutCancel(caller))
	defer cancel()
	detach := context.AfterFunc(caller, cancel)
	defer detach()
	err = s.asRecounter(ctx, func(ctx context.Context) error {
		_, err := s.run(ctx, call{verb: count})
		if !errors.Is(err, ErrUncounted) {
			return err // another caller has done it
		}
		detach()
		stop := context.AfterFunc(caller, func() { time.AfterFunc(recountGrace, cancel) })
		defer stop()
		return s.recount(ctx, s.books)
	})
}

func (s *Stock) runCounted(ctx context.Context, c call) (result answer, err error) {
	err = s.whenCounted(ctx, func() (err error) {
		result, err = s.run(ctx, c)
		return err
	})
	return result, err
}

// recount locks every segment, so that the work of each earlier order has ended, and is in the books.
func (s *Stock) recount(ctx context.Context, read ReadBooks) error {
	segments := make([]int, s.segments)
	for segment := range segments {
		segments[segment] = segment
	}
	return s.gather(ctx, segments, s.chooseAll, func(ctx context.Context, all []locked) error {
		// A recount is known by the token of segment 0, which rises from one to the next.
		token := all[0].token
		if _, err := s.run(ctx, call{verb: begin, token: token, locks: all}); err != nil {
			return err
		}
		books, err := read(s.withSegments(ctx))
		if err != nil {
			return fmt.Errorf("reading the books: %w", err)
		}
		if err := books.check(); err != nil {
			return fmt.Errorf("in the books: %w", err)
		}
		return s.enterBooks(ctx, books, token)
	})
}

// chooseAll is content with every segment, and puts them in order.
func (s *Stock) chooseAll(_ context.Context, have []locked) ([]locked, error) {
	if len(have) < s.segments {
		return nil, nil
	}
	slices.SortFunc(have, func(a, b locked) int { return a.segment - b.segment })
	return have, nil
}

// recordsPerCall keeps each script short, so that the store serves others in between.
const recordsPerCall = 256

func (s *Stock) enterBooks(ctx context.Context, books Books, token int64) error {
	var keys []string
	var quantities []int64
	for id, n := range books.Restocks {
		keys, quantities = append(keys, s.restockKey(id)), append(quantities, n)
	}
	for id, n := range books.Orders {
		keys, quantities = append(keys, s.orderKey(id)), append(quantities, n)
	}
	for some := range slices.Chunk(keys, recordsPerCall) {
		if _, err := s.run(ctx, call{verb: enter, token: token, records: some, list: quantities[:len(some)]}); err != nil {
			return err
		}
		quantities = quantities[len(some):]
	}
	_, err := s.run(ctx, call{verb: finish, token: token, quantity: books.Left, list: []int64{int64(len(books.Restocks))}})
	return err
}

func (b Books) check() error {
	if b.Left < 0 || b.Left > MaxQuantity {
		return invalid("%d are left, which must be from 0 to %d", b.Left, int64(MaxQuantity))
	}
	for _, entries := range []map[string]int64{b.Restocks, b.Orders} {
		for id, n := range entries {
			if err := cmp.Or(checkID(id), checkQuantity(n)); err != nil {
				return fmt.Errorf("%.256q: %w", id, err)
			}
		}
	}
	unexplained := b.Left
	for _, n := range b.Restocks {
		unexplained = max(unexplained-n, 0)
	}
	if unexplained > 0 {
		return invalid("%d of the %d that are left come from no restock: list each one in Restocks, or it could be added again", unexplained, b.Left)
	}
	return nil
}
