package elect_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
	"github.com/quorate/quorate/redlock/elect"
)

const name = "leader"

func newRig(t *testing.T, masters int) (*rig.Rig, context.Context) {
	t.Parallel()
	return rig.New(t, masters, redlock.DefaultMaxTTL), rig.Context(t)
}

// candidate is a running Elector that reports each term's context.
type candidate struct {
	*elect.Elector
	terms chan context.Context
	ended chan error
}

func stand(ctx context.Context, client *redlock.Client, opts ...elect.Option) *candidate {
	c := &candidate{elect.New(client, name, opts...), make(chan context.Context, 16), make(chan error, 1)}
	go func() {
		c.ended <- c.Run(ctx, func(ctx context.Context) error {
			c.terms <- ctx
			<-ctx.Done()
			return ctx.Err()
		})
	}()
	return c
}

func (c *candidate) nextTerm(t *testing.T) context.Context {
	t.Helper()
	select {
	case term := <-c.terms:
		return term
	case err := <-c.ended:
		t.Fatalf("Run returned: %v", err)
		return nil
	}
}

func token(term context.Context) int64 {
	lease, _ := redlock.FromContext(term)
	return lease.Token()
}

func TestResignPassesTheLeadToOneWhoWaits(t *testing.T) {
	r, ctx := newRig(t, 1)
	client := r.Client()
	watcher := elect.New(client, name)
	_, err := watcher.Leader(ctx)
	require.ErrorIs(t, err, elect.ErrNoLeader)

	a := stand(ctx, r.Client(), elect.WithID("a"))
	first := a.nextTerm(t)
	ctxB, stopB := context.WithCancel(ctx)
	defer stopB()
	b := stand(ctxB, r.Client(), elect.WithID("b"))
	require.Eventually(t, func() bool {
		info, err := client.Inspect(ctx, name)
		return err == nil && info.Waiters == 1
	}, rig.Patience, time.Millisecond)
	b.Resign()
	require.NoError(t, a.IsLeader(ctx))
	require.ErrorIs(t, b.IsLeader(ctx), elect.ErrNotLeader)

	a.Resign()
	require.ErrorIs(t, a.IsLeader(ctx), elect.ErrNotLeader)
	require.ErrorIs(t, context.Cause(first), elect.ErrResigned)
	second := b.nextTerm(t)
	leader, err := watcher.Leader(ctx)
	require.NoError(t, err)
	require.Equal(t, "b", leader.Label)
	require.Equal(t, token(second), leader.Token)

	stopB()
	require.ErrorIs(t, <-b.ended, context.Canceled)
	require.Greater(t, token(a.nextTerm(t)), token(second))
}

func TestCutOffLeaderStepsDownFirstAndCampaignsAgain(t *testing.T) {
	r, ctx := newRig(t, 3)
	client, links := r.Proxied()
	a := stand(ctx, client, elect.WithTTL(time.Second))
	first := a.nextTerm(t)
	for _, link := range links {
		link.Cut()
	}
	ctxB, stopB := context.WithCancel(ctx)
	defer stopB()
	second := stand(ctxB, r.Client()).nextTerm(t)
	require.ErrorIs(t, a.IsLeader(ctx), elect.ErrNotLeader)
	require.ErrorIs(t, context.Cause(first), redlock.ErrLost)
	_, err := a.Leader(ctx)
	require.ErrorIs(t, err, redlock.ErrNoQuorum)

	for _, link := range links {
		link.Heal()
	}
	stopB()
	require.Greater(t, token(a.nextTerm(t)), token(second))
}

func TestTermsNeverOverlap(t *testing.T) {
	const candidates, termsEach = 4, 20
	r, ctx := newRig(t, 3)
	var leaders, lastToken atomic.Int64
	ended := make(chan error, candidates)
	for range candidates {
		e, terms := elect.New(r.Client(), name), 0
		go func() {
			ended <- e.Run(ctx, func(ctx context.Context) error {
				assert.EqualValues(t, 1, leaders.Add(1))
				defer leaders.Add(-1)
				assert.Less(t, lastToken.Swap(token(ctx)), token(ctx))
				if terms++; terms < termsEach {
					e.Resign()
					assert.ErrorIs(t, e.IsLeader(ctx), elect.ErrNotLeader)
				}
				time.Sleep(time.Millisecond) // winding down is still part of the term
				return nil
			})
		}()
	}
	for range candidates {
		require.NoError(t, <-ended)
	}
}

func TestHowRunEnds(t *testing.T) {
	r, ctx := newRig(t, 1)
	client := r.Client()
	e := elect.New(client, name)
	anotherLock := fmt.Errorf("another lock: %w", redlock.ErrLost)
	require.Equal(t, anotherLock, e.Run(ctx, func(context.Context) error { return anotherLock }))
	require.Panics(t, func() { _ = e.Run(ctx, func(context.Context) error { panic("boom") }) })
	require.ErrorIs(t, e.IsLeader(ctx), elect.ErrNotLeader)
	require.ErrorContains(t, e.Run(ctx, func(context.Context) error { return e.Run(ctx, nil) }), "running already")
	require.ErrorIs(t, elect.New(client, "").Run(ctx, nil), redlock.ErrConfig)
	require.ErrorIs(t, elect.New(client, name, elect.WithTTL(time.Hour)).Run(ctx, nil), redlock.ErrConfig)

	ended := make(chan error, 1)
	go func() { ended <- e.Run(ctx, nil) }()
	require.Eventually(t, func() bool { return e.IsLeader(ctx) == nil }, rig.Patience, time.Millisecond)
	require.NoError(t, client.Close())
	require.ErrorIs(t, <-ended, redlock.ErrClosed)
}
