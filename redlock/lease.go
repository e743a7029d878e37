package redlock

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/quorate/quorate/clock"
	"github.com/quorate/quorate/internal/acquire"
	"github.com/quorate/quorate/internal/hold"
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/quorum"
)

// Lease is a lock that is held. It is safe for concurrent use. Once it has ended
// it is never valid again.
type Lease struct {
	hold    *liveHold
	name    string
	kind    ledger.Kind // as it was asked for
	token   int64
	since   time.Time
	values  context.Context // of the call that took it
	guarded bool            // its work runs under Do, so Close waits for it

	// Under hold.mu:
	cause   error           // why it ended
	until   time.Time       // set when it ends
	ctx     context.Context // made at first need
	cancels []context.CancelCauseFunc
}

func (h *liveHold) newLease(call *acquire.Call, now time.Time) *Lease {
	h.life.Enter(call.Guarded)
	h.Fleet.NoteToken(h.Claim.Vote.Token)
	lease := &Lease{hold: h, name: call.Name, kind: call.Kind, token: h.Claim.Vote.Token, since: now, values: call.Values, guarded: call.Guarded}
	h.leases = append(h.leases, lease)
	return lease
}

// end is called once, under hold.mu.
func (l *Lease) end(cause error, until time.Time) {
	l.cause, l.until = cause, until
	for _, cancel := range l.cancels {
		cancel(cause)
	}
}

// Name returns the name that was locked.
func (l *Lease) Name() string { return l.name }

// Token returns the fencing token. It is above the token of every earlier lease
// that this one excludes, and below 2^53. Send it with each write, and have the
// resource refuse a token lower than one it has seen.
func (l *Lease) Token() int64 { return l.token }

// Until returns when the lease's validity ends unless it is renewed. For a lease
// that was unlocked, that is when it was. It asks no master. Straight after a wait
// for the lock it may be only 2 to 3 s away; see [Lease.TTL]. To bound work by the
// lease, use [Lease.Context], which follows the renewals.
func (l *Lease) Until() time.Time {
	l.hold.mu.Lock()
	defer l.hold.mu.Unlock()
	if l.cause != nil {
		return l.until
	}
	return l.hold.life.Until()
}

// TTL returns how long the last grant or renewal was valid for, drift aside. It is not the time that
// is left; for that, see [Lease.Until].
//
// It is the TTL that was asked for, or the MaxTTL that the masters store if that is less. But a lock
// that was handed to a waiter is granted for 3 s at most, in case that waiter has died. The client
// renews it to the full TTL after 20 ms, and [Lease.Extend] does so at once.
func (l *Lease) TTL() time.Duration {
	l.hold.mu.Lock()
	defer l.hold.mu.Unlock()
	ttl := l.hold.life.TTL()
	if l.hold.life.HandedOff() {
		// A caller that compares Until with the whole TTL would take the lease to be running out.
		return min(ttl, ledger.HandOffLife)
	}
	return ttl
}

// Err returns nil while the lease is valid, and then an error that matches
// [ErrLost], [ErrReleased] or [ErrClosed]. It reads the clock, so it is right even
// straight after a pause, when the context may not have ended yet.
func (l *Lease) Err() (cause error) {
	l.hold.look(func(time.Time) { cause = l.cause })
	return cause
}

type leaseKey struct{}

// Context returns a context that ends when the lease does; [context.Cause] then
// returns what [Lease.Err] does. It has the values of the context that the lock
// was taken with, and the lease itself.
func (l *Lease) Context() (ctx context.Context) {
	l.hold.look(func(time.Time) {
		if l.ctx == nil {
			l.ctx = l.derive(context.WithoutCancel(l.values))
		}
		ctx = l.ctx
	})
	return ctx
}

// bind returns a context that ends with parent or with the lease.
func (l *Lease) bind(parent context.Context) context.Context {
	l.hold.mu.Lock()
	defer l.hold.mu.Unlock()
	return l.derive(parent)
}

func (l *Lease) derive(parent context.Context) context.Context {
	ctx, cancel := context.WithCancelCause(context.WithValue(parent, leaseKey{}, l))
	l.cancels = append(l.cancels, cancel)
	if l.cause != nil {
		cancel(l.cause)
	}
	return ctx
}

// FromContext returns the innermost lease that ctx comes from.
func FromContext(ctx context.Context) (*Lease, bool) {
	lease, ok := ctx.Value(leaseKey{}).(*Lease)
	return lease, ok
}

// Extend renews the lease for a full TTL from now. Only a lease with
// [ManualRenewal] needs it. After [ErrNoQuorum] the lease stands as it was, and
// Extend may be called again.
func (l *Lease) Extend(ctx context.Context) error {
	round := l.extend(ctx)
	cause := l.Err()
	if err := badList(l.hold.Fleet, l.name); cause == nil && err != nil {
		return err
	}
	if cause == nil && round.Outcome() != quorum.Won {
		return roundFailure(l.name, round).endedBy(ctx)
	}
	return l.unusable(cause)
}

// unusable returns the error for a call on a lease that has ended. ErrReleased is not one of the
// verdicts that every error must match, so ErrLost is added to it.
func (l *Lease) unusable(cause error) error {
	if errors.Is(cause, ErrReleased) {
		return fmt.Errorf("redlock: %q: %w: %w", l.name, ErrLost, cause)
	}
	return cause
}

// Unlock ends the lease and releases the lock. It returns [ErrLost] if the lease
// had been lost, or the release shows that a majority no longer had its vote, so that
// the work under it may not have been alone.
//
// The context bounds only the wait for a majority to confirm. After [ErrNoQuorum]
// the release goes on in the background. A second Unlock does nothing.
func (l *Lease) Unlock(ctx context.Context) error {
	h := l.hold
	var cause error
	var valid, unlocked time.Time
	var wasValid, downgraded bool
	var turnOf *acquire.Line
	sent := h.step(func(now time.Time) hold.Effects {
		at := slices.Index(h.leases, l)
		if at < 0 {
			return hold.Effects{}
		}
		cause, valid = l.cause, h.life.Valid()
		wasValid, unlocked = cause == nil, now
		if wasValid {
			l.end(ErrReleased, now)
		}
		h.leases = slices.Delete(h.leases, at, at+1)
		downgraded, turnOf = h.downgrade(now)
		return h.life.Leave(l.guarded)
	})
	verdict := cause
	switch {
	case downgraded:
		verdict = l.letReadersIn(ctx, turnOf, valid)
	case wasValid && sent.round != nil:
		verdict = l.awaitRelease(ctx, sent, valid)
	}
	// The report waits for the masters, since only their answers tell a release from a loss.
	if wasValid {
		outcome := ErrReleased
		if errors.Is(verdict, ErrLost) {
			outcome = verdict
		}
		h.client.reportEnd(l, outcome, unlocked)
	}
	return verdict
}

// awaitRelease waits for the masters' answers to a release, and returns Unlock's error. The lease
// would have been valid until the time valid.
func (l *Lease) awaitRelease(ctx context.Context, sent release, valid time.Time) error {
	// Twice the timeout leaves room to send it again after a reply that never came.
	round := sent.round.Await(ctx, 2**l.hold.client.roundTimeout)
	if err := l.goneEarly(round.Absent(), valid); err != nil {
		return err
	}
	if sent.spread != nil {
		select {
		case <-sent.spread:
		case <-ctx.Done():
		}
	}
	if round.Outcome() != quorum.Won {
		return (&failure{verdict: ErrNoQuorum, name: l.name, detail: "the release is not confirmed yet, and goes on in the background", round: round}).endedBy(ctx)
	}
	return nil
}

// goneEarly returns ErrLost if a majority lacked the vote while the lease should still be valid.
//
// Suppose that a step of the masters' clocks ends Alice's votes early, and Bob wins. Her release is
// her last chance to learn of that. If it said nothing, Do would return nil for work that was not
// alone. Once the time valid has passed, the votes may simply have expired, which shows nothing.
//
// Nor is a master among the lacking if a quarantine, or an earlier copy of the release, explains it.
func (l *Lease) goneEarly(lacking quorum.Set, valid time.Time) error {
	if lacking.Len() < l.hold.Fleet.Majority() || clock.Passed(time.Now(), valid) {
		return nil
	}
	return &failure{verdict: ErrLost, name: l.name, detail: "its votes had gone before their time, as after a step of a master's clock or a loss of its data"}
}
