package compat

import (
	"fmt"
	"net/rpc"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/compat/testdata/driver"
	"github.com/quorate/quorate/redlock"
)

// client is a client of either version. A command is the name of a method of
// driver.Driver, which also gives the types of its argument and reply.
type client struct {
	t      *testing.T
	rpc    *rpc.Client
	closed bool
}

// call runs a command. Any goroutine may use it.
func call[Reply, Arg any](c *client, command string, arg Arg) (Reply, error) {
	var reply Reply
	err := c.rpc.Call("Driver."+command, arg, &reply)
	return reply, driver.DecodeError(err)
}

// ask returns the reply to a command that must succeed.
func ask[Reply, Arg any](c *client, command string, arg Arg) Reply {
	c.t.Helper()
	reply, err := call[Reply](c, command, arg)
	require.NoError(c.t, err, "%s %+v", command, arg)
	return reply
}

// try runs a command, and drops its reply. Any goroutine may use it.
func (c *client) try(command string, arg any) error {
	return driver.DecodeError(c.rpc.Call("Driver."+command, arg, nil))
}

// do runs a command that must succeed.
func (c *client) do(command string, arg any) {
	c.t.Helper()
	require.NoError(c.t, c.try(command, arg), "%s %+v", command, arg)
}

// fails runs a command that must fail with want.
func (c *client) fails(want error, command string, arg any) {
	c.t.Helper()
	require.ErrorIs(c.t, c.try(command, arg), want, "%s %+v", command, arg)
}

func (c *client) close() {
	if !c.closed {
		c.closed = true
		c.do("Close", driver.None{})
	}
}

func (c *client) lock(request driver.Request) driver.Lease {
	c.t.Helper()
	return ask[driver.Lease](c, "Lock", request)
}

// cycle locks and unlocks a name, and returns the token.
func (c *client) cycle(name string) int64 {
	c.t.Helper()
	lease := c.lock(driver.Request{Name: name})
	c.do("Unlock", lease)
	return lease.Token
}

// beginLock starts to wait for a lock, and returns a function that waits for the lease.
func (c *client) beginLock(request driver.Request) func() driver.Lease {
	var lease driver.Lease
	pending := c.rpc.Go("Driver.Lock", request, &lease, nil)
	return func() driver.Lease {
		c.t.Helper()
		<-pending.Done
		require.NoError(c.t, pending.Error, "Lock %+v", request)
		return lease
	}
}

// awaitInfo waits until a name has that many holders and waiters.
func (c *client) awaitInfo(name string, holders, waiters int) (info driver.LockInfo) {
	c.t.Helper()
	require.NoError(c.t, testbed.Await(c.t.Context(), func() error {
		info = ask[driver.LockInfo](c, "Inspect", name)
		if len(info.Holders) != holders || info.Waiters != waiters {
			return fmt.Errorf("want %d holders and %d waiters of %s, got %+v", holders, waiters, name, info)
		}
		return nil
	}))
	return info
}

func (c *client) status() []driver.MasterStatus {
	c.t.Helper()
	return ask[[]driver.MasterStatus](c, "Status", driver.None{})
}

// awaitAllVoting ends every master's quarantine. One Ready waits only for a majority.
func (c *client) awaitAllVoting() {
	c.t.Helper()
	require.NoError(c.t, testbed.Await(c.t.Context(), func() error {
		c.do("Ready", driver.None{})
		for i, master := range c.status() {
			if master.State != redlock.Voting {
				return fmt.Errorf("master %d is %+v", i, master)
			}
		}
		return nil
	}))
}
