package stock

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/quorate/quorate/redlock"
)

// An order that finds every segment busy waits for one, and then looks at all again.
// The wait doubles, since each new one starts at the back of a queue.
const firstWait, longestWait = 100 * time.Millisecond, time.Minute

// Receipt is the result of an order that has its items.
type Receipt struct {
	Repeat bool  // an earlier call with this id took them, and this one took nothing
	Left   int64 // in all segments, just afterwards
}

// Take takes n items for an order, all or none, and once per order id. It waits for
// a segment, or in its turn for several if no free one has n, until ctx ends.
//
// Unless work is nil, it runs under the lock when the n items are set aside for it,
// and they are taken if it returns nil. Its context carries the lease of a segment, and ends if
// any is lost. It does not run for an order that has its items already.
//
// The work may have run for an order that then takes nothing, because the lease was
// lost ([redlock.ErrLost]), the process died, or a simultaneous call with the same id was
// first. So key what it does by the order id.
//
// After a network error or the end of ctx the order may have been taken. Call Take
// again with the same id, or [Stock.GiveBack].
//
// [ErrSoldOut] means that the total was below n at one instant during the call. An order takes four
// round trips with its lock and release, or three if work is nil. With best-effort locks, masters that
// have lost their data may give tokens below a segment's last one. That segment's orders then get
// ErrLost until the masters' clocks have caught up.
func (s *Stock) Take(ctx context.Context, order string, n int64, work func(context.Context) error) (Receipt, error) {
	if err := cmp.Or(checkID(order), checkQuantity(n)); err != nil {
		return Receipt{}, s.wrap(err)
	}
	if lease, ok := redlock.FromContext(ctx); ok && strings.HasPrefix(lease.Name(), s.lockStem()) && lease.Err() == nil {
		return Receipt{}, s.wrap(invalid("Take inside the work of a Take could wait for itself"))
	}
	if work == nil && s.books != nil {
		return Receipt{}, s.wrap(invalid("with WithBooks, Take needs a work that writes the order to the books, or a recount could miss it"))
	}
	t := taker{stock: s, work: work, order: call{id: order, quantity: n, caller: rand.Text()}}
	if err := s.whenCounted(ctx, func() error { return t.take(ctx) }); err != nil {
		return Receipt{}, s.wrap(err)
	}
	return Receipt{Repeat: t.answer.repeat && !t.interrupted, Left: t.answer.left}, nil
}

// lockStem begins the name of each of an item's locks: <stem><i> guards segment i, <stem>recount a
// recount, and <stem>gather the wait for several segments. It has a hash tag, so that segments can be
// locked together in a Cluster.
func (s *Stock) lockStem() string { return s.prefix + "stock:{" + s.name + "}:" }

func (s *Stock) lockName(segment int) string { return s.lockStem() + strconv.Itoa(segment) }

// segmentsKey finds the lease on an item's segments in a context, also under further locks.
type segmentsKey struct{ lockStem string }

func (s *Stock) withSegments(ctx context.Context) context.Context {
	lease, _ := redlock.FromContext(ctx)
	return context.WithValue(ctx, segmentsKey{s.lockStem()}, lease)
}

// isLockedBy reports whether ctx comes from a work, or from a reading of the books, of this item.
func (s *Stock) isLockedBy(ctx context.Context) bool {
	lease, ok := ctx.Value(segmentsKey{s.lockStem()}).(*redlock.Lease)
	return ok && lease.Err() == nil
}

// taker is one call of Take. Each of its steps either fails, settles the answer, or
// leaves the order open for the next.
type taker struct {
	stock  *Stock
	order  call
	work   func(context.Context) error
	answer answer
	// interrupted says that the work ran, and that the store then wanted a recount. If that
	// finds the order in the books, it is this call's own and no repeat.
	interrupted bool
}

func (t *taker) over(err error) bool { return err != nil || t.answer.settled }

func (t *taker) ask(ctx context.Context, v verb) (err error) {
	t.order.verb = v
	t.answer, err = t.stock.run(ctx, t.order)
	return err
}

func (t *taker) take(ctx context.Context) (err error) {
	shelf := t.stock.shelf
	// Once all is sold, an order costs one script and no lock.
	if !shelf.seemsToHave(t.order.quantity) {
		err = t.ask(ctx, look)
		if t.over(err) {
			return err
		}
	}
	select {
	case shelf.aisle <- struct{}{}:
		defer func() { <-shelf.aisle }()
	case <-ctx.Done():
		return ctx.Err()
	}
	for wait := t.stock.firstWait; ; wait = min(2*wait, longestWait) {
		err = t.makeRound(ctx, wait)
		if t.over(err) {
			return err
		}
		err = t.ask(ctx, look)
		if t.over(err) {
			return err
		}
	}
}

// makeRound tries the segments that this process is not using, and waits only for
// its last choice. In a busy process that is the first, so no try is wasted. An
// order that needs several segments tries that choice too, since gathering costs more.
func (t *taker) makeRound(ctx context.Context, wait time.Duration) (err error) {
	for tried := []int(nil); ; {
		segments, last := t.stock.shelf.reserve(t.order.quantity, tried, wait == t.stock.firstWait)
		switch {
		case segments == nil:
			return nil
		case last && len(segments) == 1:
			return t.under(ctx, segments, wait)
		}
		err = t.under(ctx, segments, 0)
		if t.over(err) {
			return err
		}
		if last {
			return t.gather(ctx)
		}
		tried = append(tried, segments...)
	}
}

// under locks reserved segments and sells from them. If they are busy or have too
// little, the order stays open.
func (t *taker) under(ctx context.Context, segments []int, wait time.Duration) error {
	defer t.stock.shelf.free(segments)
	names := make([]string, len(segments))
	for i, segment := range segments {
		names[i] = t.stock.lockName(segment)
	}
	granted, short := false, false
	err := t.stock.locks.Do(ctx, names[0], func(ctx context.Context) (err error) {
		granted = true
		lease, _ := redlock.FromContext(ctx)
		locks := make([]locked, len(segments))
		for i, segment := range segments {
			locks[i] = locked{segment, lease.Token()}
		}
		short, err = t.sell(ctx, locks)
		return err
	}, redlock.Together(names[1:]...), redlock.WaitAtMost(wait))

	switch {
	case t.answer.settled || short: // the store has spoken, even if the lease was lost since
		return nil
	case !granted && ctx.Err() == nil && (errors.Is(err, redlock.ErrHeld) || errors.Is(err, redlock.ErrNoQuorum)):
		return nil
	}
	return err
}

// sell runs under the lock. It reports short only if the work has not run.
func (t *taker) sell(ctx context.Context, locks []locked) (short bool, err error) {
	t.hold(locks)
	if t.work == nil {
		err = t.ask(ctx, take)
		return errors.Is(err, errShort) || errors.Is(err, errSpent), err
	}
	// Without the claim, an earlier holder's late write could take the items during the work.
	err = t.ask(ctx, claim)
	if t.over(err) {
		return errors.Is(err, errShort), err
	}
	return false, t.deliver(ctx)
}

// hold has the order's next calls made under these locks.
func (t *taker) hold(locks []locked) {
	t.order.locks = locks
	t.stock.shelf.own(locks)
}

// deliver runs the work, and takes the items that a claim has set aside.
func (t *taker) deliver(ctx context.Context) error {
	if t.work != nil {
		if err := t.work(t.stock.withSegments(ctx)); err != nil {
			return err
		}
	}
	err := t.ask(ctx, take)
	t.interrupted = t.interrupted || errors.Is(err, ErrUncounted)
	return err
}

// errNoUse ends a gathering whose order is settled, or whose segments have too little even together.
var errNoUse = errors.New("no further segment would help")

// gather serves an order that needs several segments, and has not found them free. It waits
// for all that have items, since the counts change meanwhile, and uses those that come first.
func (t *taker) gather(ctx context.Context) error {
	wanted := t.stock.shelf.stocked()
	if len(wanted) == 0 {
		return nil
	}
	choose := func(ctx context.Context, have []locked) ([]locked, error) {
		t.hold(have)
		err := t.ask(ctx, claim)
		switch {
		case errors.Is(err, errShort) && len(have) < len(wanted):
			return nil, nil
		case errors.Is(err, errShort) || t.answer.settled:
			return nil, errNoUse
		case err != nil:
			return nil, err
		}
		return fewest(have, t.answer.counts, t.order.quantity), nil
	}
	err := t.stock.gather(ctx, wanted, choose, func(ctx context.Context, chosen []locked) error {
		t.hold(chosen)
		defer t.stock.shelf.free(t.stock.shelf.use(chosen))
		return t.deliver(ctx)
	})
	if t.answer.settled || errors.Is(err, errNoUse) {
		return nil
	}
	return err
}

// fewest returns the fullest of the locked segments, which together have n or more, and no more of them than that takes.
func fewest(locks []locked, counts []int64, n int64) []locked {
	slices.SortFunc(locks, func(a, b locked) int { return cmp.Compare(counts[b.segment], counts[a.segment]) })
	needed := 0
	for ; n > 0; needed++ {
		n -= counts[locks[needed].segment]
	}
	return locks[:needed]
}
