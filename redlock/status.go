package redlock

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/quorate/quorate/internal/acquire"
	"github.com/quorate/quorate/internal/faults"
	"github.com/quorate/quorate/internal/fleet"
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/server"
	"github.com/quorate/quorate/quorum"
)

// MasterState says whether this client could get a master's vote now.
type MasterState string

// The states.
const (
	Voting MasterState = "voting"
	// Quarantined may have lost votes, and will vote again after a wait.
	Quarantined MasterState = "quarantined"
	// Failing does not answer, or answers with an error.
	Failing MasterState = "failing"
	// Misconfigured will not vote until its set-up, or the client's, is changed.
	Misconfigured MasterState = "misconfigured"
)

func stateOf(fault error) MasterState {
	switch {
	case fault == nil:
		return Voting
	case faults.IsWait(fault):
		return Quarantined
	case faults.IsConfig(fault):
		return Misconfigured
	default:
		return Failing
	}
}

// Status is the state of a client's masters.
type Status struct {
	Masters []MasterStatus
	// Voting is how many masters can vote; locking works while it is at least Majority.
	Voting, Majority int
}

// MasterStatus is the state of one master. Of a Redis Cluster, it describes the
// node that is worst off.
type MasterStatus struct {
	// Addr names a Sentinel group or Cluster by the first address that was given. That may be a
	// healthy Sentinel or node, so the text of Err also names the server that has the fault.
	Addr  string
	State MasterState
	Cause Cause // empty for Voting
	Err   error // the reason for State; nil for Voting
	// Warning is what may keep it from voting later: Sentinels that are down, and still counted;
	// a primary whose one replica has to answer; or another list of masters that is still on record.
	Warning error
	// Servers is how many the master's group has had, itself included; see [Client.SetServers]. It is 0
	// under Sentinel and in a Cluster of several shards, where they are not counted.
	Servers int

	// The rest is known only if the server answered, which is when RunID is set. A
	// best-effort client reads no INFO: it makes RunID up, and has no Version or EvictionPolicy.
	RunID, Version string
	Latency        time.Duration
	ClockOffset    time.Duration // how far its clock is ahead of this machine's
	MaxTTL         time.Duration // as stored; 0 if it has none yet
	// Unmarked says that the master needs a quarantine, which no client has started yet.
	// QuarantineLeft is then its whole length. Once a quarantine has no time left, the next client
	// that locks ends it.
	Unmarked       bool
	QuarantineLeft time.Duration
	EvictionPolicy string   // empty if it has no memory limit
	Denied         []string // commands that Quorate uses and the ACL denies; needs Redis 7
}

// Status asks every master for its state. It changes nothing on them, but for the record of a
// group's size and lag, which any strict call keeps up to date. It fails only if ctx has ended or the client is closed.
func (c *Client) Status(ctx context.Context) (status Status, err error) {
	err = c.call(ctx, "", func(ctx context.Context) *failure {
		status = Status{Masters: make([]MasterStatus, len(c.fleet.Masters())), Majority: c.fleet.Majority()}
		for i, exam := range c.fleet.Examine(ctx) {
			status.Masters[i] = c.masterStatus(i, exam)
			if status.Masters[i].State == Voting {
				status.Voting++
			}
		}
		if ctx.Err() != nil {
			return &failure{verdict: ErrNoQuorum}
		}
		return nil
	})
	return status, err
}

func (c *Client) masterStatus(index int, exam fleet.Exam) MasterStatus {
	m := c.fleet.Masters()[index]
	s := MasterStatus{Addr: m.Name, Err: exam.Err, Warning: exam.Warning}
	if m.KeepsRecord() && !c.bestEffort {
		s.Servers = m.Servers()
	}
	if id := exam.Server; id != nil {
		s.RunID, s.Version, s.EvictionPolicy = id.RunID, id.Version, id.EvictionPolicy
		s.Latency, s.ClockOffset, s.Denied = exam.Latency, exam.ClockOffset, exam.Denied
		s.Unmarked = exam.Standing == ledger.Unstamped
		if !s.Unmarked && !c.bestEffort { // otherwise the limits are from a snapshot, or were not read
			s.MaxTTL = exam.MaxTTL
		}
		s.Err = cmp.Or(c.fleet.BadList(), s.Err)
	}
	s.State, s.Cause, s.Err = stateOf(s.Err), Cause(faults.CauseOf(s.Err)), public(s.Err)
	if quarantine, ok := errors.AsType[*QuarantineError](s.Err); ok {
		s.QuarantineLeft = quarantine.Left
	}
	return s
}

// Ready waits until a majority of the masters would give this client a vote, which for
// new masters takes a quarantine. Call it at start-up, so that no request has to wait for that.
//
// In a Redis Cluster whose prefix has no hash tag, it reads a few fields of each slot's ledger, and
// probes a sample and those that differ.
func (c *Client) Ready(ctx context.Context) error {
	return c.call(ctx, "", func(ctx context.Context) (last *failure) {
		c.fleet.Activate()
		readiness := c.fleet.NewReadiness(ctx)
		defer readiness.Close()
		for {
			round := readiness.Unready(ctx)
			if err := badList(c.fleet, ""); err != nil || round == nil {
				return err
			}
			if ctx.Err() != nil {
				return cmp.Or(last, roundFailure("", round))
			}
			last = roundFailure("", round)
			if last.is(ErrConfig) {
				return last
			}
			c.logWait(last)
			server.Sleep(ctx, acquire.RetryPause(round))
			c.fleet.Activate()
		}
	})
}

// SetMaxTTL changes the MaxTTL that is stored on the masters, and ends no lease. To
// raise it, first give all clients the new value; to lower it, give it to them afterwards.
// It needs an answer from every master, and a client whose own MaxTTL is at least the
// new value. Lowering takes one old MaxTTL. If it fails midway, locking stays safe,
// and calling it again completes the change.
//
// If all masters lose their data, the clients that come during the quarantine put the stored value
// back. That is the one which a client remembers, or else the lowest of their settings, and the
// quarantine is as long as the highest needs. If all clients are short-lived, one with the higher
// setting may come alone in the middle of a change and shut the others out, until SetMaxTTL lets them
// in again. When raising from 10 s or more, keep [WithTTL] at the old value to rule that out.
//
// In a Redis Cluster whose prefix has no hash tag, the call visits all 16,384 slots.
func (c *Client) SetMaxTTL(ctx context.Context, maxTTL time.Duration) error {
	if err := checkMaxTTL(maxTTL); err != nil {
		return err
	}
	if c.bestEffort {
		return configError("a best-effort client stores no MaxTTL: use a strict one")
	}
	maxTTL = maxTTL.Truncate(time.Millisecond)
	if maxTTL > c.maxTTL {
		return configError("a MaxTTL of %v is above this client's own %v: make the client WithMaxTTL(%[1]v)", maxTTL, c.maxTTL)
	}
	return c.call(ctx, "", func(ctx context.Context) *failure {
		missed := c.fleet.SetMaxTTL(ctx, maxTTL)
		if missed == nil {
			return nil
		}
		err := roundFailure("", missed)
		if missed.Outcome() == quorum.Won || err.is(ErrNoQuorum) {
			err.detail = "changing MaxTTL needs an answer from every master"
		}
		return err
	})
}
