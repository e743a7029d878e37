package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"golang.org/x/term"

	"github.com/quorate/quorate/internal/server"
	"github.com/quorate/quorate/redlock"
)

const (
	watchEvery     = time.Second
	inspectsAtOnce = 128
)

// viewer is one use of `redlock status`.
type viewer struct {
	*deployment
	json, watch bool
}

func statusCommand(d *deployment) *cobra.Command {
	v := &viewer{deployment: d}
	cmd := &cobra.Command{
		Use:   "status [NAME...]",
		Short: "Show who holds locks, and who waits",
		Long: `Show the holders of each NAME, with each master's vote, or list all that is held.
An occasion of "redlock once" that has succeeded is shown as finished.
It changes no lock. Without a majority the answer is unknown, and the status 69.`,
		Example:           "  redlock status\n  redlock status --watch deploy\n  redlock status --json deploy | jq .locks[0].held",
		ValidArgsFunction: d.completeNames,
		RunE:              d.connected(v.run),
	}
	cmd.Flags().BoolVar(&v.json, "json", false, "print JSON, one line for each refresh")
	cmd.Flags().BoolVar(&v.watch, "watch", false, "refresh every second")
	return cmd
}

func (v *viewer) run(ctx context.Context, names []string) error {
	if err := v.checkNamesToInspect(ctx, names...); err != nil {
		return err
	}
	for ; ; server.Sleep(ctx, watchEvery) {
		locks, err := v.inspect(ctx, names)
		out := newPage()
		switch {
		case v.json:
			out.json(newStatusReport(locks, err))
		case v.watch:
			drawFrame(out, locks, len(names) > 0, err)
		case err == nil:
			drawLocks(out, locks, len(names) > 0)
		}
		if err := out.print(); err != nil {
			return err
		}
		if !v.watch || err != nil && !errors.Is(err, redlock.ErrNoQuorum) {
			return v.advise(locks, err)
		}
	}
}

// advise points out a prefix that is missing or wrong. Each prefix has a ledger of its own, so
// under another one the masters seem new, or every name free, or a lock another library's.
func (v *viewer) advise(locks []redlock.LockInfo, err error) error {
	const addPrefix = "if the locks are taken with a prefix, give it with --prefix"
	for _, lock := range locks {
		if prefix := lock.OtherPrefix; prefix != nil {
			name := strings.TrimPrefix(v.prefix+lock.Name, *prefix)
			say("%q is locked with another prefix: to see its holder, give --prefix %q and the name %q", lock.Name, *prefix, name)
		}
	}
	switch {
	case v.prefix != "":
	case redlock.CauseOf(err) == redlock.CauseQuarantine:
		return fmt.Errorf("%w; %s", adviseMode(err), addPrefix)
	case err == nil && v.bestEffort.on && !v.json && !slices.ContainsFunc(locks, redlock.LockInfo.Held):
		// Best effort needs no ledger, so nothing shows whether the empty prefix is in use.
		say("%s", addPrefix)
	}
	return adviseMode(err)
}

// inspect looks at the names, or without any, at all that are held or waited for.
func (d *deployment) inspect(ctx context.Context, names []string) (locks []redlock.LockInfo, err error) {
	all := len(names) == 0
	if all {
		names, err = d.client.Names(ctx)
		if err != nil {
			return nil, err
		}
	}
	locks = make([]redlock.LockInfo, len(names))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(inspectsAtOnce)
	for i, name := range names {
		group.Go(func() (err error) {
			locks[i], err = d.client.Inspect(ctx, name)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(locks, func(l redlock.LockInfo) bool { return all && !l.Held() && l.Waiters == 0 }), nil
}

// drawFrame is one refresh of --watch. On a terminal it replaces the last, and is cut to fit.
func drawFrame(out *page, locks []redlock.LockInfo, detailed bool, err error) {
	frame := newPage()
	frame.line(plain, "%s", time.Now().Format(time.DateTime))
	if err != nil {
		frame.line(red, "Unknown: %s", reason(err))
	} else {
		drawLocks(frame, locks, detailed)
	}
	if !takesEscapes(os.Stdout) {
		out.WriteString(frame.String() + "\n")
		return
	}
	lines := slices.Collect(strings.Lines(frame.String()))
	if _, height, _ := term.GetSize(int(os.Stdout.Fd())); height > 2 && len(lines) >= height {
		lines = append(lines[:height-2], "and "+count(len(lines)-height+2, "more line")+"\n")
	}
	out.WriteString("\x1b[H\x1b[J" + strings.Join(lines, ""))
}

func (d *deployment) completeNames(cmd *cobra.Command, _ []string, typed string) (names []string, _ cobra.ShellCompDirective) {
	_ = d.connected(func(ctx context.Context, _ []string) (err error) { // a failure offers no names
		names, err = d.client.Names(ctx)
		return err
	})(cmd, nil)
	return slices.DeleteFunc(names, func(name string) bool {
		// Names come from others, and the completion scripts let the shell expand them.
		return !strings.HasPrefix(name, typed) || name != printable(name) || strings.ContainsAny(name, "$`\\\"'<>()|;&!*?")
	}), cobra.ShellCompDirectiveNoFileComp
}
