package redlock_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

func pollUntil(t *testing.T, what string, done func() bool) {
	t.Helper()
	for end := time.Now().Add(rig.Patience); !done(); time.Sleep(5 * time.Millisecond) {
		require.True(t, time.Now().Before(end), "gave up waiting until %s", what)
	}
}

func receiveFrom[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(rig.Patience):
		require.FailNow(t, "gave up waiting on a channel")
	}
	return value
}

func inBackground(call func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- call() }()
	return result
}

// untilView waits until all masters that answer agree on a name, and want accepts it.
func untilView(t *testing.T, c *redlock.Client, name string, want func(redlock.LockInfo) bool) (info redlock.LockInfo) {
	t.Helper()
	pollUntil(t, "the masters show what is expected of "+name, func() bool {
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

func untilWaiters(t *testing.T, c *redlock.Client, name string, n int) {
	t.Helper()
	untilView(t, c, name, func(info redlock.LockInfo) bool { return info.Waiters == n })
}

func untilHolders(t *testing.T, c *redlock.Client, name string, n int) []redlock.Holder {
	t.Helper()
	return untilView(t, c, name, func(info redlock.LockInfo) bool {
		return len(info.Holders) == n && info.Masters[0].Votes == n
	}).Holders
}

// untilTaken waits until the job's plain key is on all these masters.
func untilTaken(t *testing.T, masters ...*testbed.Process) {
	t.Helper()
	for _, m := range masters {
		pollUntil(t, "the key is there", func() bool { return hasKey(t, m, job) })
	}
}

// untilFree waits until the job's plain key is on none of these masters.
func untilFree(t *testing.T, masters ...*testbed.Process) {
	t.Helper()
	for _, m := range masters {
		pollUntil(t, "the key is gone", func() bool { return !hasKey(t, m, job) })
	}
}

func untilAllVote(t *testing.T, c *redlock.Client) {
	t.Helper()
	pollUntil(t, "every master votes", func() bool {
		status, err := c.Status(t.Context())
		require.NoError(t, err)
		return status.Voting == len(status.Masters)
	})
}

// untilRenewed waits until the lease has outlived all the validity that it has now.
func untilRenewed(t *testing.T, lease *redlock.Lease) {
	t.Helper()
	end := lease.Until()
	pollUntil(t, "the old validity has passed", func() bool { return time.Now().After(end) })
	require.NoError(t, lease.Err())
}
