package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/pflag"

	"github.com/quorate/quorate/cmd/redlock/internal/job"
	"github.com/quorate/quorate/redlock"
)

// launcher is what `run` and `once` have in common: a name, and a command to run under its lock.
type launcher struct {
	*deployment
	name    string
	command []string

	script, label string
	ttl, atMost   duration
	verbose       bool

	// prepare sets these.
	child   *job.Job
	signals chan os.Signal
}

func (l *launcher) declare(flags *pflag.FlagSet) {
	flags.SetInterspersed(false) // the command's flags are its own
	flags.SortFlags = false
	flags.StringVarP(&l.script, "command", "c", "", "run this `line` with the shell")
	flags.Var(&l.ttl, "ttl", "how long the lock outlives a dead holder (default MaxTTL)")
	flags.Var(&l.atMost, "at-most", "end the command so that the lock is held no longer than this")
	flags.StringVar(&l.label, "label", "", "what status shows as the holder (default host:pid)")
}

// parseCommand reads the name, the flags that follow it, and the command.
func (l *launcher) parseCommand(flags *pflag.FlagSet, args []string, usage string) error {
	if len(args) == 0 {
		return errors.New("the lock's name is missing; usage: " + usage)
	}
	// An unset variable leaves `run -- sh job.sh`, which would run the job under a lock named "sh". So a
	// name may follow -- only if another -- follows it, or if -c has given the command already.
	if flags.ArgsLenAtDash() == 0 && slices.Index(args, "--") != 1 && !flags.Changed("command") {
		return errors.New("the lock's name is missing before --; usage: " + usage)
	}
	if err := flags.Parse(args[1:]); err != nil { // flags may follow the name, as flock's -c does
		return err
	}
	l.name, l.command = args[0], flags.Args()
	switch scripted := flags.Changed("command"); {
	case scripted && len(l.command) > 0:
		return errors.New("-c takes the whole command as one argument: put it in quotes")
	case scripted:
		l.command = job.Shell(variable(job.ShellVariable), l.script)
	case len(l.command) == 0:
		return errors.New("the command is missing; usage: " + usage)
	}
	return checkName(l.name)
}

// prepare comes before the wait for the lock. If it succeeds, the child must be closed.
func (l *launcher) prepare() (err error) {
	// The library's own message advises options that the command line does not have.
	if maxTTL := l.maxTTL.value; l.ttl.value.Truncate(time.Millisecond) > maxTTL && !l.bestEffort.on {
		return fmt.Errorf("--ttl %v is above MaxTTL (%v). The lock is renewed for as long as the command runs, so it needs no long TTL; "+
			"see --at-most, and --at-least of run. If it does, raise MaxTTL, or add --best-effort, at the price of two holders after a restart or failover",
			l.ttl.value, maxTTL)
	}
	l.signals = make(chan os.Signal, 8)
	job.NotifyInterrupts(l.signals)
	l.child, err = job.New(say)
	if err != nil {
		return &exitError{code: exitCannotRun, cause: err}
	}
	return nil
}

// untilSignal returns a context that a signal ends. Signals are the command's once endWait has been
// called. That returns how to exit if one came before, and may be repeated.
func (l *launcher) untilSignal(ctx context.Context) (_ context.Context, endWait func() error) {
	ctx, cancel := context.WithCancel(ctx)
	over, result := make(chan struct{}), make(chan error, 1)
	go func() {
		select {
		case <-over:
			result <- nil
		case sig := <-l.signals:
			cancel()
			result <- &exitError{code: exitSignal + int(sig.(syscall.Signal))}
		}
	}()
	return ctx, sync.OnceValue(func() error {
		close(over)
		return <-result
	})
}

// execute runs the command to its end, and returns its status. Any error is an exitError.
func (l *launcher) execute(lease *redlock.Lease) (status int, err error) {
	l.tell("executing %s", l.command[0])
	env := append(os.Environ(), "REDLOCK_NAME="+l.name, "REDLOCK_TOKEN="+strconv.FormatInt(lease.Token(), 10))
	switch status, err := l.child.Run(l.command, env, lease, l.atMost.value, l.signals); {
	case err == nil:
		return status, nil
	case errors.Is(err, job.ErrEnded):
		return 0, &exitError{code: exitLost} // it has said why
	default:
		return 0, cannotStart(err)
	}
}

func cannotStart(err error) error {
	code := exitCannotRun
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		code = exitNotFound
	}
	return &exitError{code: code, cause: fmt.Errorf("cannot start the command: %w", err)}
}

// tell is say, for --verbose.
func (l *launcher) tell(format string, args ...any) {
	if l.verbose {
		say(format, args...)
	}
}
