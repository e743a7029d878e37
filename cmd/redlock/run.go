package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/quorate/quorate/redlock"
)

// runner is one use of `redlock run`.
type runner struct {
	launcher
	options []redlock.LockOption

	nonblock, shared, exclusive bool
	version                     bool
	wait, atLeast               duration
	conflictCode                uint8
	permits                     int
}

func runCommand(d *deployment) *cobra.Command {
	r := &runner{launcher: launcher{deployment: d}}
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
  redlock run -n -E 0 --at-least 5m alert -- ./page.sh  # at most one try in 5 minutes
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
	flags.BoolVarP(&r.nonblock, "nonblock", "n", false, "fail if the lock is held; a quarantine is still waited out")
	flags.VarP(&r.wait, "wait", "w", "fail if the lock is not won in this many `seconds`; also --timeout")
	flags.Uint8VarP(&r.conflictCode, "conflict-exit-code", "E", exitFailure, "exit `status` if the lock is held")
	flags.BoolVarP(&r.shared, "shared", "s", false, "take a read lock")
	flags.BoolVarP(&r.exclusive, "exclusive", "x", false, "take an exclusive lock (the default)")
	flags.IntVar(&r.permits, "permits", 0, "take one of `n` permits")
	flags.Var(&r.atLeast, "at-least", "keep the name taken this long, even if the command ends sooner or fails; see also once")
	r.launcher.declare(flags)
	flags.BoolVar(&r.verbose, "verbose", false, "say how long it took to get the lock, or who holds it")
	flags.BoolVarP(&r.version, "version", "V", false, "print the version")
	r.declareFlocks(flags)
}

func (r *runner) parse(flags *pflag.FlagSet, args []string) error {
	err := r.parseCommand(flags, args, "redlock run [flags] NAME -- COMMAND [ARG...]")
	if err := cmp.Or(refuseFlocks(flags), err); err != nil {
		return err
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
	return nil
}

func (r *runner) run(ctx context.Context, _ []string) error {
	// The name would stay taken, though nothing has run.
	if r.atLeast.given {
		if _, err := exec.LookPath(r.command[0]); err != nil {
			return cannotStart(err)
		}
	}
	if err := r.prepare(); err != nil {
		return err
	}
	defer r.child.Close()

	began := time.Now()
	waiting, endWait := r.untilSignal(ctx)
	lease, err := r.acquire(waiting)
	if interrupted := endWait(); interrupted != nil {
		return interrupted
	}
	if errors.Is(err, redlock.ErrHeld) {
		r.tell("%s", reason(err)) // a conflict is no fault, so nothing for cron to mail
		return &exitError{code: int(r.conflictCode)}
	}
	if err != nil {
		return err
	}
	r.tell("getting lock took %.6f seconds", time.Since(began).Seconds())
	status, err := r.execute(lease)
	if err != nil {
		return err
	}
	return r.release(lease, status)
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
