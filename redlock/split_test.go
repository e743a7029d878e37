package redlock_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

func TestOneOfThreeNewDistantClientsRunsTheJob(t *testing.T) {
	t.Parallel()
	const distance = 170 * time.Millisecond
	r := rig.New(t, 3, redlock.DefaultMaxTTL)
	var runs atomic.Int64
	var calls []<-chan error
	start := make(chan struct{})
	for home := range r.Masters {
		c, links := r.Proxied()
		for i, link := range links {
			if i != home {
				link.Delay(distance)
			}
		}
		calls = append(calls, inBackground(func() error {
			<-start
			return c.Do(rig.Context(t), job, func(context.Context) error {
				runs.Add(1)
				return nil
			}, redlock.WaitAtMost(0), redlock.HoldAtLeast(time.Hour))
		}))
	}
	close(start)
	for _, call := range calls {
		if err := receiveFrom(t, call); err != nil {
			requireVerdict(t, err, redlock.ErrHeld)
		}
	}
	require.EqualValues(t, 1, runs.Load())
}

// leaveStrayVote stores the vote of a try that has died before it could give that back.
func leaveStrayVote(t *testing.T, r *rig.Rig, master int) {
	t.Helper()
	stray := v1Entry{id: fmt.Sprintf("%022d", master), deadline: farAhead, token: 1}
	onMasters(t, r.Masters[master:master+1], "hset", ledgerKey, job, v1SingleVote(stray)[job])
}

func TestSplitThatNobodyWinsIsNotHeld(t *testing.T) {
	t.Parallel()
	for name, wait := range map[string]time.Duration{"a try": 0, "a wait": 2 * time.Second} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// With two masters, each round hears them all, however slow one is.
			r := rig.New(t, 2, redlock.DefaultMaxTTL)
			leaveStrayVote(t, r, 0)
			c, links := linked(t, r)
			links[0].Delay(20 * time.Millisecond)
			_, err := c.Lock(rig.Context(t), job, redlock.WaitAtMost(wait))
			requireVerdict(t, err, redlock.ErrNoQuorum)
			_, known := redlock.HolderOf(err)
			require.False(t, known)
		})
	}
}
