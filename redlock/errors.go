package redlock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/go-multierror"

	"github.com/quorate/quorate/internal/acquire"
	"github.com/quorate/quorate/internal/faults"
	"github.com/quorate/quorate/internal/fleet"
)

// The verdicts. An error of this package matches one of them with [errors.Is]. It
// also matches the context's error if, and only if, the caller's context ended the
// wait. Where masters were asked, [errors.As] reaches a *multierror.Error with a
// [*MasterError] for each that did not vote.
var (
	// ErrHeld says that a majority answered, and the lock is another's; see [HolderOf].
	ErrHeld = errors.New("the lock is held")
	// ErrNoQuorum says that no majority could vote in time, or before the caller's context ended;
	// or that the votes were still split between callers, of whom none had won.
	ErrNoQuorum = errors.New("no majority of masters")
	// ErrLost says that the lease is no longer valid, and never will be again.
	ErrLost = errors.New("the lease is lost")
	// ErrClosed says that the client has been closed.
	ErrClosed = errors.New("the client is closed")
	// ErrConfig says that retrying will not help: an argument, an option or a
	// master's set-up has to change.
	ErrConfig = errors.New("invalid configuration")
)

// ErrReleased is why a lease ended that was unlocked or detached.
var ErrReleased = errors.New("the lease was released")

// MasterError is why one master did not vote.
type MasterError struct {
	Voter string // the master's address
	Err   error
}

func (e *MasterError) Error() string { return e.Voter + ": " + e.Err.Error() }
func (e *MasterError) Unwrap() error { return e.Err }

// QuarantineError is the cause given by a master that may have lost its votes: it is
// new, or was restarted, flushed or promoted.
type QuarantineError struct {
	Left time.Duration // until it can vote again
	// Reason says what has happened, as far as this client can tell, such as "it was promoted
	// in a failover". It is for people to read, and its words may change.
	//
	// A server that has lost its data cannot tell how, so a client that knew it before says more than
	// a new one. To a new client, a restart that kept no data looks like a first start, and so does a
	// flush in the server's first minute. A client of a Cluster always speaks as a new one.
	Reason string

	stranger, replicated bool
	server               string // its address, if the master has several
}

func (e *QuarantineError) Error() string {
	fault := &faults.QuarantineError{Left: e.Left, Reason: faults.Reason(e.Reason), Stranger: e.stranger, Replicated: e.replicated}
	return faults.OfServer(e.server, fault).Error()
}

// public returns a master's error as callers see it, with the exported type for a quarantine.
func public(err error) error {
	fault, ok := errors.AsType[*faults.QuarantineError](err)
	if !ok {
		return err
	}
	quarantine := &QuarantineError{Left: fault.Left, Reason: string(fault.Reason), stranger: fault.Stranger, replicated: fault.Replicated}
	if blamed, ok := errors.AsType[*faults.ServerError](err); ok {
		quarantine.server = blamed.Addr
	}
	return quarantine
}

// failure is the type of every error that a call returns. It has Is and As, but no Unwrap. With that,
// one master's network timeout would match context.DeadlineExceeded, and the caller would think that
// its own context had ended.
type failure struct {
	verdict  error
	name     string       // of the lock, if the call had one
	detail   string       // may be empty
	round    *fleet.Round // may be nil
	heldHere *Holder      // if the holder is of this client, and no master was asked
	cause    error        // behind detail, if the fault is in the list of masters and not in one of them
	// Set if the caller's context ended the wait.
	ctxErr, ctxCause error
}

func configError(format string, args ...any) *failure {
	return &failure{verdict: ErrConfig, detail: fmt.Sprintf(format, args...)}
}

var verdicts = [...]error{acquire.NoQuorum: ErrNoQuorum, acquire.Held: ErrHeld, acquire.Misconfigured: ErrConfig, acquire.Lost: ErrLost}

// failureOf returns a failure as callers see it, or nil for nil.
func failureOf(name string, why *acquire.Failure) *failure {
	if why == nil {
		return nil
	}
	f := &failure{verdict: verdicts[why.Verdict], name: name, detail: why.Detail, round: why.Round, cause: why.Cause}
	if lease, ok := why.Holder.(*Lease); ok {
		f.heldHere = lease.hold.holder()
	}
	return f
}

// roundFailure returns the verdict on a round that was not won.
func roundFailure(name string, round *fleet.Round) *failure {
	return failureOf(name, acquire.RoundFailure(round))
}

func badList(f *fleet.Fleet, name string) *failure { return failureOf(name, acquire.BadList(f)) }

func (f *failure) is(verdict error) bool { return f.verdict == verdict } //nolint:errorlint // always a bare verdict

// endedBy returns the failure as that of a call whose context may have ended.
func (f *failure) endedBy(ctx context.Context) *failure {
	ended := *f
	if !f.is(ErrConfig) {
		ended.ctxErr, ended.ctxCause = ctx.Err(), context.Cause(ctx)
	}
	return &ended
}

// quote keeps a message readable and on one line; a name or label may be 1 KiB of any bytes.
func quote(text string) string {
	const mostShown = 100
	return strconv.Quote(text[:min(len(text), mostShown)])
}

func (f *failure) Error() string {
	parts := []string{"redlock"}
	if f.name != "" {
		parts = append(parts, quote(f.name))
	}
	causes := f.causes()
	// If the caller's context ended and no master is at fault, "no majority" would send the reader
	// looking for an outage. The message then gives only the context's cause.
	blameless := f.is(ErrNoQuorum) && f.ctxErr != nil && CauseOf(causes) == ""
	if holder, known := f.holder(); known {
		parts = append(parts, f.verdict.Error()+" by "+quote(holder.Label))
	} else if !blameless {
		parts = append(parts, f.verdict.Error())
	}
	if f.detail != "" {
		parts = append(parts, f.detail)
	}
	if f.ctxCause != nil {
		parts = append(parts, f.ctxCause.Error())
	}
	msg := strings.Join(parts, ": ")
	if causes != nil && !f.is(ErrHeld) && !blameless {
		msg += " (" + causes.Error() + ")"
	}
	return msg
}

// causes returns a *multierror.Error with a *MasterError for each master that did not
// say yes, or nil.
func (f *failure) causes() error {
	if f.round == nil {
		return nil
	}
	causes := &multierror.Error{ErrorFormat: oneLine}
	for i := range f.round.Ballots() {
		if f.ctxErr != nil && f.round.CutShort(i) {
			continue
		}
		if err := f.round.Cause(i); err != nil {
			causes.Errors = append(causes.Errors, &MasterError{f.round.Name(i), public(err)})
		}
	}
	return causes.ErrorOrNil()
}

// oneLine says each distinct cause once, after the masters that gave it.
func oneLine(errs []error) string {
	var causes []string
	masters := map[string][]string{}
	for _, err := range errs {
		one := &MasterError{Err: err}
		errors.As(err, &one)
		cause := one.Err.Error()
		if masters[cause] == nil {
			causes = append(causes, cause)
		}
		masters[cause] = append(masters[cause], one.Voter)
	}
	for i, cause := range causes {
		causes[i] = strings.Join(masters[cause], ", ") + ": " + cause
	}
	return strings.Join(causes, "; ")
}

func (f *failure) Is(target error) bool {
	return f.is(target) || f.ctxErr != nil && errors.Is(f.ctxErr, target)
}

func (f *failure) As(target any) bool { return errors.As(cmp.Or(f.cause, f.causes()), target) }
