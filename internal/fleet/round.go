package fleet

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/quorate/quorate/internal/master"
	"github.com/quorate/quorate/quorum"
)

// Why a master that could vote did not say yes. None has a cause, as none is the master's fault.
var (
	errHeld     = master.Faultf("", "held")
	errBuried   = master.Faultf("", "the hold was revoked or released")
	errGone     = master.Faultf("", "the vote is not there")
	errRefilled = master.Faultf("", "the vote was missing, and has been put back")
	errNotAsked = master.Faultf("", "not asked")
)

// purpose says how a round's replies are counted, and how long it waits for them.
type purpose uint8

const (
	voting     purpose = iota // only admitted masters count; ends when decided
	surveying                 // only admitted masters count; waits for all that answer
	confirming                // any master that did it counts; waits for all that answer
	contacting                // any master that answers counts; ends a moment after it is decided
	releasing                 // any master that did it counts; ends when decided
)

// Round is one operation put to the masters.
type Round struct {
	quorum.Round[master.Reply]
	fleet   *Fleet
	op      master.Op
	purpose purpose
	patient bool // waits for silent masters too; only the one who awaits it looks
	// sawConfig says that the verdict may yet be a matter of configuration.
	sawConfig atomic.Bool
	// unlisted says that a master cannot vouch for this client's list, so others should be heard.
	unlisted atomic.Bool
	// Of a release, which goes on after its round is sealed:
	confirmed, failed atomic.Int32
	absent            atomic.Uint32 // the set of masters that did not have the vote
}

func (f *Fleet) ask(op master.Op, why purpose, whom quorum.Set, expires time.Time, then func(*Round)) *Round {
	r := &Round{fleet: f, op: op, purpose: why}
	r.op.Sink, r.op.Expires = r, expires
	var sealed func()
	if then != nil {
		sealed = func() { then(r) }
	}
	r.Open(len(f.masters), r, sealed)
	for i, m := range f.masters {
		if whom.Has(i) {
			m.Submit(&r.op)
		} else {
			r.Cast(i, quorum.Ballot[master.Reply]{Err: errNotAsked})
		}
	}
	return r
}

// Vote puts an operation to some masters, and waits until its outcome is decided.
func (f *Fleet) Vote(ctx context.Context, op master.Op, whom quorum.Set, timeout time.Duration) *Round {
	return f.ask(op, voting, whom, time.Now().Add(timeout), nil).Await(ctx, timeout)
}

// VoteThen puts an operation to all masters, and has one of their goroutines call
// then with the outcome. That may happen before VoteThen returns.
func (f *Fleet) VoteThen(op master.Op, expires time.Time, then func(*Round)) *Round {
	return f.ask(op, voting, f.All(), expires, then)
}

// Release puts a release to all masters, where it is repeated until it is
// confirmed or expires, whether or not anyone awaits the round.
func (f *Fleet) Release(op master.Op, expires time.Time) *Round {
	f.undecided.Add(1)
	for i := range f.masters {
		f.unanswered[i].Add(1)
	}
	return f.ask(op, releasing, f.All(), expires, nil)
}

// Tell puts an operation to some masters, admitted or not. It does not wait.
func (f *Fleet) Tell(op master.Op, whom quorum.Set) *Round {
	return f.ask(op, confirming, whom, time.Now().Add(f.cfg.RoundTimeout), nil)
}

// Survey puts a question to all masters. It does not wait.
func (f *Fleet) Survey(op master.Op) *Round {
	return f.ask(op, surveying, f.All(), time.Now().Add(f.cfg.RoundTimeout), nil)
}

// Contact learns the identities and clocks of a shard's masters. It lingers for a
// moment after the majority, so that a duplicate shows before the first vote.
func (f *Fleet) Contact(ctx context.Context, shard int) *Round {
	timeout := f.cfg.RoundTimeout
	return f.ask(master.Probe(shard), contacting, f.All(), time.Now().Add(timeout), nil).Await(ctx, timeout)
}

// Await waits until the round has heard enough, for timeout at most.
func (r *Round) Await(ctx context.Context, timeout time.Duration) *Round {
	// A context that ends during the doze is noticed a few milliseconds late.
	if r.purpose == voting || r.purpose == releasing {
		if ctx.Err() == nil && r.Doze(&r.fleet.alarm) {
			return r
		}
	}
	return r.await(ctx, timeout, timeout)
}

// await waits for left, and then for another timeout while masters are being reached.
func (r *Round) await(ctx context.Context, left, timeout time.Duration) *Round {
	for range mostConnectTimeouts {
		ended := r.Watch(ctx, left)
		if ended || !r.connectedSince(time.Now().Add(-timeout)) {
			break
		}
		left = timeout
	}
	r.Seal()
	return r
}

// mostConnectTimeouts bounds a round whose masters are still being reached. That takes
// several round trips, each with a timeout of its own, and must not use up the round's.
const mostConnectTimeouts = 10

func (r *Round) connectedSince(t time.Time) bool {
	open := r.Tally().Open()
	for i, m := range r.fleet.masters {
		if open.Has(i) && m.ConnectedSince(r.op.Shard(), t) {
			return true
		}
	}
	return false
}

// Heard awaits the round for as long as its operation may still be sent.
func (r *Round) Heard(ctx context.Context) *Round {
	return r.await(ctx, time.Until(r.op.Expires), r.fleet.cfg.RoundTimeout)
}

// heardAll is Heard for a round that needs every master, however slow.
func (r *Round) heardAll(ctx context.Context) *Round {
	r.patient = true
	return r.Heard(ctx)
}

// Deliver implements master.Sink.
func (r *Round) Deliver(index int, reply master.Reply) {
	ballot := quorum.Ballot[master.Reply]{Value: reply, Err: reply.Err}
	countsAnyway := r.purpose != voting && r.purpose != surveying && reply.Status == master.Done
	if reply.Err == nil || countsAnyway {
		ballot.Vote, ballot.Err = count(reply.Status)
	}
	if reply.Err != nil && master.IsConfig(reply.Err) {
		r.sawConfig.Store(true)
	}
	if r.purpose == contacting && reply.View != nil && !reply.View.Listed {
		r.unlisted.Store(true)
	}
	if reply.Absent {
		r.absent.Or(uint32(quorum.Of(index)))
	}
	if r.purpose == voting && reply.View != nil {
		ballot.Identity = reply.View.Server.RunID
		if master.NeedsTending(reply.Err) {
			r.fleet.warden.want(r.op.Shard())
		}
	}
	if r.Cast(index, ballot) && r.purpose == releasing {
		r.fleet.unanswered[index].Add(-1)
		// Exactly one of the two counts reaches its threshold.
		count, threshold := &r.confirmed, r.fleet.Majority()
		if ballot.Vote != quorum.Yes {
			count, threshold = &r.failed, len(r.fleet.masters)-threshold+1
		}
		if int(count.Add(1)) == threshold {
			r.fleet.undecided.Add(-1)
		}
	}
}

func count(status master.Status) (quorum.Vote, error) {
	switch status {
	case master.Done:
		return quorum.Yes, nil
	case master.Held:
		return quorum.No, errHeld
	case master.Buried:
		return quorum.No, errBuried
	case master.Gone:
		return quorum.No, errGone
	case master.Refilled:
		return quorum.Failed, errRefilled
	default:
		return quorum.Failed, quorum.ErrNoAnswer
	}
}

// Enough implements quorum.Rule.
func (r *Round) Enough(t quorum.Tally) bool {
	switch r.purpose {
	case voting:
		// Without a quorum, the rest may still show that it is a matter of configuration.
		return t.Outcome() == quorum.Won || t.Outcome() == quorum.Refused
	case releasing:
		return t.Outcome() != quorum.Pending && !r.mayShowAbsence(t)
	default:
		return false
	}
}

// Absent returns the masters that did not have the vote, as master.Reply has it.
func (r *Round) Absent() quorum.Set { return quorum.Set(r.absent.Load()) }

// mayShowAbsence reports whether it hangs on the open masters if a majority lacked the vote.
func (r *Round) mayShowAbsence(t quorum.Tally) bool {
	absent, majority := r.Absent(), r.fleet.Majority()
	return absent.Len() < majority && (absent|t.Open()).Len() >= majority
}

// GiveUp implements quorum.Rule. A silent master is waited for only while the
// verdict hangs on it.
func (r *Round) GiveUp(t quorum.Tally) bool {
	if r.purpose == releasing || r.patient {
		return false
	}
	if r.fleet.closing.Load() && r.purpose == voting {
		return true
	}
	silent := r.fleet.silent(r.op.Shard())
	restSilent := t.Open()&^silent == 0
	switch r.purpose {
	case voting:
		// A refused acquire loses nothing by starting over, and frees its votes for a rival.
		refused := r.op.Acquires() && t.Without(silent).Outcome() == quorum.Refused
		return refused || t.Outcome() == quorum.NoQuorum && restSilent && !r.sawConfig.Load()
	case contacting:
		return t.Outcome() == quorum.Won && (restSilent || !r.unlisted.Load()) || t.Outcome() != quorum.Pending && restSilent && !r.sawConfig.Load() || r.fleet.closing.Load()
	default:
		return t.Outcome() == quorum.Won && restSilent
	}
}

// Causes returns a multierror of why each master did not say yes, or nil.
func (r *Round) Causes() error { return r.Round.Causes(r.fleet.names) }

// Misconfigured reports whether faults that no retry mends leave no majority.
func (r *Round) Misconfigured() bool {
	lasting := 0
	for _, ballot := range r.Ballots() {
		if master.IsConfig(ballot.Err) {
			lasting++
		}
	}
	return len(r.Ballots())-lasting < r.fleet.Majority()
}

// ValidUntil returns the end of a lease that rests on this round, which was won and
// began at start; and its TTL, which the deployment's limits may have cut.
func (r *Round) ValidUntil(start time.Time, asked time.Duration) (until time.Time, ttl time.Duration) {
	ttl = asked
	for _, ballot := range r.Ballots() {
		if ballot.Vote != quorum.Yes {
			continue
		}
		end, allowed := ballot.Value.View.ValidUntil(&r.fleet.shared, start, asked)
		if until.IsZero() || end.Before(until) {
			until = end
		}
		ttl = min(ttl, allowed)
	}
	return until, ttl
}

// NeedsTending reports whether a master's quarantine has to be started or ended.
func (r *Round) NeedsTending() bool {
	return slices.ContainsFunc(r.Ballots(), func(b quorum.Ballot[master.Reply]) bool { return master.NeedsTending(b.Err) })
}

// Refilled reports whether a renewal put the vote back on some master.
func (r *Round) Refilled() bool {
	return slices.ContainsFunc(r.Ballots(), func(b quorum.Ballot[master.Reply]) bool { return b.Value.Status == master.Refilled })
}

// OnlySlow reports whether a round is open, and every master that is answering has
// said yes or is still to be heard. Asking again would then only add to their load.
func (r *Round) OnlySlow() bool {
	t := r.Tally()
	return !r.Sealed() && (t.No|t.Failed)&^r.fleet.silent(r.op.Shard()) == 0
}

// Late returns the masters that the round ended without, though they are answering.
func (r *Round) Late() quorum.Set { return r.Tally().Open() &^ r.fleet.silent(r.op.Shard()) }

// QuarantineLeft returns the time until the first quarantine ends, if there is any.
func (r *Round) QuarantineLeft() (left time.Duration, found bool) {
	for _, ballot := range r.Ballots() {
		if quarantine, ok := errors.AsType[*master.QuarantineError](ballot.Err); ok && (!found || quarantine.Left < left) {
			left, found = quarantine.Left, true
		}
	}
	return left, found
}
