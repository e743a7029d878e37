package fleet

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quorate/quorate/internal/faults"
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/safety"
	"github.com/quorate/quorate/internal/server"
	"github.com/quorate/quorate/quorum"
)

// ErrNoAnswer is the cause of a master that a round ended without.
var ErrNoAnswer = errors.New("no answer in time")

var (
	errNotAsked   = faults.Faultf("", "not asked")
	errSameServer = faults.Faultf(faults.CauseDuplicate, "the same server has already voted under another address")
)

// ballotOf says how each status counts, if nothing speaks against the reply. Its errors
// have no cause, as none is the master's fault.
//
// A vote that a renewal had to put back (Refilled) does not count. Alice's vote may have expired, and Bob taken
// the name and released it. She would then go on with her lower token as if she had been alone. The next
// renewal finds the vote there, and counts. On a ledger in quarantine it may count as a reclaim; see
// countRenewal.
var ballotOf = [...]Ballot{
	ledger.NotDone:    {Answer: quorum.Failed, Err: ErrNoAnswer},
	ledger.Done:       {Answer: quorum.Yes},
	ledger.Refilled:   {Answer: quorum.Failed, Err: faults.Faultf("", "the vote was missing, and has been put back")},
	ledger.Blocked:    {Answer: quorum.No, Err: faults.Faultf("", "held")},
	ledger.Tombstoned: {Answer: quorum.No, Err: faults.Faultf("", "the hold was revoked or released")},
	ledger.Gone:       {Answer: quorum.No, Err: faults.Faultf("", "the vote is not there")},
}

// Ballot is one master's reply, as a round has counted it.
type Ballot struct {
	Answer  quorum.Answer
	reclaim safety.Reclaim
	Err     error // why the answer is not Yes
	Reply   server.Reply
}

// Round is one request put to the masters. It starts no goroutine: their lanes call
// Deliver, and the asker, who is one goroutine, waits or passes a callback.
type Round struct {
	fleet   *Fleet
	op      server.Op
	policy  *policy
	lease   *Lease     // if it is a renewal
	awaited quorum.Set // if it is a release: the masters that it waits for beside a majority
	patient bool       // if it is a vote: a refusal waits for every master that is answering
	// The goroutine that seals the round calls then. If that is nil it signals wake, as the alarm does too.
	then func(*Round)
	wake chan struct{}

	skippedBefore int64 // Fleet.skipped as the round began

	sawConfig atomic.Bool   // the verdict may yet be a matter of configuration
	unlisted  atomic.Bool   // a ledger has no list of masters on record
	absent    atomic.Uint32 // the set of masters that did not have the vote

	mu       sync.Mutex
	heard    quorum.Tally // goes on after the round is sealed
	sealed   atomic.Bool  // set under mu
	tally    quorum.Tally // fixed once sealed
	ballots  []Ballot     // fixed once sealed
	servers  []string     // the same; by master, and nil unless a group's server has failed
	notes    []reported   // go on after the round is sealed
	cutShort quorum.Set   // the masters that were answering, and open, when the asker's context ended
}

func (f *Fleet) newRound(op server.Op, p *policy, then func(*Round)) *Round {
	r := &Round{fleet: f, op: op, policy: p, then: then, skippedBefore: f.skipped.Load(), ballots: make([]Ballot, len(f.masters))}
	r.op.Sink, r.heard.N, r.tally.N = r, len(f.masters), len(f.masters)
	if then == nil {
		r.wake = make(chan struct{}, 1)
	}
	return r
}

func (f *Fleet) start(op server.Op, p *policy, whom quorum.Set, then func(*Round)) *Round {
	return f.newRound(op, p, then).submit(whom)
}

func (r *Round) submit(whom quorum.Set) *Round {
	// A request for a new lease, or a release, counts as a use of the client, even if its call began long ago.
	// Otherwise a lock that was won after a long wait could be held with no heartbeat running.
	if r.policy == releasing || r.policy == voting && r.lease == nil {
		r.fleet.Activate()
	}
	for i, m := range r.fleet.masters {
		if whom.Has(i) {
			m.Submit(&r.op)
		} else {
			r.Deliver(i, server.Reply{Err: errNotAsked})
		}
	}
	return r
}

func within(timeout time.Duration, request ledger.Request) server.Op {
	return server.Op{Request: request, Expires: time.Now().Add(timeout)}
}

// Ask asks some masters for their votes, and waits until the outcome is decided.
func (f *Fleet) Ask(ctx context.Context, request ledger.Request, whom quorum.Set, timeout time.Duration) *Round {
	return f.start(within(timeout, request), voting, whom, nil).Await(ctx, timeout)
}

// AskPatiently is Ask of all masters, for a caller that must know who has each one's vote. A win
// ends it as early, but a refusal waits for every master that is answering.
func (f *Fleet) AskPatiently(ctx context.Context, request ledger.Request, timeout time.Duration) *Round {
	r := f.newRound(within(timeout, request), voting, nil)
	r.patient = true
	return r.submit(f.All()).Await(ctx, timeout)
}

// Release puts a release to all masters, where it is repeated until it is
// confirmed or expires, whether or not anyone awaits the round.
//
// If it is followed, an idle lane keeps it until the caller's next request, which must come at once.
func (f *Fleet) Release(request ledger.Request, expiresAfter time.Duration, followed bool) *Round {
	op := within(expiresAfter, request)
	op.Followed = followed
	return f.release(op, 0)
}

// Withdraw is Release for a vote that gave no lease. A request with no answer may have been granted, so the
// vote is released wherever it may stand, again and again until that is confirmed or it has expired.
//
// The masters that refused the vote confirm at once, and may be a majority. So the round also waits for each
// master that has granted it, or the caller would return with its vote still in a rival's way.
func (f *Fleet) Withdraw(request ledger.Request, expiresAfter time.Duration) *Round {
	return f.release(within(expiresAfter, request), quorum.Set(request.Stood()))
}

func (f *Fleet) release(op server.Op, awaited quorum.Set) *Round {
	f.undecided.Add(1)
	for i := range f.masters {
		f.unanswered[i].Add(1)
	}
	r := f.newRound(op, releasing, nil)
	r.awaited = awaited
	return r.submit(f.All())
}

// Tell puts a request to some masters, admitted or not. It does not wait.
func (f *Fleet) Tell(request ledger.Request, whom quorum.Set) *Round {
	return f.start(within(f.cfg.Timeout, request), telling, whom, nil)
}

// Survey puts a question to all masters. It does not wait.
func (f *Fleet) Survey(request ledger.Request) *Round {
	return f.start(within(f.cfg.Timeout, request), surveying, f.All(), nil)
}

// Contact learns the identities and clocks of a shard's masters.
func (f *Fleet) Contact(ctx context.Context, shard int) *Round {
	return f.start(within(f.cfg.Timeout, ledger.Probe(shard)), contacting, f.All(), nil).Heard(ctx)
}

// Deliver implements server.Sink.
func (r *Round) Deliver(index int, reply server.Reply) {
	// A client that only looks, as for its status, must not have the notes tended.
	works := r.policy == voting || r.op.Idle
	if view := reply.View; works && view != nil && view.Notes != "" && view.Standing == ledger.Admitted {
		r.fleet.noticeNotes(index, r.op.Shard, view.Notes)
	}
	if reply.Err != nil && faults.IsConfig(reply.Err) {
		r.sawConfig.Store(true)
	}
	if reply.Err != nil && !errors.Is(reply.Err, errNotAsked) {
		r.fleet.troubled[index].Store(true)
	}
	if reply.View != nil && !reply.View.Listed {
		r.unlisted.Store(true)
	}
	if reply.Absent {
		r.absent.Or(uint32(quorum.Of(index)))
	}
	if r.policy == voting && faults.QuarantineDue(reply.Err) {
		r.fleet.upkeep.want(r.op.Shard)
	}
	if r.mustHoldBack(reply) {
		r.holdBack(index, reply)
		return
	}
	r.count(index, reply)
}

// count casts a reply's ballot, and tells the asker if that has sealed the round.
func (r *Round) count(index int, reply server.Reply) {
	ballot := r.policy.count(reply)
	if r.lease != nil {
		ballot = r.countRenewal(ballot)
	}
	sealed := r.cast(index, ballot)
	switch {
	case sealed && r.then != nil:
		r.then(r)
	case sealed:
		server.Signal(r.wake)
	}
}

func (p *policy) count(reply server.Reply) Ballot {
	if reply.Err != nil && (p.asVotes || reply.Status != ledger.Done) {
		return Ballot{Answer: quorum.Failed, Err: reply.Err, Reply: reply}
	}
	ballot := ballotOf[reply.Status]
	ballot.Reply = reply
	return ballot
}

// cast records a master's ballot, and reports whether that has sealed the round. A
// master's later ballots, and all that come after the seal, count for nothing.
func (r *Round) cast(index int, ballot Ballot) (sealed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.heard.Open().Has(index) {
		return false
	}
	// One server that is listed twice would be a majority of three all by itself.
	if r.policy == voting && ballot.Answer == quorum.Yes && r.hasVoteOf(ballot.Reply.View.Server) {
		ballot.Answer, ballot.Err = quorum.Failed, errSameServer
	}
	before := r.heard
	r.heard = before.With(index, ballot.Answer)
	r.keepNotes(index, ballot)
	if r.policy == releasing {
		r.fleet.unanswered[index].Add(-1)
		if before.Outcome() == quorum.Pending && r.heard.Outcome() != quorum.Pending {
			r.fleet.undecided.Add(-1)
		}
	}
	if r.sealed.Load() {
		return false
	}
	if ballot.Reply.Err != nil {
		r.noteServer(index)
	}
	r.ballots[index], r.tally = ballot, r.heard
	if r.lease != nil && r.Skipped() > 0 {
		r.dropReclaims()
	}
	r.tally.Lists = r.fleet.listsOf(r.notes)
	if r.lease != nil && r.tally.Open() == 0 {
		r.countUnanimity()
	}
	sealed = r.tally.Open() == 0 || r.policy.enough(r, r.tally)
	r.sealed.Store(sealed)
	return sealed
}

func (r *Round) hasVoteOf(id *safety.Identity) bool {
	return slices.ContainsFunc(r.ballots, func(b Ballot) bool { return b.Answer == quorum.Yes && b.Reply.View.Server.RunID == id.RunID })
}

// Await waits until the round has heard enough, for timeout at most.
func (r *Round) Await(ctx context.Context, timeout time.Duration) *Round {
	return r.wait(ctx, timeout, timeout, r.policy != releasing)
}

// Linger waits for a release only while its masters answer promptly.
func (r *Round) Linger() {
	const longest = 100 * time.Millisecond
	if r.Sealed() {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), longest)
	defer cancel()
	r.wait(ctx, longest, longest, true)
}

// Heard awaits the round for as long as its request may still be sent.
func (r *Round) Heard(ctx context.Context) *Round {
	return r.wait(ctx, time.Until(r.op.Expires), r.fleet.cfg.Timeout, true)
}

// heardAll is Heard for a round that needs every master, however slow.
func (r *Round) heardAll(ctx context.Context) *Round {
	return r.wait(ctx, time.Until(r.op.Expires), r.fleet.cfg.Timeout, false)
}

const (
	// reviewEvery is how often a wait asks whether the open masters are worth it.
	reviewEvery = 5 * time.Millisecond
	// Reaching a master takes several round trips, each with a timeout of its own, and
	// must not use up the round's. So a round may have this many timeouts.
	mostTimeouts = 10
)

// wait returns once the round is sealed. If the replies do not seal it, wait does so itself, with the open
// masters as failed: when ctx ends, when the policy gives up, or when left is over. While an open master is
// still being connected to, it allows another timeout.
func (r *Round) wait(ctx context.Context, left, timeout time.Duration, mayGiveUp bool) *Round {
	if r.sealed.Load() {
		return r
	}
	start := time.Now()
	if left >= reviewEvery && ctx.Err() == nil {
		r.fleet.alarm.set(r.wake)
		<-r.wake
		if r.sealed.Load() {
			return r
		}
	}
	// A request for a new lease may first have to wait in its lane for the batch before it, which is no fault
	// of the master's.
	if r.policy == voting && r.lease == nil {
		left += min(r.fleet.RoundTrip(r.op.Shard), timeout)
	}
	review := time.NewTimer(min(reviewEvery, left) - time.Since(start))
	defer review.Stop()
	for waiting, timeouts := true, 1; waiting; {
		select {
		case <-r.wake:
			waiting = !r.sealed.Load()
		case <-ctx.Done():
			waiting, r.cutShort = false, r.Late()
		case <-review.C:
			waited, t := time.Since(start), r.Tally()
			if waited >= left && timeouts < mostTimeouts && r.connecting(t.Open(), timeout) {
				left, timeouts = waited+timeout, timeouts+1
			}
			waiting = waited < left && (!mayGiveUp || !r.policy.giveUp(r, t, t.Open()&^r.silent() == 0))
			// Thousands of slow rounds must not add load by their reviews.
			review.Reset(min(max(reviewEvery, waited/2), left-waited))
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.noteOpenServers()
	r.sealed.Store(true)
	return r
}

func (r *Round) connecting(open quorum.Set, within time.Duration) bool {
	for i, m := range r.fleet.masters {
		if open.Has(i) && m.ConnectedSince(r.op.Shard, time.Now().Add(-within)) {
			return true
		}
	}
	return false
}

func (r *Round) silent() (set quorum.Set) {
	for i, m := range r.fleet.masters {
		if m.Silent(r.op.Shard) {
			set |= quorum.Of(i)
		}
	}
	return set
}
