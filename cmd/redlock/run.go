package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/quorate/quorate/cmd/redlock/internal/job"
	"github.com/quorate/quorate/redlock"
)

// runner is one use of `redlock run`.
type runner struct {
	*deployment
	name    string
	command []string
	options []redlock.LockOption

	nonblock, shared, exclusive bool
	verbose, version            bool
	wait, ttl, atLeast, atMost  duration
	conflictCode                uint8
	permits                     int
	script, label               string
}

func runCommand(d *deployment) *cobra.Command {
	r := &runner{deployment: d}
	cmd := &cobra.Command{
		Use:   "run [flags] NAME -- COMMAND...",
		Short: "Hold a lock while a command runs",
		Long: `Hold the lock NAME while COMMAND runs, with no shell in between. The command gets
REDLOCK_NAME and REDLOCK_TOKEN. If the lock cannot be kept, the command and the
processes that it started get TERM and then KILL, before another can win the lock.

Exit status: the command's, or 128 + its signal; 126 or 127 if it cannot start;
1 (or -E) if the lock is held; 64 for usage; 69 with no majority of masters;
75 if the lock was lost.`,
		Example: `  redlock run deploy -- ./deploy.sh v42
  redlock run -w 30 migrate -c 'make migrate && make seed'
  redlock run -n -E 0 --at-least 5m nightly -- ./report.sh  # in every crontab
  redlock run --permits 3 builds -- make`,
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault),
		RunE: func(cmd *cobra.Command, args []string) error {
			err := r.parse(cmd.Flags(), args)
			if help, _ := cmd.Flags().GetBool("help"); help {
				return cmd.Help()
			}
			if r.version {
				fmt.Println("redlock", cmd.Root().Version)
				return nil
			}
			if err != nil {
				return err
			}
			return d.connected(r.run)(cmd, nil)
		},
	}
	r.declare(cmd.Flags())
	return cmd
}

func (r *runner) declare(flags *pflag.FlagSet) {
	flags.SetInterspersed(false) // the command's flags are its own
	flags.SortFlags = false
	flags.BoolVarP(&r.nonblock, "nonblock", "n", false, "fail if the lock is held; a quarantine is still waited out")
	flags.VarP(&r.wait, "wait", "w", "fail if the lock is not won in this many `seconds`; also --timeout")
	flags.Uint8VarP(&r.conflictCode, "conflict-exit-code", "E", exitFailure, "exit `status` if the lock is held")
	flags.BoolVarP(&r.shared, "shared", "s", false, "take a read lock")
	flags.BoolVarP(&r.exclusive, "exclusive", "x", false, "take an exclusive lock (the default)")
	flags.StringVarP(&r.script, "command", "c", "", "run this `line` with the shell")
	flags.IntVar(&r.permits, "permits", 0, "take one of `n` permits")
	flags.Var(&r.ttl, "ttl", "how long the lock outlives a dead holder (default MaxTTL)")
	flags.Var(&r.atLeast, "at-least", "keep the name taken this long, even if the command ends sooner")
	flags.Var(&r.atMost, "at-most", "end the command so that the lock is held no longer than this")
	flags.StringVar(&r.label, "label", "", "what status shows as the holder (default host:pid)")
	flags.BoolVar(&r.verbose, "verbose", false, "say how long it took to get the lock, or who holds it")
	flags.BoolVarP(&r.version, "version", "V", false, "print the version")
	r.declareFlocks(flags)
}

func (r *runner) parse(flags *pflag.FlagSet, args []string) error {
	const usage = "usage: redlock run [flags] NAME -- COMMAND [ARG...]"
	if len(args) == 0 {
		return errors.New("the lock's name is missing; " + usage)
	}
	if err := flags.Parse(args[1:]); err != nil { // flags may follow the name, as flock's -c does
		return err
	}
	if err := refuseFlocks(flags); err != nil {
		return err
	}
	r.name, r.command = args[0], flags.Args()
	switch scripted := flags.Changed("command"); {
	case scripted && len(r.command) > 0:
		return errors.New("-c takes the whole command as one argument: put it in quotes")
	case scripted:
		r.command = job.Shell(variable(job.ShellVariable), r.script)
	case len(r.command) == 0:
		return errors.New("the command is missing; " + usage)
	}
	if r.exclusive && (r.shared || flags.Changed("permits")) {
		return errors.New("-x goes with neither -s nor --permits")
	}
	if r.nonblock {
		r.wait = duration{given: true}
	}
	add := func(given bool, option redlock.LockOption) {
		if given {
			r.options = append(r.options, option)
		}
	}
	add(r.shared, redlock.Shared())
	add(flags.Changed("permits"), redlock.Permits(r.permits))
	add(r.ttl.given, redlock.TTL(r.ttl.value))
	add(r.atLeast.given, redlock.HoldAtLeast(r.atLeast.value))
	add(r.atMost.given, redlock.HoldAtMost(r.atMost.value))
	add(r.label != "", redlock.Label(r.label))
	return checkName(r.name)
}

func (r *runner) run(ctx context.Context, _ []string) error {
	// The library's own message advises options that the command line does not have.
	if maxTTL := r.maxTTL.value; r.ttl.value.Truncate(time.Millisecond) > maxTTL && !r.bestEffort.on {
		return fmt.Errorf("--ttl %v is above MaxTTL (%v). The lock is renewed for as long as the command runs, so it needs no long TTL; "+
			"see --at-most and --at-least. If it does, raise MaxTTL, or add --best-effort, at the price of two holders after a restart or failover",
			r.ttl.value, maxTTL)
	}
	signals := make(chan os.Signal, 8)
	job.NotifyInterrupts(signals)
	child, err := job.New(say)
	if err != nil {
		return &exitError{code: exitCannotRun, cause: err}
	}
	defer child.Close()

	began := time.Now()
	lease, err := r.acquireUntil(ctx, signals)
	if errors.Is(err, redlock.ErrHeld) {
		r.tell("%s", reason(err)) // a conflict is no fault, so nothing for cron to mail
		return &exitError{code: int(r.conflictCode)}
	}
	if err != nil {
		return err
	}
	r.tell("getting lock took %.6f seconds", time.Since(began).Seconds())
	r.tell("executing %s", r.command[0])
	return r.execute(child, lease, signals)
}

// tell is say, for --verbose.
func (r *runner) tell(format string, args ...any) {
	if r.verbose {
		say(format, args...)
	}
}

// acquireUntil waits for the lock, unless a signal comes first.
func (r *runner) acquireUntil(ctx context.Context, signals <-chan os.Signal) (lease *redlock.Lease, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	done := make(chan struct{})
	go func() {
		defer close(done)
		lease, err = r.acquire(ctx)
	}()
	select {
	case <-done:
		return lease, err
	case sig := <-signals:
		cancel()
		<-done
		return nil, &exitError{code: exitSignal + int(sig.(syscall.Signal))}
	}
}

func (r *runner) execute(child *job.Job, lease *redlock.Lease, signals chan os.Signal) error {
	env := append(os.Environ(), "REDLOCK_NAME="+r.name, "REDLOCK_TOKEN="+strconv.FormatInt(lease.Token(), 10))
	switch status, err := child.Run(r.command, env, lease, r.atMost.value, signals); {
	case err == nil:
		return r.release(lease, status)
	case errors.Is(err, job.ErrEnded):
		return &exitError{code: exitLost} // it has said why
	case errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist):
		return &exitError{code: exitNotFound, cause: fmt.Errorf("cannot start the command: %w", err)}
	default:
		return &exitError{code: exitCannotRun, cause: fmt.Errorf("cannot start the command: %w", err)}
	}
}

// release frees the lock once the command's group is gone, and returns how to exit.
// On every other path, closing the client frees it.
func (r *runner) release(lease *redlock.Lease, status int) error {
	ctx, cancel := context.WithTimeout(context.Background(), max(r.roundTimeout.value, time.Second))
	defer cancel()
	// What ends the lease now came after the command; what the release shows did not.
	valid := lease.Err() == nil
	if err := lease.Unlock(ctx); valid && errors.Is(err, redlock.ErrLost) {
		return &exitError{code: exitLost, cause: err}
	}
	return &exitError{code: status}
}
