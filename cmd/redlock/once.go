package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/quorate/quorate/cmd/redlock/internal/job"
	"github.com/quorate/quorate/redlock"
	"github.com/quorate/quorate/redlock/once"
)

// onceRunner is one use of `redlock once`.
type onceRunner struct {
	launcher
	options []once.Option

	keep, every, offset, wait duration
}

func onceCommand(d *deployment) *cobra.Command {
	o := &onceRunner{launcher: launcher{deployment: d}}
	cmd := &cobra.Command{
		Use:   "once [flags] KEY -- COMMAND...",
		Short: "Run a command until it has succeeded once, across machines",
		Long: `Run COMMAND for the occasion KEY, unless it has succeeded already. One caller runs it
while the others wait, through an outage too. If it fails or its process dies, the
next takes over. To run a finished occasion again, first use "redlock revoke KEY".

Exit status: 0 if the command has succeeded, here or elsewhere; else the command's,
or 128 + its signal; 126 or 127 if it cannot start; 64 for usage; 75 if the lock was
lost, or the success could not be recorded. With -w, also 1 if another is still
running it, and 69 with no majority of masters.`,
		Example: `  redlock once migrate:v42 -- ./migrate.sh
  redlock once --every 24h --offset 2h30m mail -- ./mail.sh  # in every crontab, at 02:30 UTC`,
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault),
		RunE: func(cmd *cobra.Command, args []string) error {
			err := o.parse(cmd.Flags(), args)
			if help, _ := cmd.Flags().GetBool("help"); help {
				return cmd.Help()
			}
			if err != nil {
				return err
			}
			return d.connected(o.run)(cmd, nil)
		},
	}
	o.declare(cmd.Flags())
	return cmd
}

func (o *onceRunner) declare(flags *pflag.FlagSet) {
	flags.Var(&o.keep, "for", "how long the occasion stays finished (default 24h, or --every if that is longer)")
	flags.Var(&o.every, "every", "the schedule's period; adds the time of its nearest tick to KEY")
	flags.Var(&o.offset, "offset", "with --every: how long after midnight UTC a tick is due; for a week, after Monday's")
	flags.VarP(&o.wait, "wait", "w", "give up after this many `seconds` of waiting (default never)")
	o.launcher.declare(flags)
	flags.BoolVar(&o.verbose, "verbose", false, "say whom it waits for, and whether the occasion was finished already")
}

func (o *onceRunner) parse(flags *pflag.FlagSet, args []string) error {
	const usage = "redlock once [flags] KEY -- COMMAND [ARG...]"
	if err := o.parseCommand(flags, args, usage); err != nil {
		return err
	}
	switch {
	case flags.Changed("command") && trim(o.script) == "":
		return errors.New("-c is empty, and the occasion would be finished though nothing has run")
	case o.keep.given && (o.keep.value < time.Second || o.keep.value > redlock.MaxHoldAtLeast):
		return fmt.Errorf("--for must be from 1s to %.0f days", redlock.MaxHoldAtLeast.Hours()/24)
	case o.every.given && o.every.value == 0:
		return errors.New("--every must be above 0")
	case o.every.given && day%o.every.value != 0 && o.every.value != week:
		// No offset after midnight describes such a schedule, so two of its runs could get the same tick.
		return errors.New("--every must divide a day, or be a week; for any other schedule, put the time at which the job is due into the key")
	case o.offset.given && !o.every.given:
		return errors.New("--offset needs --every")
	case o.every.given && !o.offset.given:
		// A default of 0 would put a daily job at noon midway between two ticks.
		return errors.New("--every needs --offset, which says when a tick is due: 2h30m for each day at 02:30 UTC, or 0 for each full hour")
	case o.every.given:
		o.name = once.Key(o.name, time.Now(), o.every.value, o.offset.value)
	}
	add := func(given bool, option once.Option) {
		if given {
			o.options = append(o.options, option)
		}
	}
	add(o.every.value > once.DefaultFor, once.For(o.every.value)) // callers get a tick's key for a whole period
	add(o.keep.given, once.For(o.keep.value))
	add(o.ttl.given, once.TTL(o.ttl.value))
	add(o.atMost.given, once.HoldAtMost(o.atMost.value))
	add(o.label != "", once.Label(o.label))
	return nil
}

func (o *onceRunner) run(ctx context.Context, _ []string) error {
	if err := o.prepare(); err != nil {
		return err
	}
	defer o.child.Close()

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	ctx, endWait := o.untilSignal(ctx)
	ran, err := o.do(ctx, func(ctx context.Context) error {
		if interrupted := endWait(); interrupted != nil {
			return interrupted
		}
		// The command does not go by ctx. So this only bounds the wait to record its success.
		cancelOnInterrupt(ctx, cancel)
		lease, _ := redlock.FromContext(ctx)
		status, err := o.execute(lease)
		if err == nil && status != 0 {
			return &exitError{code: status}
		}
		return err
	})
	switch interrupted := endWait(); {
	case interrupted != nil:
		return interrupted
	case err == nil && !ran:
		o.tell("%q is finished already", o.name)
	case errors.Is(err, once.ErrNotRecorded), !ran && errors.Is(err, redlock.ErrLost):
		return &exitError{code: exitLost, cause: err}
	case errors.Is(err, redlock.ErrHeld):
		return &exitError{code: exitFailure, cause: err}
	}
	return err
}

// cancelOnInterrupt calls cancel if a signal comes before ctx ends. The command still gets the signal.
func cancelOnInterrupt(ctx context.Context, cancel context.CancelFunc) {
	signals := make(chan os.Signal, 1)
	job.NotifyInterrupts(signals)
	go func() {
		select {
		case <-signals:
			cancel()
		case <-ctx.Done():
		}
	}()
}

// do begins with a try, so that it can say why it has to wait.
func (o *onceRunner) do(ctx context.Context, work func(context.Context) error) (ran bool, err error) {
	ran, err = once.Do(ctx, o.client, o.name, work, append(slices.Clone(o.options), once.WaitAtMost(0))...)
	mayWait := !ran && ctx.Err() == nil && (!o.wait.given || o.wait.value > 0)
	switch {
	case mayWait && errors.Is(err, redlock.ErrNoQuorum):
		say("%s; waiting", reason(err))
	case mayWait && errors.Is(err, redlock.ErrHeld):
		o.tell("%s; waiting", reason(err)) // this is no fault, so nothing for cron to mail
	default:
		return ran, err
	}
	if o.wait.given {
		o.options = append(o.options, once.WaitAtMost(o.wait.value))
	}
	return once.Do(ctx, o.client, o.name, work, o.options...)
}
