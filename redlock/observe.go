package redlock

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/quorate/quorate/internal/faults"
	"github.com/quorate/quorate/internal/safety"
	"github.com/quorate/quorate/internal/server"
)

// Observer is told what a client does; package redlockotel has one. Its methods
// are called from many goroutines, and must return quickly.
type Observer interface {
	// Waited is called when Lock, TryLock, Do or Resume gets its lease or fails, with the caller's
	// context. This is the call that tells of a lease's beginning. It also comes if there was no wait.
	//
	// It is not called for a call that is refused outright: for its arguments, by a closed client, or
	// because its context had already ended.
	Waited(ctx context.Context, event WaitEvent)
	// Held is called when a lease ends, not when it begins. It comes once for each lease, and says for
	// how long it was held. The context has the values of the one that the lock was taken with. For a
	// lease that is unlocked, the call comes as Unlock returns, since the release may show that the
	// lease had been lost.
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
	Ended time.Time // before any wait for the release
	Token int64
	Cause error // matches ErrReleased, ErrLost or ErrClosed
}

// MasterEvent is a change in whether a master can vote.
type MasterEvent struct {
	Addr  string
	State MasterState
	Cause Cause // empty for Voting
	Err   error // the reason; nil for Voting
}

// health is what has been reported of the masters, so that nothing is said twice.
type health struct {
	last       [MaxMasters]MasterEvent // each touched only by its master's heartbeat
	saidPair   [MaxMasters]bool        // likewise
	lastWaitAt atomic.Int64
	lowLimit   atomic.Int64 // the stored MaxTTL that was last said to be below the client's
}

func (c *Client) noteHealth(index int, fault error) {
	c.noteLimit(c.fleet.TTLCap())
	c.notePair(index)
	was := c.health.last[index]
	now := MasterEvent{Addr: c.fleet.Masters()[index].Name, State: stateOf(fault), Cause: Cause(faults.CauseOf(fault)), Err: public(fault)}
	// One quarantine may be reported under several causes in turn, and only the first is passed on.
	if now.State == was.State && (now.Cause == was.Cause || now.State == Quarantined) {
		return
	}
	c.health.last[index] = now
	switch {
	case now.State == Voting && was.State != "":
		c.logger.Info("redlock: master is voting", "master", now.Addr)
	case now.State == Quarantined:
		c.logger.Info("redlock: master is not voting yet", "master", now.Addr, "cause", now.Cause, "reason", fault.Error())
	case now.State != Voting:
		c.logger.Warn("redlock: master cannot vote", "master", now.Addr, "cause", now.Cause, "reason", fault.Error())
	}
	if c.observer != nil {
		c.observer.MasterChanged(now)
	}
}

// notePair says once that a master cannot vote while its one replica is away.
func (c *Client) notePair(index int) {
	m := c.fleet.Masters()[index]
	if !c.health.saidPair[index] && errors.Is(m.Warning(), safety.ErrPair) {
		c.health.saidPair[index] = true
		c.logger.Warn("redlock: master depends on one replica", "master", m.Name, "reason", safety.ErrPair.Error())
	}
}

// noteLimit says once that leases are valid for less than the client's MaxTTL allows.
func (c *Client) noteLimit(stored time.Duration) {
	if stored == 0 || stored >= c.maxTTL {
		return
	}
	said := c.health.lowLimit.Swap(int64(stored))
	if said != int64(stored) {
		c.logger.Warn("redlock: the masters store a lower MaxTTL, so no lease is valid for longer between renewals", "stored", stored,
			"mend", fmt.Sprintf("give this client that MaxTTL, or all clients this one's and run `redlock init --max-ttl %v`", c.maxTTL))
	}
}

// logWaitEvery bounds the log, however many goroutines wait.
const logWaitEvery = 15 * time.Second

func (c *Client) logWait(why *failure) {
	now, last := int64(server.Monotonic(time.Now())), c.health.lastWaitAt.Load()
	if last != 0 && time.Duration(now-last) <= logWaitEvery {
		return
	}
	first := c.health.lastWaitAt.CompareAndSwap(last, now)
	if first {
		c.logger.Warn("redlock: waiting for a majority of masters", "reason", why.Error())
	}
}

// reportEnd is called once for each lease, and is the only place that tells of a loss.
func (c *Client) reportEnd(l *Lease, cause error, ended time.Time) {
	if errors.Is(cause, ErrLost) {
		c.logger.WarnContext(context.WithoutCancel(l.values), "redlock: lease lost", "token", l.token, "reason", cause.Error())
	}
	if c.observer != nil {
		event := HoldEvent{Name: l.name, Kind: kinds[l.kind], Began: l.since, Ended: ended, Token: l.token, Cause: cause}
		c.observer.Held(context.WithoutCancel(l.values), event)
	}
}
