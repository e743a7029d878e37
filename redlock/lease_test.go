package redlock_test

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

type requestID struct{}

func TestLeaseOutlivesTheContextOfLockAndEndsOnUnlock(t *testing.T) {
	t.Parallel()
	c := rig.New(t, 1, longTTL).Client()
	ctx, cancel := context.WithCancel(context.WithValue(t.Context(), requestID{}, 7))
	lease, err := c.Lock(ctx, job)
	cancel()
	require.NoError(t, err)
	require.NoError(t, lease.Context().Err())
	require.Equal(t, 7, lease.Context().Value(requestID{}))
	require.Equal(t, job, lease.Name())
	carried, _ := redlock.FromContext(lease.Context())
	require.Same(t, lease, carried)

	require.NoError(t, lease.Unlock(t.Context()))
	require.ErrorIs(t, context.Cause(lease.Context()), redlock.ErrReleased)
	requireVerdict(t, lease.Extend(t.Context()), redlock.ErrLost)

	mustLock(t, c, job)
	require.NoError(t, lease.Unlock(t.Context()), "a second Unlock is harmless")
	requireVerdict(t, tryErr(t, c, job), redlock.ErrHeld)
}

func TestValidityRunsFromTheStartOfTheRoundLessDrift(t *testing.T) {
	t.Parallel()
	const validity = longTTL - longTTL/100 - 2*time.Millisecond
	c, links := linked(t, rig.New(t, 1, longTTL), patient)
	var lease *redlock.Lease
	acquire := func() (err error) {
		lease, err = c.TryLock(t.Context(), job)
		return err
	}
	check := func(op string, round func() error) {
		trap, before := links[0].HoldReplyTo(onWire(op)), time.Now()
		result := inBackground(round)
		receiveFrom(t, trap.Sprung())
		sent := time.Now()
		trap.Release()
		require.NoError(t, receiveFrom(t, result))
		require.WithinRange(t, lease.Until(), before.Add(validity), sent.Add(validity))
	}
	check(opAcquire, acquire)
	check(opRenew, func() error { return lease.Extend(t.Context()) })
}

func TestGrantsThatComeTooLateGiveNoLease(t *testing.T) {
	t.Parallel()
	for when, delay := range map[string]time.Duration{"after validity": shortTTL * 8 / 10, "after the TTL": shortTTL * 11 / 10} {
		t.Run(when, func(t *testing.T) {
			t.Parallel()
			c, links := linked(t, rig.New(t, 1, shortTTL), patient, wideDrift)
			trap := links[0].HoldReplyTo(onWire(opAcquire))
			try := inBackground(func() error { return tryErr(t, c, job) })
			receiveFrom(t, trap.Sprung())
			time.AfterFunc(delay, trap.Release)
			requireVerdict(t, receiveFrom(t, try), redlock.ErrNoQuorum)
		})
	}
}

func TestLeaseWonAfterALongWaitIsFull(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, shortTTL)
	free := time.Now().Add(3 * shortTTL)
	onMasters(t, r.Masters, "set", job, "another's", "px", 3*shortTTL.Milliseconds())
	lease := mustLock(t, r.Client(), job, redlock.ManualRenewal())
	// The winning round began at most a round timeout before the name was free.
	require.Greater(t, lease.Until().Sub(free), shortTTL/2)
}

func TestSilencedHolderIsToldBeforeARivalWins(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3, 2*shortTTL)
	holder, links := linked(t, r, wideDrift, patient)
	// Only the context is watched: the other methods read the clock themselves.
	held := mustLock(t, holder, job).Context()
	for _, link := range links {
		link.Blackhole()
		defer link.Heal()
	}
	mustLock(t, r.Client(), job)
	requireVerdict(t, context.Cause(held), redlock.ErrLost)
}

func TestLossIsFinal(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, shortTTL)
	expired := mustLock(t, r.Client(), job, redlock.ManualRenewal())
	require.Greater(t, nextToken(t, r.Client()), expired.Token())

	requireVerdict(t, expired.Extend(t.Context()), redlock.ErrLost)
	require.False(t, hasKey(t, r.Masters[0], job))
	requireVerdict(t, expired.Err(), redlock.ErrLost)
	requireVerdict(t, expired.Unlock(t.Context()), redlock.ErrLost)
}

func TestLostLeaseLeavesItsSuccessorAlone(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, 2*shortTTL)
	c := r.Client(patient)
	lost := mustLock(t, c, job, redlock.ManualRenewal(), redlock.TTL(shortTTL/2))
	successor := mustLock(t, c, job)
	requireVerdict(t, lost.Unlock(t.Context()), redlock.ErrLost)
	untilRenewed(t, successor)
	requireVerdict(t, tryErr(t, r.Client(patient), job), redlock.ErrHeld)
}

func TestHoldAtMostEndsARenewedLease(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, 2*shortTTL)
	before := time.Now()
	lease := mustLock(t, r.Client(patient), job, redlock.HoldAtMost(shortTTL*5/2))
	receiveFrom(t, lease.Context().Done())
	require.GreaterOrEqual(t, time.Since(before), shortTTL*5/2)
	requireVerdict(t, lease.Err(), redlock.ErrLost)
	require.ErrorContains(t, lease.Err(), "HoldAtMost")
	mustLock(t, r.Client(), job)
}

func TestGoroutinesShareAClientOptionsAndALease(t *testing.T) {
	t.Parallel()
	c, ctx := rig.New(t, 3, longTTL).Client(patient), rig.Context(t)
	opts := append(make([]redlock.LockOption, 0, 8), redlock.TTL(longTTL/2), redlock.HoldAtMost(longTTL))
	shared := mustLock(t, c, "shared", opts...)
	var inside atomic.Int32
	var workers sync.WaitGroup
	for range 16 {
		workers.Go(func() {
			for range 10 {
				assert.NoError(t, c.Do(ctx, job, func(context.Context) error {
					defer inside.Add(-1)
					assert.EqualValues(t, 1, inside.Add(1))
					runtime.Gosched()
					return nil
				}, opts...))
				if err := shared.Extend(ctx); err != nil {
					assert.ErrorIs(t, err, redlock.ErrReleased)
				}
				_, _, _ = shared.Until(), shared.Err(), shared.Context()
			}
			assert.NoError(t, shared.Unlock(ctx))
		})
	}
	workers.Wait()
}
