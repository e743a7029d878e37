package redlock_test

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

const (
	// waitLongTTL outlasts any test, so nothing comes free by expiry.
	waitLongTTL = time.Minute
	// waitShortestPoll is the soonest that a waiter's timer makes it ask again.
	waitShortestPoll = 100 * time.Millisecond
	// waitClockError is above what two clients' estimates of cluster time differ by.
	waitClockError = 100 * time.Millisecond
)

// waitRig makes clients with a round timeout that a busy machine does not reach.
type waitRig struct{ *rig.Rig }

var waitPatiently = redlock.WithRoundTimeout(15 * time.Second)

func waitNewRig(t *testing.T, n int, maxTTL time.Duration) waitRig {
	t.Helper()
	return waitRig{rig.New(t, n, maxTTL)}
}

func (r waitRig) Client(opts ...redlock.Option) *redlock.Client {
	return r.Rig.Client(append([]redlock.Option{waitPatiently}, opts...)...)
}

func (r waitRig) Proxied() (*redlock.Client, []*testbed.Proxy) { return r.Rig.Proxied(waitPatiently) }

// waitCall is a Lock that runs in the background.
type waitCall struct {
	done   chan struct{}
	cancel context.CancelFunc
	lease  *redlock.Lease
	err    error
}

func waitStart(ctx context.Context, c *redlock.Client, name string, opts ...redlock.LockOption) *waitCall {
	ctx, cancel := context.WithTimeout(ctx, rig.Patience)
	call := &waitCall{done: make(chan struct{}), cancel: cancel}
	go func() {
		defer close(call.done)
		defer cancel()
		call.lease, call.err = c.Lock(ctx, name, opts...)
	}()
	return call
}

// waitQueue starts a Lock, and returns once it is the nth waiter that c can see and
// any later one will rank behind it.
func waitQueue(t *testing.T, c *redlock.Client, name string, nth int, opts ...redlock.LockOption) *waitCall {
	t.Helper()
	call := waitStart(t.Context(), c, name, opts...)
	waitForWaiters(t, c, name, nth)
	time.Sleep(waitClockError)
	return call
}

func (call *waitCall) won(t *testing.T) *redlock.Lease {
	t.Helper()
	<-call.done
	require.NoError(t, call.err)
	return call.lease
}

func (call *waitCall) returned() bool {
	select {
	case <-call.done:
		return true
	default:
		return false
	}
}

// waitInOrder unlocks each call's lease in turn, and fails if one overtakes.
func waitInOrder(t *testing.T, calls ...*waitCall) {
	t.Helper()
	var token int64
	for i, call := range calls {
		waitUntil(t, "a waiter wins", func() bool {
			for j, later := range calls[i+1:] {
				require.False(t, later.returned(), "waiter %d overtook waiter %d", i+1+j, i)
			}
			return call.returned()
		})
		lease := call.won(t)
		require.Greater(t, lease.Token(), token)
		token = lease.Token()
		waitUnlock(t, lease)
	}
}

func waitUntil(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for end := time.Now().Add(rig.Patience); !holds(); time.Sleep(2 * time.Millisecond) {
		require.True(t, time.Now().Before(end), "gave up waiting until %s", what)
	}
}

// waitMostly repeats a trial that a busy machine can spoil, until it has succeeded
// several times in a row. What works only now and then does not get that far.
func waitMostly(t *testing.T, what string, trial func() bool) {
	t.Helper()
	const needed = 5
	inARow := 0
	waitUntil(t, what, func() bool {
		inARow++
		if !trial() {
			inARow = 0
		}
		return inARow == needed
	})
}

// waitForView waits until all masters that answer agree on a name, and want accepts it.
func waitForView(t *testing.T, c *redlock.Client, name string, want func(redlock.LockInfo) bool) (info redlock.LockInfo) {
	t.Helper()
	waitUntil(t, "the masters show what is expected of "+name, func() bool {
		var err error
		info, err = c.Inspect(t.Context(), name)
		views := map[[2]int]bool{}
		for _, view := range info.Masters {
			if view.Err == nil {
				views[[2]int{view.Votes, view.Waiters}] = true
			}
		}
		return err == nil && len(views) == 1 && want(info)
	})
	return info
}

func waitForWaiters(t *testing.T, c *redlock.Client, name string, n int) {
	t.Helper()
	waitForView(t, c, name, func(info redlock.LockInfo) bool { return info.Waiters == n })
}

// waitHold takes a lock, and returns once no master lags behind the others.
func waitHold(t *testing.T, c *redlock.Client, name string, opts ...redlock.LockOption) *redlock.Lease {
	t.Helper()
	lease, err := c.Lock(rig.Context(t), name, opts...)
	require.NoError(t, err)
	waitUntil(t, "every master has the vote", func() bool {
		info, err := c.Inspect(t.Context(), name)
		require.NoError(t, err)
		for _, holder := range info.Holders {
			if holder.Token == lease.Token() && len(holder.Masters) == len(info.Masters) {
				return true
			}
		}
		// A renewal also fills in a master that a rival's vote had blocked.
		require.NoError(t, lease.Extend(t.Context()))
		return false
	})
	return lease
}

func waitUnlock(t *testing.T, leases ...*redlock.Lease) {
	t.Helper()
	for _, lease := range leases {
		require.NoError(t, lease.Unlock(rig.Context(t)))
	}
}

func waitRefused(t *testing.T, c *redlock.Client, name string, opts ...redlock.LockOption) {
	t.Helper()
	_, err := c.TryLock(rig.Context(t), name, opts...)
	require.ErrorIs(t, err, redlock.ErrHeld)
}

// waitStat returns the number that a field of INFO begins with, or 0 if it is absent.
func waitStat(t *testing.T, node testbed.Node, section, field string) int {
	t.Helper()
	text, err := testbed.Info(t.Context(), node, section, field)
	require.NoError(t, err)
	if text == "" {
		return 0
	}
	text, _, _ = strings.Cut(strings.TrimPrefix(text, "calls="), ",")
	n, err := strconv.Atoi(text)
	require.NoError(t, err)
	return n
}

func waitChannels(t *testing.T, node testbed.Node) []string {
	t.Helper()
	channels, err := node.Admin().PubSubChannels(t.Context(), "*").Result()
	require.NoError(t, err)
	return channels
}

func waitNames(prefix string, n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = fmt.Sprint(prefix, i)
	}
	return names
}

func waitEach(links []*testbed.Proxy, do func(*testbed.Proxy)) {
	for _, link := range links {
		do(link)
	}
}
