package redlock

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/quorate/quorate/internal/acquire"
	"github.com/quorate/quorate/internal/ledger"
)

// LockOption configures one call of Lock, TryLock, Do or Resume. If one is given twice,
// the last counts; only [Together] adds up.
type LockOption func(*request)

// request is one call's arguments.
type request struct {
	acquire.Call
	together   []string
	waitAtMost time.Duration // 0: no bound
	// These say that an option was given, where its zero value means something else.
	waitGiven, atMostGiven bool

	isTry     bool // wait for no holder
	reentrant bool

	invalid *failure // the first fault that was found
}

func (r *request) require(ok bool, format string, args ...any) {
	if !ok && r.invalid == nil {
		r.invalid = configError(format, args...)
	}
}

// TTL sets this lease's TTL in place of the client's; see [WithTTL].
func TTL(d time.Duration) LockOption { return func(r *request) { r.TTL, r.TTLGiven = d, true } }

// WaitAtMost bounds the wait for the lock. With 0 the call is a TryLock. When the
// time is up the error is [ErrHeld] or [ErrNoQuorum], and no context error.
func WaitAtMost(d time.Duration) LockOption {
	return func(r *request) { r.waitAtMost, r.waitGiven = d, true }
}

// HoldAtMost ends the lease with [ErrLost] d after it was granted, if it has not been unlocked by
// then. It guards against a holder that hangs, so the lock is released at that moment, without waiting
// for the work to stop. Work that goes on may overlap with the next holder's.
func HoldAtMost(d time.Duration) LockOption {
	return func(r *request) { r.AtMost, r.atMostGiven = d, true }
}

// HoldAtLeast keeps the name taken until d after the grant, even if the lease is
// unlocked or the process exits before. So work begins at most once in d, even if it fails;
// for a job that must succeed once, use package once. What d has beyond MaxTTL lasts only
// while a majority of the masters keeps its data. A call that fails leaves the name free, even
// if it had been granted when the client was closed or the context ended.
//
// A master that is new to the list has no record of the hold, and so counts as one that has lost its
// data. [Client.Revoke] frees the name early.
func HoldAtLeast(d time.Duration) LockOption { return func(r *request) { r.AtLeast = d } }

// ManualRenewal ends the lease after its TTL unless [Lease.Extend] is called. If the masters grant
// less than that TTL at a time, the client still renews the lease until the TTL is over.
func ManualRenewal() LockOption { return func(r *request) { r.Manual = true } }

// Reentrant lets the call succeed at once if its context comes from a lease on the
// same name. The new lease has that one's token and terms, and the name is free
// once both are unlocked. A writer that has re-entered with [Shared], and then unlocks
// its write, lets other readers in. Without this option such a call is [ErrConfig].
//
// While a writer's [HoldAtLeast] runs, unlocking its write lets no other readers in.
func Reentrant() LockOption { return func(r *request) { r.reentrant = true } }

// Shared asks for a read lock. Any number of readers may hold a name together, but no writer or permit
// beside them. Once a writer waits, new readers wait behind it.
//
// Tokens do not order readers among themselves. After many readers have crashed, the next writer takes
// up to one more round trip for each 256 of them.
func Shared() LockOption { return func(r *request) { r.setKind(ledger.Shared) } }

// Permits asks for one of a semaphore's n permits. To change its size, deploy another n. While callers
// disagree on n, the semaphore has no more holders than the largest n in use.
//
// Tokens do not order the holders of permits among themselves. [Client.Inspect] shows the n that each
// holder gave.
func Permits(n int) LockOption {
	return func(r *request) {
		r.setKind(ledger.Permit)
		r.Limit = n
	}
}

func (r *request) setKind(kind ledger.Kind) {
	r.require(r.Kind == ledger.Exclusive || r.Kind == kind, "Shared and Permits exclude each other")
	r.Kind = kind
}

// Together locks these names as well, all or none, under one lease and one token.
// The order does not matter. In a Redis Cluster they need a common hash tag.
//
// It goes with [Shared], but not with [Permits]. A waiter queues only at the name that last refused
// it, so it may wait indefinitely for names that are never free at the same time.
func Together(names ...string) LockOption {
	return func(r *request) { r.together = append(r.together, names...) }
}

// Label sets what [Client.Inspect] shows as the holder. The default is the host's
// name and the process id.
func Label(label string) LockOption { return func(r *request) { r.Label = label } }

// MaxWaiters fails the call at once, with [ErrHeld], if n goroutines of this
// client are waiting for the name already. With 0 the call is a TryLock.
func MaxWaiters(n int) LockOption { return func(r *request) { r.MaxWaiters = n } }

// parse fills in and checks a request, of which only isTry and Guarded are set.
func (c *Client) parse(r *request, name string, opts []LockOption) *failure {
	r.Name, r.MaxWaiters = name, math.MaxInt
	r.Kind, r.TTL, r.Label, r.BestEffort = ledger.Exclusive, c.defaultTTL(), c.label, c.bestEffort
	for _, opt := range opts {
		r.require(opt != nil, "an option is nil")
		if opt != nil {
			opt(r)
		}
	}
	// An option only stores its value. Nothing is concluded from that before this point, since
	// a later option may replace it.
	r.isTry = r.isTry || r.waitGiven && r.waitAtMost == 0 || r.MaxWaiters == 0
	if r.invalid == nil {
		r.invalid = r.checkValues()
	}
	if r.invalid == nil {
		r.invalid = c.checkTTL(r.TTL, r.BestEffort)
	}
	r.TTL = r.TTL.Truncate(time.Millisecond)
	if r.invalid == nil {
		r.invalid = c.resolveKeys(r)
	}
	if r.invalid != nil {
		r.invalid.name = name
	}
	return r.invalid
}

func (r *request) checkValues() *failure {
	switch {
	case r.waitAtMost < 0:
		return configError("WaitAtMost(%v) is negative", r.waitAtMost)
	case r.MaxWaiters < 0:
		return configError("MaxWaiters(%d) is negative", r.MaxWaiters)
	case r.atMostGiven && r.AtMost <= 0:
		return configError("HoldAtMost(%v) must be positive", r.AtMost)
	case r.AtLeast < 0 || r.AtLeast > MaxHoldAtLeast:
		return configError("HoldAtLeast(%v) must be from 0 to %v", r.AtLeast, MaxHoldAtLeast)
	case r.atMostGiven && r.AtLeast > r.AtMost:
		return configError("HoldAtLeast(%v) is above HoldAtMost(%v)", r.AtLeast, r.AtMost)
	case r.Kind == ledger.Permit && (r.Limit < 1 || r.Limit > MaxPermits):
		return configError("Permits(%d) must be from 1 to %d", r.Limit, MaxPermits)
	case len(r.Label) > MaxNameBytes:
		return configError("the label has %d bytes, and may have %d", len(r.Label), MaxNameBytes)
	}
	return nil
}

func (c *Client) resolveKeys(r *request) *failure {
	if len(r.together) > MaxTogether {
		return configError("Together has %d names, and a lease may have %d", len(r.together), MaxTogether)
	}
	r.Keys = append(append(make([]string, 0, 1+len(r.together)), r.Name), r.together...)
	for i, name := range r.Keys {
		var err *failure
		r.Keys[i], err = c.key(name)
		if err != nil {
			return err
		}
	}
	slices.Sort(r.Keys)
	r.Keys = slices.Compact(r.Keys)
	layout := c.fleet.Layout()
	r.Shard = layout.Shard(r.Keys[0])
	switch {
	case len(r.Keys) > MaxTogether:
		return configError("Together makes %d names, and a lease may have %d", len(r.Keys), MaxTogether)
	case len(r.Keys) > 1 && r.Kind == ledger.Permit:
		return configError("Permits and Together exclude each other")
	case slices.ContainsFunc(r.Keys[1:], func(key string) bool { return layout.Shard(key) != r.Shard }):
		return configError("in a Redis Cluster, names locked together need a common hash tag, such as {order:7}:items")
	}
	return nil
}

// key returns the Redis key of a name.
func (c *Client) key(name string) (string, *failure) {
	switch {
	case name == "":
		return "", configError("a name is empty")
	case len(name) > MaxNameBytes:
		return "", configError("a name has %d bytes, and may have %d", len(name), MaxNameBytes)
	}
	key := c.prefix + name
	if strings.Contains(key, ledger.Namespace) {
		return "", configError("a name contains %q, which is reserved", ledger.Namespace)
	}
	return key, nil
}
