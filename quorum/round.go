package quorum

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-multierror"
)

// Causes that a Round gives by itself.
var (
	ErrNoAnswer  = errors.New("no answer in time")
	ErrSameVoter = errors.New("the same server has already voted under another address")
)

// Ballot is one voter's answer, with whatever else it said.
type Ballot[T any] struct {
	Vote Vote
	// Identity, if set, says who really answered. One identity says yes once.
	Identity string
	Value    T
	Err      error // why the vote is not Yes
}

// Rule says when a round has heard enough.
type Rule interface {
	// Enough is asked after each answer, and must be quick.
	Enough(Tally) bool
	// GiveUp is asked every few milliseconds while someone waits.
	GiveUp(Tally) bool
}

// UntilDecided is the plain Rule: a round ends as soon as its outcome is final.
type UntilDecided struct{}

// Enough implements Rule.
func (UntilDecided) Enough(t Tally) bool { return t.Outcome() != Pending }

// GiveUp implements Rule.
func (UntilDecided) GiveUp(Tally) bool { return false }

// Round is one question put to all voters at once. It starts no goroutine: the
// voters call Cast, and the asker calls Wait or passes a callback.
type Round[T any] struct {
	rule    Rule
	then    func()
	sleeper sleeper

	mu      sync.Mutex
	cast    Set         // goes on growing after the round is sealed
	sealed  atomic.Bool // set under mu
	tally   Tally       // fixed once sealed
	ballots []Ballot[T] // fixed once sealed
}

// Open readies the round for n voters. It is sealed once its rule says so, or all
// have answered. If then is not nil, the goroutine that seals the round calls
// it, and Wait must not be used.
func (r *Round[T]) Open(n int, rule Rule, then func()) {
	r.tally.N, r.ballots, r.rule, r.then = n, make([]Ballot[T], n), rule, then
	if then == nil {
		r.sleeper.wake = make(chan struct{}, 1)
	}
}

// Cast records a voter's answer, and reports whether it was that voter's first.
// Later answers, and all that come after the seal, count for nothing.
func (r *Round[T]) Cast(voter int, ballot Ballot[T]) (first bool) {
	r.mu.Lock()
	first = !r.cast.Has(voter)
	r.cast |= Of(voter)
	if !first || r.sealed.Load() {
		r.mu.Unlock()
		return first
	}
	if ballot.Vote == Yes && r.saidYes(ballot.Identity) {
		ballot.Vote, ballot.Err = Failed, ErrSameVoter
	}
	r.ballots[voter] = ballot
	r.tally = r.tally.With(voter, ballot.Vote)
	sealed := r.tally.Open() == 0 || r.rule.Enough(r.tally)
	r.sealed.Store(sealed)
	r.mu.Unlock()

	if sealed && r.then != nil {
		r.then()
	} else if sealed {
		r.sleeper.signal()
	}
	return true
}

func (r *Round[T]) saidYes(identity string) bool {
	for i := range r.ballots {
		if identity != "" && r.ballots[i].Vote == Yes && r.ballots[i].Identity == identity {
			return true
		}
	}
	return false
}

// reviewEvery is how often Wait asks whether the open voters are worth waiting for.
const reviewEvery = 5 * time.Millisecond

// Wait returns the outcome once the round is sealed. It seals the round itself,
// with the open voters as failed, when ctx ends, after timeout, or when its rule
// gives up.
func (r *Round[T]) Wait(ctx context.Context, timeout time.Duration) Outcome {
	r.Watch(ctx, timeout)
	r.Seal()
	return r.Outcome()
}

// Watch waits as Wait does, and seals nothing. It returns false if only the timeout
// ended the wait.
func (r *Round[T]) Watch(ctx context.Context, timeout time.Duration) bool {
	start := time.Now()
	review := time.NewTimer(min(reviewEvery, timeout))
	defer review.Stop()
	for !r.sealed.Load() {
		select {
		case <-r.sleeper.wake:
		case <-ctx.Done():
			return true
		case <-review.C:
			waited := time.Since(start)
			if r.rule.GiveUp(r.Tally()) {
				return true
			}
			if waited >= timeout {
				return false
			}
			// Thousands of slow rounds must not add load by their reviews.
			review.Reset(min(max(reviewEvery, waited/2), timeout-waited))
		}
	}
	return true
}

// Seal ends the round, with the open voters as failed.
func (r *Round[T]) Seal() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sealed.Store(true)
}

// Outcome returns the outcome of a sealed round, which is never Pending.
func (r *Round[T]) Outcome() Outcome { return r.tally.Without(All(r.tally.N)).Outcome() }

// Tally returns the tally so far.
func (r *Round[T]) Tally() Tally {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.tally
}

// Sealed reports whether the round has ended.
func (r *Round[T]) Sealed() bool { return r.sealed.Load() }

// Ballots returns a sealed round's ballots by voter; an open voter's is zero.
func (r *Round[T]) Ballots() []Ballot[T] { return r.ballots }

// Cause returns why a voter did not say yes in a sealed round, or nil.
func (r *Round[T]) Cause(voter int) error {
	if r.tally.Open().Has(voter) {
		return ErrNoAnswer
	}
	return r.ballots[voter].Err
}

// VoterError is why one voter did not say yes.
type VoterError struct {
	Voter string
	Err   error
}

func (e *VoterError) Error() string { return e.Voter + ": " + e.Err.Error() }
func (e *VoterError) Unwrap() error { return e.Err }

// Causes returns a *multierror.Error with a *VoterError for each voter that has
// a cause, or nil if none has.
func (r *Round[T]) Causes(names []string) error {
	causes := &multierror.Error{ErrorFormat: oneLine}
	for voter, name := range names {
		if err := r.Cause(voter); err != nil {
			causes.Errors = append(causes.Errors, &VoterError{name, err})
		}
	}
	return causes.ErrorOrNil()
}

// oneLine says each distinct cause once, after the voters that gave it.
func oneLine(errs []error) string {
	var order []string
	voters := map[string]string{}
	for _, err := range errs {
		one := &VoterError{Err: err}
		errors.As(err, &one)
		cause := one.Err.Error()
		if voters[cause] == "" {
			order = append(order, cause)
		} else {
			voters[cause] += ", "
		}
		voters[cause] += one.Voter
	}
	var line string
	for i, cause := range order {
		if i > 0 {
			line += "; "
		}
		line += voters[cause] + ": " + cause
	}
	return line
}
