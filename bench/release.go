package main

import (
	"archive/zip"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// release is this program, built against the library of another commit. One process can
// hold only one version of a module, so its rounds run in a process of their own.
type release struct{ commit, dir string }

func buildRelease(ctx context.Context, commit string) (*release, error) {
	dir, err := os.MkdirTemp("", "redlock-bench")
	if err != nil {
		return nil, err
	}
	r := &release{commit, dir}
	if err := r.build(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("building against %s: %w", commit, err), r.Close())
	}
	return r, nil
}

func (r *release) program() string { return filepath.Join(r.dir, "bench.exe") }

func (r *release) Close() error { return os.RemoveAll(r.dir) }

func (r *release) build(ctx context.Context) error {
	archive, err := outputOf(ctx, "git", "-C", "..", "archive", "--format=zip", "--end-of-options", r.commit)
	if err != nil {
		return err
	}
	files, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	if err != nil {
		return err
	}
	if err := os.CopyFS(r.dir, files); err != nil {
		return err
	}
	// The commit's own bench gives way to this one, whose go.mod then leads to the commit's library.
	sources := filepath.Join(r.dir, "bench")
	if err := os.RemoveAll(sources); err != nil {
		return err
	}
	if err := os.CopyFS(sources, os.DirFS(".")); err != nil {
		return err
	}
	_, err = outputOf(ctx, "go", "-C", sources, "build", "-buildvcs=false", "-o", r.program(), ".")
	return err
}

func outputOf(ctx context.Context, name string, args ...string) ([]byte, error) {
	var complaint bytes.Buffer
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Env = append(cmd.Environ(), "GOWORK=off")
	cmd.Stderr = &complaint
	output, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w: %s", cmd, err, complaint.Bytes())
	}
	return output, nil
}

// order asks a release for one trial, which it answers with an outcome.
type order struct {
	Length time.Duration
	Prefix string
}

type outcome struct {
	Readings         []sentReading
	Errors, Overlaps int64
}

type sentReading struct {
	Name        string
	LowerIsBest bool
	Value       float64
}

// twin is a release's process that runs one workload's first entrant, on servers of its own.
// It stops them and exits when its input ends.
type twin struct {
	cmd      *exec.Cmd
	orders   io.WriteCloser
	outcomes *json.Decoder
}

// start returns once the twin's servers are running.
func (r *release) start(ctx context.Context, workload string) (*twin, error) {
	cmd := exec.CommandContext(ctx, r.program(), "-twin", "-only", workload)
	cmd.Dir = filepath.Join(r.dir, "bench")
	cmd.Stderr = os.Stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	orders, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	outcomes, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	tw := &twin{cmd, orders, json.NewDecoder(outcomes)}
	if err := tw.outcomes.Decode(new(outcome)); err != nil {
		return nil, errors.Join(fmt.Errorf("starting %s: %w", r.commit, err), tw.Close())
	}
	return tw, nil
}

func (tw *twin) Close() error { return errors.Join(tw.orders.Close(), tw.cmd.Wait()) }

func (tw *twin) try(t *trial) error {
	if err := json.NewEncoder(tw.orders).Encode(order{t.length, t.prefix}); err != nil {
		return err
	}
	var got outcome
	if err := tw.outcomes.Decode(&got); err != nil {
		return fmt.Errorf("its process has ended: %w", err)
	}
	for _, one := range got.Readings {
		t.record(metric{one.Name, one.LowerIsBest}, one.Value)
	}
	t.errors, t.overlaps = got.Errors, got.Overlaps
	return nil
}

// serveAsTwin is the other end of a twin. Its first outcome is empty, and says that it is ready.
func (w workload) serveAsTwin(ctx context.Context, in io.Reader, out io.Writer) error {
	first := w.entrants[0]
	set, err := first.on.Run(ctx)
	if err != nil {
		return err
	}
	defer set.Close()
	orders := json.NewDecoder(in)
	var last outcome
	for {
		if err := json.NewEncoder(out).Encode(last); err != nil {
			return err
		}
		var next order
		err := orders.Decode(&next)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		t := &trial{entrant: first, servers: set, length: next.Length, prefix: next.Prefix}
		if err := w.try(ctx, t); err != nil {
			return err
		}
		last = outcome{Errors: t.errors, Overlaps: t.overlaps}
		for _, one := range t.readings {
			last.Readings = append(last.Readings, sentReading{one.name, one.lowerIsBest, one.value})
		}
	}
}
