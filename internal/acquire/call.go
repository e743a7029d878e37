package acquire

import (
	"container/list"
	"context"
	"strconv"
	"time"

	"github.com/quorate/quorate/internal/fleet"
	"github.com/quorate/quorate/internal/hold"
	"github.com/quorate/quorate/internal/ledger"
)

// Terms are the options that decide what a hold is like. A vote that was asked for one call may serve
// another only if their terms are equal, or that caller would get a TTL, a label or even a mode that
// it did not ask for.
type Terms struct {
	Kind  ledger.Kind
	Limit int // of a semaphore
	hold.Terms
	// TTLGiven says that the TTL is not the default, which may fall once the masters are heard.
	TTLGiven              bool
	Label                 string
	BestEffort, Announced bool
}

// Call is one caller's request. The exported fields do not change once an engine has it.
type Call struct {
	Terms
	Name       string   // as the caller has it, for messages
	Keys       []string // sorted, each once, and all in one shard
	Shard      int
	MaxWaiters int
	Fleet      *fleet.Fleet // for its mode
	Began      time.Time
	Life       context.Context // ends when the client, in closing, has no more room for this call
	// Values and Guarded are only passed on to the lease. Values is the caller's context, whose values
	// the lease keeps. Guarded says that the work runs under Do, so Close waits for it to return.
	Values  context.Context
	Guarded bool

	deadline time.Time // or zero

	// The rest is under Engine.mu while the call is in a line. Until it is served, a call either waits
	// in a queue and has an element, or is being asked for and has an agent.
	element *list.Element
	agent   *agent
	ready   chan struct{} // made when its goroutine begins to wait, and signalled with the outcome
	outcome Outcome
}

// Lease is what a caller has of a hold. This package only passes it on.
type Lease interface{ Token() int64 }

// Outcome is how a call has ended. It has a failure, a lease that was handed over, or else a grant.
type Outcome struct {
	Failure *Failure
	Lease   Lease
	Grant
}

func (o *Outcome) served() bool { return o.Lease != nil || o.Claim != nil }

// lateAt returns from when the call has less than a margin left, or zero if it has no deadline.
// No call is late in the first third of its wait. Otherwise one with little time would never have
// a place, and among such calls the turn would again go to the one that is about to give up.
func (c *Call) lateAt(margin time.Duration) time.Time {
	if c.deadline.IsZero() {
		return time.Time{}
	}
	return c.deadline.Add(-min(margin, c.deadline.Sub(c.Began)/3*2))
}

// outlasts reports whether the call may wait longer than another, which has a deadline.
func (c *Call) outlasts(other *Call) bool {
	return c.deadline.IsZero() || c.deadline.After(other.deadline)
}

// lineKey returns a string that is the same for all calls with the same names. For several names it
// begins with the reserved namespace, so that it cannot equal any single name.
func (c *Call) lineKey() string {
	if len(c.Keys) == 1 {
		return c.Keys[0]
	}
	joined := []byte(ledger.Namespace)
	for _, key := range c.Keys {
		joined = append(append(strconv.AppendInt(joined, int64(len(key)), 10), ':'), key...)
	}
	return string(joined)
}
