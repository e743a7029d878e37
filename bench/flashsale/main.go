package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"

	"github.com/quorate/quorate/bench/internal/command"
	"github.com/quorate/quorate/bench/internal/servers"
	"github.com/quorate/quorate/internal/testbed"
)

func main() {
	serveIfShop()
	command.Main("flashsale", run)
}

func run(ctx context.Context, args []string, out, progress io.Writer) error {
	s, err := parseFlags(args, progress)
	if err != nil {
		return err
	}
	var results []result
	if s.from != "" {
		results, err = readResults(s.from)
	} else {
		results, err = compare(ctx, s, progress)
	}
	if len(results) == 0 {
		return err
	}
	if s.json {
		err = errors.Join(err, printJSON(out, results))
	} else {
		err = errors.Join(err, printTable(out, results))
	}
	if s.svg != "" && ctx.Err() == nil {
		err = errors.Join(err, writeChart(s.svg, results))
	}
	return err
}

// compare runs every pair. One that fails has a row that says so, and the rest still run.
func compare(ctx context.Context, s settings, progress io.Writer) (results []result, failures error) {
	if _, err := testbed.ServerPath(); err != nil {
		return nil, err
	}
	nginx, err := servers.Find("nginx", "nginx")
	if err != nil {
		fmt.Fprintf(progress, "%v\nThe buyers spread their requests over the shops themselves.\n", err)
	}
	pairs := slices.Repeat(s.pairs(), s.runs)
	for i, p := range pairs {
		fmt.Fprintf(progress, "[%d/%d] %s, %s: ", i+1, len(pairs), p.lock.name, p.fault.name)
		r, err := p.best(ctx, s, nginx, progress)
		if ctx.Err() != nil {
			fmt.Fprintln(progress)
			return results, ctx.Err()
		}
		switch {
		case errors.Is(err, exec.ErrNotFound):
			r.Skipped = "its server is not installed"
		case err != nil:
			r.Skipped = "the run failed"
		case p.mustHold() && r.Oversold > 0:
			err = errors.New("oversold, which Quorate must never do")
		case p.mustChargeOnce() && r.DoubleCharges > 0:
			err = errors.New("charged twice, which a strict lock must prevent under this fault")
		}
		r.Lock, r.Fault = p.lock.name, p.fault.name
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s, %s: %w", r.Lock, r.Fault, err))
		}
		fmt.Fprintln(progress, r.summary())
		results = append(results, r)
	}
	return results, failures
}
