package torture

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/quorate/quorate/clock"
	"github.com/quorate/quorate/redlock"
)

// The names are few, so that they are fought over. In a Cluster their tags put them
// on two nodes, and let those with the first be locked together.
const (
	plainName   = "{t}plain"
	longName    = "{t}long"
	mixedName   = "{t}mixed"
	passedName  = "{t}passed"
	hotName     = "{t}hot"
	poolName    = "{b}pool"
	jobName     = "{b}job"
	revokedName = "{b}revoked"
	siegeName   = "{b}siege"
)

var tags = []string{"{t}", "{b}"}

const (
	handOver   = "hand-over"
	hotWorkers = 4
)

var scenarios = []scenario{
	{"Lock", 2, (*worker).plainLock},
	{"TryLock", 2, (*worker).tryLock},
	{"Do", 1, (*worker).do},
	{"cancel", 1, (*worker).cancel},
	{"WaitAtMost", 1, (*worker).waitAtMost},
	{"long hold", 1, (*worker).longHold},
	{"ManualRenewal", 1, (*worker).manualRenewal},
	{"siege", 1, (*worker).siege},
	{handOver, hotWorkers, (*worker).handOver},
	{"Shared", 2, (*worker).read},
	{"Permits", 4, (*worker).semaphore},
	{"Together", 2, (*worker).together},
	{"Reentrant", 1, (*worker).reenter},
	{"HoldAtLeast", 2, (*worker).holdAtLeast},
	{"Revoke", 1, (*worker).revoke},
	{"Resume", 1, (*worker).resume},
}

func (w *worker) plainLock(ctx context.Context) bool {
	name := pick(w.dice, plainName, plainName, mixedName, revokedName, passedName)
	return w.use(ctx, w.lock(ctx, exclusive(name, redlock.TTL(maxTTL/2+w.upTo(maxTTL/2)))))
}

func (w *worker) tryLock(ctx context.Context) bool {
	c := w.anyClient()
	return w.use(ctx, w.take(ctx, c, c.TryLock, exclusive(pick(w.dice, longName, longName, plainName))))
}

// do counts the lease as valid even while its client closes, as Do promises.
func (w *worker) do(ctx context.Context) (valid bool) {
	c, want, began := w.anyClient(), exclusive(plainName), time.Now()
	w.judge(ctx, c.Do(ctx, plainName, func(guarded context.Context) error {
		lease, _ := redlock.FromContext(guarded)
		t := c.tenure(lease, want, began)
		sleep(ctx, w.upTo(50*time.Millisecond))
		valid = w.record(t, earlier(time.Now(), lease.Until()))
		return nil
	}, redlock.WaitAtMost(2*maxTTL)))
	return valid
}

// cancel ends the context while the acquire, the wait or the release is under way.
func (w *worker) cancel(ctx context.Context) bool {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer time.AfterFunc(w.upTo(pick(w.dice, time.Millisecond, 10*time.Millisecond, maxTTL/2)), cancel).Stop()
	return w.use(ctx, w.lock(ctx, pick(w.dice, exclusive(plainName), exclusive(longName), shared(mixedName), permit(poolName))))
}

func (w *worker) waitAtMost(ctx context.Context) bool {
	c := w.anyClient()
	want := exclusive(pick(w.dice, plainName, longName), redlock.WaitAtMost(w.upTo(pick(w.dice, maxTTL/2, 3*maxTTL))))
	return w.use(ctx, w.take(ctx, c, c.Lock, want))
}

// lockForLong tells the faults that this is a good moment.
func (w *worker) lockForLong(ctx context.Context, name string, opts ...redlock.LockOption) *tenure {
	t := w.lock(ctx, exclusive(name, opts...))
	if t != nil {
		select {
		case w.held <- struct{}{}:
		default:
		}
	}
	return t
}

func (w *worker) longHold(ctx context.Context) bool {
	t := w.lockForLong(ctx, longName)
	if t == nil {
		return false
	}
	sleep(t.Context(), w.upTo(2*maxTTL))
	return w.unlock(ctx, t)
}

func (w *worker) manualRenewal(ctx context.Context) bool {
	t := w.lockForLong(ctx, longName, redlock.ManualRenewal())
	if t == nil {
		return false
	}
	for range 1 + w.IntN(2) {
		end := time.Now().Add(maxTTL)
		sleep(ctx, w.upTo(maxTTL*5/4))
		if t.Until().After(end) {
			w.failf("a manual lease outlasted its TTL: %v", t.entry)
		}
		lost := t.Err() != nil
		err := t.Extend(ctx)
		if w.judge(ctx, err); lost && err == nil {
			w.failf("Extend revived a lease: %v", t.entry)
		}
	}
	return w.unlock(ctx, t)
}

// siege keeps a rival trying for a whole lease that no renewal refills. So a master
// that votes too soon after forgetting is nearly always caught.
func (w *worker) siege(ctx context.Context) bool {
	t := w.lockForLong(ctx, siegeName, redlock.ManualRenewal())
	if t == nil {
		return false
	}
	for sleep(t.Context(), w.upTo(maxTTL/10)) {
		c := w.anyClient()
		w.use(ctx, w.take(ctx, c, c.TryLock, exclusive(siegeName)))
	}
	return w.unlock(ctx, t)
}

// handOver succeeds when it gets the very next token, which a round trip seldom gives.
func (w *worker) handOver(ctx context.Context) bool {
	if !w.heat.on.Load() {
		return false
	}
	c := w.seats[0].Load()
	t := w.take(ctx, c, c.Lock, exclusive(hotName, redlock.WaitAtMost(2*maxTTL)))
	if t == nil {
		return false
	}
	next := w.heat.lastToken.Swap(t.Token()) == t.Token()-1
	return w.unlock(ctx, t) && next
}

func (w *worker) read(ctx context.Context) bool {
	return w.use(ctx, w.lock(ctx, shared(mixedName)))
}

func (w *worker) semaphore(ctx context.Context) bool {
	t := w.lock(ctx, permit(pick(w.dice, poolName, poolName, poolName, mixedName)))
	if t != nil {
		sleep(ctx, w.upTo(100*time.Millisecond))
	}
	return w.use(ctx, t)
}

func (w *worker) together(ctx context.Context) bool {
	names := some(w.dice, []string{plainName, mixedName, passedName})
	want := pick(w.dice, exclusive(names[0]), shared(names[0]))
	want.names, want.opts = names, append(want.opts, redlock.Together(names[1:]...))
	return w.use(ctx, w.lock(ctx, want)) && len(names) > 1
}

// reenter goes on under whichever of its two leases it has not unlocked.
func (w *worker) reenter(ctx context.Context) bool {
	outer := w.lock(ctx, exclusive(plainName))
	if outer == nil {
		return false
	}
	c := outer.client
	inner := w.take(outer.Context(), c, c.TryLock, exclusive(plainName, redlock.Reentrant()))
	stood := outer.Err() == nil && c.closing.Load() == nil
	if inner == nil || inner.Token() != outer.Token() {
		if stood {
			w.failf("re-entry failed, or changed the token: %v", outer.entry)
		}
		w.unlock(ctx, outer)
		w.use(ctx, inner)
		return false
	}
	if w.oneIn(2) {
		inner.Lease, outer.Lease = outer.Lease, inner.Lease
	}
	w.judge(ctx, inner.Unlock(ctx))
	return w.use(ctx, outer)
}

// holdAtLeast enters the history as holding the name until d has passed.
func (w *worker) holdAtLeast(ctx context.Context) bool {
	c, d := w.anyClient(), w.upTo(maxTTL)
	t := w.take(ctx, c, c.TryLock, exclusive(jobName, redlock.HoldAtLeast(d), redlock.TTL(pick(w.dice, maxTTL/2, maxTTL))))
	if t == nil {
		return false
	}
	valid := w.record(t, later(t.trustedUntil(), clock.DefaultDrift.ValidUntil(t.entry.Began, d)))
	w.judge(ctx, t.Unlock(ctx))
	return valid
}

// revoke checks that a lease has ended once Revoke has succeeded, whatever the masters
// forget meanwhile. It does not unlock before, since the name must not be free any sooner.
func (w *worker) revoke(ctx context.Context) bool {
	const ttl = maxTTL / 2
	t := w.lock(ctx, exclusive(revokedName, redlock.TTL(ttl), redlock.Label("doomed")))
	if t == nil {
		return false
	}
	holders, err := w.anyClient().Revoke(ctx, revokedName)
	w.judge(ctx, err)
	revoked := err == nil && slices.ContainsFunc(holders, func(h redlock.Holder) bool { return h.Token == t.Token() && h.Label == "doomed" })
	if revoked && t.Err() == nil {
		w.failf("a revoked lease is still valid: %v", t.entry)
	}
	return w.unlock(ctx, t) && revoked
}

func (w *worker) resume(ctx context.Context) bool {
	want := pick(w.dice, exclusive(passedName), shared(passedName), permit(passedName))
	t := w.lock(ctx, want)
	if t == nil {
		return false
	}
	detached, err := t.Detach()
	if w.judge(ctx, err); err != nil {
		w.unlock(ctx, t)
		return false
	}
	// The name stays taken while it is detached, whatever becomes of the client.
	sleep(ctx, w.upTo(pick(w.dice, maxTTL/20, maxTTL/4, maxTTL*5/4)))
	w.record(t, earlier(time.Now(), t.Until()))

	heirs := w.raceToResume(ctx, detached, want)
	if len(heirs) > 1 {
		w.failf("one lease was resumed twice:\n\t%v\n\t%v", heirs[0].entry, heirs[1].entry)
	}
	valid := false
	for _, heir := range heirs {
		if heir.Token() <= t.Token() {
			w.failf("Resume did not raise the token:\n\t%v\n\t%v", t.entry, heir.entry)
		}
		valid = w.use(ctx, heir)
	}
	return valid
}

// raceToResume has one or two clients resume at once, and another after them.
func (w *worker) raceToResume(ctx context.Context, detached string, want wish) []*tenure {
	resume := func(c *client) *tenure {
		return w.take(ctx, c, func(ctx context.Context, _ string, _ ...redlock.LockOption) (*redlock.Lease, error) {
			return c.Resume(ctx, detached)
		}, want)
	}
	heirs := make([]*tenure, 1+w.IntN(2))
	var race sync.WaitGroup
	for i := range heirs {
		c := w.anyClient()
		race.Go(func() { heirs[i] = resume(c) })
	}
	race.Wait()
	return slices.DeleteFunc(append(heirs, resume(w.anyClient())), func(t *tenure) bool { return t == nil })
}
