package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/quorate/quorate/bench/internal/locks"
	"github.com/quorate/quorate/bench/internal/servers"
)

func commandLineWorkloads() (list []workload) {
	add := func(name, about string, spec servers.Spec, measure func(context.Context, *trial, commandLine) error) {
		list = append(list, workload{name: name, about: about, entrants: on(spec, locks.Quorate), once: true, run: withCommandLine(measure)})
	}
	add("run", "redlock run job -- true, 100 times in turn", five, runInTurn)
	add("run-frozen", "the same with two masters frozen", five.TwoFrozen(), runInTurn)
	for _, n := range []int{20, 200} {
		add(fmt.Sprint("run-", n), "this many of redlock run job -- true at once", five, runAtOnce(n))
	}
	return inGroup("command", list...)
}

// commandLine runs redlock with the trial's masters.
type commandLine func(args ...string) error

func withCommandLine(measure func(context.Context, *trial, commandLine) error) func(context.Context, *trial) error {
	return func(ctx context.Context, t *trial) error {
		dir, err := os.MkdirTemp("", "redlock-bench")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		binary := filepath.Join(dir, "redlock")
		build := exec.CommandContext(ctx, "go", "build", "-o", binary, "./cmd/redlock")
		build.Dir = ".." // the library's module, which alone requires what the command line imports
		if output, err := build.CombinedOutput(); err != nil {
			return fmt.Errorf("building redlock: %w: %s", err, output)
		}
		return measure(ctx, t, func(args ...string) error {
			cmd := exec.CommandContext(ctx, binary, args...)
			cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "REDLOCK_MASTERS=" + strings.Join(t.servers.Addrs, ",")}
			if output, err := cmd.CombinedOutput(); err != nil {
				return fmt.Errorf("redlock %s: %w: %s", args[0], err, output)
			}
			return nil
		})
	}
}

func runInTurn(_ context.Context, t *trial, redlock commandLine) error {
	for _, args := range [][]string{{"run", "job", "--", "true"}, {"version"}} {
		times := make([]time.Duration, 100)
		for i := range times {
			start := time.Now()
			if err := redlock(args...); err != nil {
				return err
			}
			times[i] = time.Since(start)
		}
		t.record(metric{args[0] + ": median ms", true}, millis(median(times)))
	}
	return nil
}

func runAtOnce(n int) func(context.Context, *trial, commandLine) error {
	return func(_ context.Context, t *trial, redlock commandLine) error {
		var jobs errgroup.Group
		start := time.Now()
		for range n {
			jobs.Go(func() error { return redlock("run", "job", "--", "true") })
		}
		err := jobs.Wait()
		t.record(metric{"jobs/s", false}, float64(n)/time.Since(start).Seconds())
		return err
	}
}
