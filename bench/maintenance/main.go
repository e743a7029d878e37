package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/quorate/quorate/bench/internal/command"
	"github.com/quorate/quorate/internal/testbed"
)

func main() { command.Main("maintenance", run) }

func run(ctx context.Context, args []string, out, progress io.Writer) error {
	s, err := parseFlags(args, progress)
	if err != nil {
		return err
	}
	if _, err := testbed.ServerPath(); err != nil {
		return err
	}
	rows, failures := compare(ctx, s, progress)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	_, err = io.WriteString(out, table(s, rows))
	return errors.Join(failures, err)
}

// compare returns the text of every cell, by event and lock. A cell that fails says so,
// and the rest still run.
func compare(ctx context.Context, s settings, progress io.Writer) (rows [][]string, failures error) {
	var mu sync.Mutex // guards progress and failures
	var cells errgroup.Group
	cells.SetLimit(s.parallel)
	rows = make([][]string, len(s.events))
	for row, e := range s.events {
		rows[row] = make([]string, len(s.locks))
		for column, lock := range s.locks {
			cells.Go(func() error {
				if ctx.Err() != nil {
					return nil
				}
				text, err := describe(ctx, e, lock)
				rows[row][column] = text
				mu.Lock()
				defer mu.Unlock()
				fmt.Fprintf(progress, "%s, %s: %s\n", e, lock, text)
				if err != nil {
					failures = errors.Join(failures, fmt.Errorf("%s, %s: %w", e, lock, err))
				}
				return nil
			})
		}
	}
	_ = cells.Wait() // the errors are in failures
	return rows, failures
}

func describe(ctx context.Context, e event, lock lockKind) (string, error) {
	start := e.stageFor(lock)
	if start == nil {
		return "n/a", nil
	}
	r, err := measure(ctx, start, lock, usualWaits)
	switch {
	case errors.Is(err, exec.ErrNotFound):
		return "not run: " + err.Error(), nil
	case err != nil:
		return "the run failed", err
	}
	return r.String(), nil
}
