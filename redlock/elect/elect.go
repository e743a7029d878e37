// Package elect picks one leader among processes: the holder of a lock.
//
// A leader that is paused past its lease may act once more before it notices. Have
// the resource check the token of the lease, which [redlock.FromContext] gives.
package elect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quorate/quorate/redlock"
)

var (
	// ErrNotLeader says that this Elector does not lead.
	ErrNotLeader = errors.New("elect: not the leader")
	// ErrNoLeader says that nobody leads.
	ErrNoLeader = errors.New("elect: there is no leader")
	// ErrResigned is the cause with which [Elector.Resign] ends the leader's context.
	ErrResigned = errors.New("elect: resigned")
)

var errClosing = fmt.Errorf("elect: %w", redlock.ErrClosed)

// After the masters have refused a campaign, the next follows a random pause.
const shortestPause, longestPause = 100 * time.Millisecond, 500 * time.Millisecond

// logEvery bounds the log of a refusal that lasts.
const logEvery = time.Minute

// Elector is one candidate. It is safe for concurrent use, and is a gocron v2 Elector.
type Elector struct {
	client  *redlock.Client
	name    string
	options []redlock.LockOption
	logger  *slog.Logger
	running atomic.Bool
	term    atomic.Pointer[term] // nil between terms
}

// term is one spell as leader.
type term struct {
	lease *redlock.Lease
	ctx   context.Context
	end   context.CancelCauseFunc
}

// Option configures an Elector. It is no [redlock.LockOption], some of which would
// allow several leaders.
type Option struct {
	lock   redlock.LockOption
	logger *slog.Logger
}

// WithID sets the Label that [Elector.Leader] gives for this candidate, such as its
// address. The default is the host's name and the process id.
func WithID(id string) Option { return Option{lock: redlock.Label(id)} }

// WithTTL sets how long there is no leader after one dies. The default is the
// client's TTL.
func WithTTL(d time.Duration) Option { return Option{lock: redlock.TTL(d)} }

// WithLogger sets where [Elector.Run] reports that the masters refuse it. The default,
// also for nil, is slog.Default.
func WithLogger(logger *slog.Logger) Option { return Option{logger: cmp.Or(logger, slog.Default())} }

// New returns a candidate for the lock on name. It stands once [Elector.Run] is
// called, which also reports a bad name or option.
func New(client *redlock.Client, name string, opts ...Option) *Elector {
	e := &Elector{client: client, name: name, logger: slog.Default(), options: []redlock.LockOption{redlock.Announced()}}
	for _, opt := range opts {
		if opt.logger != nil {
			e.logger = opt.logger
		} else {
			e.options = append(e.options, opt.lock)
		}
	}
	return e
}

// Run campaigns, and calls lead each time that it wins. The context of lead ends with
// the term. If that was by a loss or by [Elector.Resign], Run drops lead's result and
// campaigns again, behind those who wait. A nil lead just stays leader.
//
// Run steps down and returns when lead returns of its own accord, with its result,
// or when ctx ends, with an error that matches ctx's. It outwaits masters that are
// down, and those that refuse it, as for stale credentials; a refusal is logged. It
// returns [redlock.ErrConfig] for a bad name or option.
//
// A term has no end of its own that [redlock.Client.Shutdown] could wait for. So as soon as the
// client begins to shut down or close, Run ends lead's context, and returns [redlock.ErrClosed].
// The lock is kept until lead has returned.
func (e *Elector) Run(ctx context.Context, lead func(context.Context) error) error {
	already := e.running.Swap(true)
	if already {
		return fmt.Errorf("elect: %w: this Elector is running already", redlock.ErrConfig)
	}
	defer e.running.Store(false)
	if lead == nil {
		lead = idle
	}

	ctx, stop := context.WithCancelCause(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer stop(nil)
	watching.Go(func() {
		select {
		case <-e.client.Closing():
			stop(errClosing)
		case <-ctx.Done():
		}
	})
	return e.campaign(ctx, lead)
}

// campaign wins one term after another.
func (e *Elector) campaign(ctx context.Context, lead func(context.Context) error) error {
	var logged time.Time
	for {
		won, deposed := false, false
		err := e.client.Do(ctx, e.name, func(ctx context.Context) (err error) {
			won = true
			deposed, err = e.serve(ctx, lead)
			return err
		}, e.options...)
		switch {
		case errors.Is(context.Cause(ctx), errClosing):
			return closedWith(err)
		case ctx.Err() != nil && err == nil:
			return ctx.Err()
		case ctx.Err() != nil && !errors.Is(err, ctx.Err()):
			return fmt.Errorf("%w: %w", ctx.Err(), err)
		case ctx.Err() != nil:
			return err
		case !won && refusedByMasters(err):
			if time.Since(logged) >= logEvery {
				e.logger.WarnContext(ctx, "elect: the masters refuse this candidate, which keeps trying", "reason", err.Error())
				logged = time.Now()
			}
			select {
			case <-time.After(shortestPause + rand.N(longestPause-shortestPause)):
			case <-ctx.Done():
			}
		case !deposed:
			return err
		}
	}
}

// closedWith returns the error of a Run whose client is closing. It keeps what the last term
// has returned, unless that only repeats the end of its context.
func closedWith(err error) error {
	if err == nil || errors.Is(err, context.Canceled) {
		return errClosing
	}
	if errors.Is(err, redlock.ErrClosed) {
		return err
	}
	return fmt.Errorf("%w; its last term returned: %w", errClosing, err)
}

// refusedByMasters tells a fault that can be mended while the process runs from a bad
// name or option, for which no master is asked.
func refusedByMasters(err error) bool {
	return errors.Is(err, redlock.ErrConfig) && redlock.CauseOf(err) != ""
}

func idle(ctx context.Context) error {
	<-ctx.Done()
	return nil
}

// serve runs one term. It asks the lease whether it was lost, since an ErrLost from
// lead may be another lock's.
func (e *Elector) serve(ctx context.Context, lead func(context.Context) error) (deposed bool, err error) {
	t := &term{}
	t.lease, _ = redlock.FromContext(ctx)
	t.ctx, t.end = context.WithCancelCause(ctx)
	defer t.end(nil)
	e.term.Store(t)
	defer e.term.Store(nil)
	err = lead(t.ctx)
	return errors.Is(t.lease.Err(), redlock.ErrLost) || errors.Is(context.Cause(t.ctx), ErrResigned), err
}

// Resign ends the present term, if any, and does not wait: the next leader begins
// once lead has returned. To leave the election for good, end the context of Run.
//
// The candidate that has waited longest leads next. If none waits, this one leads again.
func (e *Elector) Resign() {
	if t := e.term.Load(); t != nil {
		t.end(ErrResigned)
	}
}

// IsLeader returns nil while this Elector leads, and else [ErrNotLeader]. It does no
// I/O. It reads the lease's clock, so it is right even straight after a pause.
func (e *Elector) IsLeader(context.Context) error {
	if t := e.term.Load(); t == nil || t.lease.Err() != nil || t.ctx.Err() != nil {
		return ErrNotLeader
	}
	return nil
}

// Leader asks the masters who leads; the answer's Label is that candidate's id. It
// returns [ErrNoLeader] if nobody does, and [redlock.ErrNoQuorum] if that is unknown.
// The Elector need not be running.
func (e *Elector) Leader(ctx context.Context) (redlock.Holder, error) {
	return leaderOf(e.client.Inspect(ctx, e.name))
}

// Watch yields what [Elector.Leader] would: now, and each time that it changes. Leaders
// announce their terms, so a change shows at once. It also looks about once per TTL, in case
// a leader has died. Like [Elector.Run] it outwaits masters that are down or refuse it, and
// yields that error once. It ends when ctx does, and after yielding [redlock.ErrClosed] or the
// [redlock.ErrConfig] of a bad name.
func (e *Elector) Watch(ctx context.Context) iter.Seq2[redlock.Holder, error] {
	return func(yield func(redlock.Holder, error) bool) {
		for info, err := range e.client.Watch(ctx, e.name) {
			more := yield(leaderOf(info, err))
			if !more {
				return
			}
		}
	}
}

func leaderOf(info redlock.LockInfo, err error) (redlock.Holder, error) {
	if err != nil {
		return redlock.Holder{}, err
	}
	if len(info.Holders) == 0 || info.Holders[0].Kind != redlock.KindExclusive {
		return redlock.Holder{}, ErrNoLeader
	}
	return info.Holders[0], nil
}
