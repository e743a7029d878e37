// Package job runs a command under a lease, and sees to it that the command and
// the processes it started are gone before the lease's validity ends.
package job

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"sync"
	"time"

	"github.com/quorate/quorate/clock"
	"github.com/quorate/quorate/redlock"
)

// ErrEnded says that the command was ended, or never started, for want of the lock.
var ErrEnded = errors.New("the lock could not be kept")

const (
	// settling lets a process that outlives the command flush a pipe, or leave the group.
	settling = 100 * time.Millisecond
	// reaping bounds the wait for killed processes, which may be stuck in the kernel.
	reaping      = time.Second
	emptyingPoll = 2 * time.Millisecond
)

// NotifyInterrupts relays the signals that end a wait for the lock, and that a running command is given.
func NotifyInterrupts(signals chan<- os.Signal) {
	for _, sig := range interrupts {
		if !signal.Ignored(sig) { // under nohup, the command must ignore it too
			signal.Notify(signals, sig)
		}
	}
}

// exit is how the command ended.
type exit struct {
	status    int  // as a shell would give it
	childless bool // it is known to have left no process behind
	unguarded bool // the guardian died, and so the command must
}

// Job is one command's life.
type Job struct {
	group *group
	say   func(format string, args ...any)

	lease  *redlock.Lease
	atMost time.Duration // of the lease; 0: no bound
	// TERM and KILL are sent this long before validity ends. Renewal begins nine
	// tenths of a TTL before, so TERM means that it has failed for a good while.
	termLead, killLead time.Duration
	until              time.Time // the validity last seen, which the guardian goes by
}

// New prepares a job, which tells the user what happens through say. Close must follow.
func New(say func(format string, args ...any)) (*Job, error) {
	g, err := newGroup()
	if err != nil {
		return nil, fmt.Errorf("cannot guard the command: %w", err)
	}
	return &Job{group: g, say: say}, nil
}

// Close frees what New took.
func (j *Job) Close() { j.group.close() }

// Run starts command with our standard streams, passes signals on to it, and returns its status as
// a shell would once all its processes are gone. The error is [ErrEnded], or why it did not start.
func (j *Job) Run(command, env []string, lease *redlock.Lease, atMost time.Duration, signals chan os.Signal) (status int, err error) {
	j.lease, j.atMost = lease, atMost
	j.setLeads()
	j.until = lease.Until()
	if why := j.danger(); why != "" {
		j.say("%s; the command was not started", why)
		return 0, ErrEnded
	}
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Env = env
	if err := j.group.start(cmd, j.killAt(), signals); err != nil {
		return 0, err
	}
	stopRenewing := renewOften(lease)
	end, why := j.supervise(signals)
	stopRenewing()
	if why != "" {
		j.end(why + "; ending the command")
		return 0, ErrEnded
	}
	j.clearUp(end)
	return end.status, nil
}

// clearUp ends what the command has left behind, so that the lock can be released.
func (j *Job) clearUp(end exit) {
	j.group.settle(end)
	j.group.killAt(j.killAt()) // this tells the guardian what is spared
	if end.unguarded {
		j.end("redlock-guardian was killed; ending the command")
	} else if !j.awaitEmpty(time.Now().Add(min(settling, j.left()-j.termLead))) {
		j.end("ending the processes that the command left behind, as the lock is released")
	}
	// This may be a mistake: `setsid worker` returns at once, and leaves the work unguarded.
	if j.group.daemonsLeft() > 0 {
		j.say("the command has left a process in a session of its own, which runs on without the lock")
	}
}

// renewOften renews the lease every tenth of its TTL, until stop is called.
//
// Left to itself, a lease falls to two thirds of its TTL. That is enough to outlast a quick
// failover, after which a renewal counts only once the old primary cannot vote any more. But
// the command gets TERM a quarter of the TTL early, and would have no time to spare.
func renewOften(lease *redlock.Lease) (stop func()) {
	ctx, cancel := context.WithCancel(lease.Context())
	var renewing sync.WaitGroup
	renewing.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(lease.TTL() / 10):
				_ = lease.Extend(ctx) // a failure shows in the lease's validity
			}
		}
	})
	return func() {
		cancel()
		renewing.Wait()
	}
}

// setLeads follows the lease's TTL, which changes with the deployment's MaxTTL. It
// reports whether that has.
func (j *Job) setLeads() (changed bool) {
	span := j.lease.TTL()
	if j.atMost > 0 {
		span = min(span, j.atMost)
	}
	changed = j.termLead != span/4
	j.termLead, j.killLead = span/4, span/10
	return changed
}

// supervise returns when the command has exited, or with why it has to be ended.
func (j *Job) supervise(signals <-chan os.Signal) (end exit, why string) {
	for {
		var sig os.Signal
		poll := min(max(j.killLead/2, time.Millisecond), 250*time.Millisecond)
		select {
		case end = <-j.group.exited:
			if j.left() <= j.killLead { // the guardian's doing, or too late to have been alone
				return exit{}, j.lossReason()
			}
			return end, ""
		case sig = <-signals:
		case <-j.lease.Context().Done():
		case <-time.After(min(poll, j.left()-j.termLead)):
		}
		// This comes first, so that a suspended command is never resumed without the lock.
		why = j.danger()
		if why != "" {
			return exit{}, why
		}
		j.group.attend(sig, func() {
			j.say("suspended: unless resumed within %v, the command is ended and the lock lost",
				(j.left() - j.termLead).Truncate(100*time.Millisecond))
		})
	}
}

// danger follows the lease's renewals, and says why the command must end, if it must.
func (j *Job) danger() (why string) {
	// The TTL is read first: a longer one must not meet the validity from before it.
	alive := j.left() > j.killLead
	changed, until := j.setLeads(), j.lease.Until()
	if alive && (changed || until.After(j.until)) {
		j.until = until
		j.group.killAt(j.killAt())
	}
	if j.lease.Err() != nil || j.left() <= j.termLead {
		return j.lossReason()
	}
	return ""
}

func (j *Job) lossReason() string {
	if err := j.lease.Err(); err != nil {
		return strings.TrimPrefix(err.Error(), "redlock: ")
	}
	if j.atMost > 0 {
		return fmt.Sprintf("%q: the lock is running out: --at-most is nearly over, or it was not renewed in time", j.lease.Name())
	}
	return fmt.Sprintf("%q: the lock is running out, as it was not renewed in time", j.lease.Name())
}

func (j *Job) left() time.Duration { return clock.Left(time.Now(), j.until) }

func (j *Job) killAt() time.Time { return time.Now().Add(j.left() - j.killLead) }

// end sends TERM, and KILL if that is not enough. The guardian keeps the same time,
// in case the message blocks on a full pipe.
func (j *Job) end(message string) {
	grace := min(j.termLead, j.left()) - j.killLead
	deadline := time.Now().Add(grace)
	j.group.killAt(deadline)
	if grace > 0 {
		j.group.terminate()
	} else {
		j.group.kill()
	}
	j.say("%s", message)
	if !j.awaitEmpty(deadline) {
		j.group.kill()
		if !j.awaitEmpty(time.Now().Add(reaping)) {
			j.say("some of the command's processes have not ended after KILL")
		}
	}
}

func (j *Job) awaitEmpty(deadline time.Time) bool {
	for !j.group.empty() {
		if !time.Now().Before(deadline) {
			return false
		}
		time.Sleep(emptyingPoll)
	}
	return true
}
