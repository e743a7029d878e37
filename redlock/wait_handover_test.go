package redlock_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

// relay sets up the moment for a hand-over: two goroutines of one client wait
// behind a rival, and the first unlocks as soon as it has won.
type relay struct {
	*rig.Rig
	client, rival *redlock.Client
	link          *testbed.Proxy

	first, second []redlock.LockOption
	keep          time.Duration // how long the first holds
}

func newRelay(t *testing.T) *relay {
	r := rig.New(t, 1, longTTL)
	client, links := r.Proxied(patient)
	return &relay{Rig: r, client: client, rival: r.Client(patient), link: links[0]}
}

// relayLeg is one run of a relay. The heir is still held.
type relayLeg struct {
	old, heir  *redlock.Lease
	oldUntil   time.Time
	handedOver bool
}

// run has the first unlock while no request can reach the master, so that only a
// hand-over can succeed.
func (r *relay) run(t *testing.T) (leg relayLeg) {
	t.Helper()
	gate := lockEverywhere(t, r.rival, "job")
	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	ctx, unlocked := rig.Context(t), make(chan error, 1)
	go func() {
		lease, err := r.client.Lock(ctx, "job", r.first...)
		if err == nil {
			time.Sleep(r.keep)
			leg.old = lease
			if r.first != nil { // a plain lease was handed off, and Until would spend the window on renewing it
				leg.oldUntil = lease.Until()
			}
			r.link.HoldRequests()
			leg.handedOver = lease.Unlock(impatient) == nil
		}
		unlocked <- err
	}()
	untilWaiters(t, r.client, "job", 1)
	second := startLock(ctx, r.client, "job", r.second...)
	untilWaiters(t, r.client, "job", 2)
	time.Sleep(time.Second) // the first offers again, now with tokens for the second
	mustUnlock(t, gate)
	require.NoError(t, <-unlocked)
	if leg.handedOver {
		second.won(t)
	}
	r.link.Release()
	leg.heir = second.won(t)
	require.Greater(t, leg.heir.Token(), leg.old.Token())
	return leg
}

// handOver repeats the relay until it fits in the window, which a busy machine may miss.
func (r *relay) handOver(t *testing.T) (leg relayLeg) {
	t.Helper()
	pollUntil(t, "a hold is handed over", func() bool {
		if leg = r.run(t); !leg.handedOver {
			mustUnlock(t, leg.heir)
		}
		return leg.handedOver
	})
	return leg
}

func TestHandOverGivesTheNextTokenWithNoRoundTrip(t *testing.T) {
	t.Parallel()
	r := newRelay(t)
	r.first = []redlock.LockOption{redlock.ManualRenewal()}
	r.second = r.first
	leg := r.handOver(t)
	require.Equal(t, leg.old.Token()+1, leg.heir.Token())
	require.Equal(t, leg.oldUntil, leg.heir.Until(), "validity is inherited")
}

func TestHandOverLeavesTheOldLeasePowerless(t *testing.T) {
	t.Parallel()
	r := newRelay(t)
	r.first = []redlock.LockOption{redlock.ManualRenewal()}
	r.second = r.first
	leg := r.handOver(t)

	require.ErrorIs(t, context.Cause(leg.old.Context()), redlock.ErrReleased)
	require.ErrorIs(t, leg.old.Extend(t.Context()), redlock.ErrLost)
	require.Equal(t, leg.oldUntil, leg.heir.Until(), "the old lease renewed the hold")
	_, err := leg.old.Detach()
	require.ErrorIs(t, err, redlock.ErrReleased)
	mustUnlock(t, leg.old)
	_, err = r.client.TryLock(context.WithoutCancel(leg.old.Context()), "job", redlock.Reentrant())
	require.ErrorIs(t, err, redlock.ErrHeld)

	requireHeld(t, r.rival, "job")
	require.NoError(t, leg.heir.Extend(t.Context()))
}

func TestHandOverStaysInsideItsReservedTokens(t *testing.T) {
	t.Parallel()
	r := newRelay(t)
	r.first = []redlock.LockOption{redlock.ManualRenewal()}
	r.second = r.first
	leg := r.handOver(t)
	top, err := r.Masters[0].Admin().HGet(t.Context(), ledger.Layout{}.Ledger(0), ledger.Namespace+"top").Int64()
	require.NoError(t, err)
	require.GreaterOrEqual(t, top, leg.heir.Token(), "a client with a slow clock could be given this token again")
	mustUnlock(t, leg.heir)
	require.Greater(t, lockEverywhere(t, r.rival, "job").Token(), leg.heir.Token())
}

func TestHandOverShowsTheHeirsTokenToInspect(t *testing.T) {
	t.Parallel()
	r := newRelay(t)
	heir := r.handOver(t).heir
	untilView(t, r.rival, "job", func(info redlock.LockInfo) bool {
		return len(info.Holders) == 1 && info.Holders[0].Token == heir.Token()
	})
}

func TestHandOverIsRefused(t *testing.T) {
	t.Parallel()
	one := func(opt redlock.LockOption) []redlock.LockOption { return []redlock.LockOption{opt} }
	atLeast := one(redlock.HoldAtLeast(time.Millisecond))
	for name, c := range map[string]relay{
		"to another TTL":      {second: one(redlock.TTL(longTTL / 2))},
		"to a reader":         {second: one(redlock.Shared())},
		"to a permit":         {second: one(redlock.Permits(2))},
		"to HoldAtLeast":      {second: atLeast},
		"from HoldAtLeast":    {first: atLeast},
		"between HoldAtLeast": {first: atLeast, second: atLeast},
		"after the window":    {keep: 5 * time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRelay(t)
			r.first, r.second, r.keep = c.first, c.second, c.keep
			for range 5 {
				leg := r.run(t)
				require.False(t, leg.handedOver)
				mustUnlock(t, leg.heir)
			}
		})
	}
}

func TestHandOverStarvesNoClientAndTokensRise(t *testing.T) {
	t.Parallel()
	const turnsEach = 20
	r := rig.New(t, 3, longTTL)
	ctx, stop := context.WithCancel(rig.Context(t))
	defer stop()
	var inside, token atomic.Int64
	section := func(ctx context.Context) error {
		lease, _ := redlock.FromContext(ctx)
		assert.EqualValues(t, 1, inside.Add(1), "two holders")
		assert.Less(t, token.Swap(lease.Token()), lease.Token())
		inside.Add(-1)
		return nil
	}
	var hot sync.WaitGroup
	for range 2 {
		c := r.Client(patient)
		for range 4 {
			hot.Go(func() {
				for c.Do(ctx, "job", section) == nil {
				}
			})
		}
	}
	lone := r.Client(patient)
	for range turnsEach {
		assert.NoError(t, lone.Do(ctx, "job", section))
	}
	stop()
	hot.Wait()
}
