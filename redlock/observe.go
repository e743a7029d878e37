package redlock

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/quorate/quorate/internal/master"
)

// Observer is told what a client does; package redlockotel has one. Its methods
// are called from many goroutines, and must return quickly.
type Observer interface {
	// Waited is called as Lock, TryLock, Do or Resume has its lease or fails, with
	// the caller's context.
	Waited(ctx context.Context, event WaitEvent)
	// Held is called once per lease when it ends, with the values of the context
	// that it was taken with.
	Held(ctx context.Context, event HoldEvent)
	// MasterChanged is called with a master's first known state and each change.
	MasterChanged(event MasterEvent)
}

// WaitEvent is the end of a wait for a lock.
type WaitEvent struct {
	Name  string
	Kind  Kind
	Began time.Time
	Lease *Lease // nil if the wait failed
	Err   error
}

// HoldEvent is the end of a lease.
type HoldEvent struct {
	Name  string
	Kind  Kind
	Began time.Time
	Token int64
	Cause error // matches ErrReleased, ErrLost or ErrClosed
}

// MasterEvent is a change in whether a master can vote.
type MasterEvent struct {
	Addr  string
	State MasterState
	Err   error // the reason; nil for Voting
}

// health is what has been reported of the masters, so that nothing is said twice.
type health struct {
	states     [MaxMasters]MasterState // each touched only by its master's heartbeat
	lastWaitAt atomic.Int64
}

func (c *Client) noteHealth(index int, fault error) {
	was, state, addr := c.health.states[index], stateOf(fault), c.fleet.Names()[index]
	if state == was {
		return
	}
	switch c.health.states[index] = state; {
	case state == Voting && was != "":
		c.logger.Info("redlock: master is voting", "master", addr)
	case state == Quarantined:
		c.logger.Info("redlock: master is not voting yet", "master", addr, "reason", fault.Error())
	case state != Voting:
		c.logger.Warn("redlock: master cannot vote", "master", addr, "reason", fault.Error())
	}
	if c.observer != nil {
		c.observer.MasterChanged(MasterEvent{Addr: addr, State: state, Err: fault})
	}
}

// logWaitEvery bounds the log, however many goroutines wait.
const logWaitEvery = 15 * time.Second

func (c *Client) logWait(why *failure) {
	now, last := int64(master.Monotonic(time.Now())), c.health.lastWaitAt.Load()
	if (last == 0 || time.Duration(now-last) > logWaitEvery) && c.health.lastWaitAt.CompareAndSwap(last, now) {
		c.logger.Warn("redlock: waiting for a majority of masters", "reason", why.Error())
	}
}

func (c *Client) reportEnd(l *Lease) {
	ctx := context.WithoutCancel(l.values)
	if errors.Is(l.cause, ErrLost) {
		c.logger.WarnContext(ctx, "redlock: lease lost", "token", l.token, "reason", l.cause.Error())
	}
	if c.observer != nil {
		c.observer.Held(ctx, HoldEvent{Name: l.name, Kind: kindOf(l.hold.kind), Began: l.since, Token: l.token, Cause: l.cause})
	}
}
