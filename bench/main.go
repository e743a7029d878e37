package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"runtime/pprof"
	"slices"
	"strings"
	"time"

	"github.com/quorate/quorate/bench/internal/command"
)

func main() { command.Main("bench", run) }

func run(ctx context.Context, args []string, out, progress io.Writer) error {
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.SetOutput(progress)
	only := flags.String("only", "core", "workloads or groups to run, separated by commas, or all; see -list")
	list := flags.Bool("list", false, "list the workloads")
	rounds := flags.Int("rounds", 5, "interleaved rounds per library")
	length := flags.Duration("for", time.Second, "length of a round")
	asJSON := flags.Bool("json", false, "print JSON instead of tables")
	profile := flags.String("cpuprofile", "", "run only each workload's first library, and write a CPU profile to this `file`")
	commit := flags.String("release", "", "also run each workload's first library as it was at this git `commit`")
	isTwin := flags.Bool("twin", false, "run the rounds that another bench asks for; -release uses it")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if *list {
		printList(out, workloads())
		return nil
	}
	if flags.NArg() > 0 || *rounds < 1 || *length <= 0 {
		return errors.New("-rounds and -for must be positive, and there are no arguments besides flags")
	}
	chosen, err := choose(workloads(), *only)
	if err != nil {
		return err
	}
	if *isTwin {
		return chosen[0].serveAsTwin(ctx, os.Stdin, out)
	}
	var other *release
	if *commit != "" {
		fmt.Fprintf(progress, "building against %s\n", *commit)
		if other, err = buildRelease(ctx, *commit); err != nil {
			return err
		}
		defer other.Close()
	}
	if *profile != "" {
		file, err := os.Create(*profile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
		for i := range chosen {
			chosen[i].entrants = chosen[i].entrants[:1]
		}
	}

	var results []result
	for _, w := range chosen {
		fmt.Fprintf(progress, "running %s\n", w.name)
		r, err := w.measure(ctx, *rounds, *length, other, progress)
		if err != nil {
			return fmt.Errorf("%s: %w", w.name, err)
		}
		if results = append(results, r); !*asJSON {
			r.print(out)
		}
	}
	if *asJSON {
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", "  ")
		if err := encoder.Encode(results); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(results, result.overlapped) {
		return errors.New("two holders overlapped")
	}
	return nil
}

func choose(all []workload, only string) (chosen []workload, err error) {
	wanted := strings.FieldsFunc(strings.ToLower(only), func(r rune) bool { return r == ',' || r == ' ' })
	matches := func(w workload, name string) bool { return name == w.name || name == w.group || name == "all" }
	for _, name := range wanted {
		if !slices.ContainsFunc(all, func(w workload) bool { return matches(w, name) }) {
			return nil, fmt.Errorf("there is no workload or group %q; see -list", name)
		}
	}
	if len(wanted) == 0 {
		return nil, errors.New("-only names no workload; see -list")
	}
	return slices.DeleteFunc(all, func(w workload) bool {
		return !slices.ContainsFunc(wanted, func(name string) bool { return matches(w, name) })
	}), nil
}
