package main

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/bench/internal/locks"
	"github.com/quorate/quorate/bench/internal/servers"
	released "github.com/quorate/quorate/internal/testbed/compat/release"
)

func TestComparisonRunsOnRealServers(t *testing.T) {
	var out bytes.Buffer
	require.NoError(t, run(t.Context(), []string{"-only", " Single-Alone,", "-rounds", "2", "-for", "50ms", "-json"}, &out, io.Discard))
	var results []result
	require.NoError(t, json.Unmarshal(out.Bytes(), &results))
	require.Len(t, results, 1)
	require.Len(t, results[0].Rows, 4)
	first := results[0].Rows[0].Figures[0]
	for _, line := range results[0].Rows[1:] {
		require.Zero(t, line.Errors, line.Library)
		require.InEpsilon(t, first.Median/line.Figures[0].Median, line.Figures[0].Ratio, 1e-9)
	}
}

func TestReleaseRunsBesideTheWorkTree(t *testing.T) {
	released.Latest.RequireHistory(t, "..")
	var out bytes.Buffer
	require.NoError(t, run(t.Context(), []string{"-only", "refused", "-release", "4805b6a", "-rounds", "2", "-for", "50ms", "-json"}, &out, io.Discard))
	var results []result
	require.NoError(t, json.Unmarshal(out.Bytes(), &results))
	require.Len(t, results[0].Rows, 3)
	require.Equal(t, "quorate at 4805b6a", results[0].Rows[2].Library)
	for _, line := range results[0].Rows {
		require.Zero(t, line.Errors, line.Library)
		require.Equal(t, "refusals/s", line.Figures[0].Metric)
		require.Positive(t, line.Figures[0].Min, line.Library)
	}
}

// openDoor is a lock that lets everybody in.
type openDoor struct{}

func (openDoor) Lock(context.Context, string) (locks.Held, error) { return openDoor{}, nil }
func (openDoor) Unlock(context.Context) error                     { return nil }
func (openDoor) Close() error                                     { return nil }

func TestOverlapsAreCounted(t *testing.T) {
	broken := locks.Library{Name: "open door", Connect: func(context.Context, []string) (locks.Client, error) { return openDoor{}, nil }}
	nowhere := servers.Spec{Name: "nothing", Start: func(context.Context, *servers.Set) error { return nil }}
	w := workload{entrants: on(nowhere, broken), run: cycling{clients: 2, goroutines: 4, oneName: true, work: 20 * time.Millisecond}.run}
	r, err := w.measure(t.Context(), 1, 200*time.Millisecond, nil, io.Discard)
	require.NoError(t, err)
	require.True(t, r.overlapped())
}

func TestUnknownWorkloadIsNamed(t *testing.T) {
	_, err := choose(workloads(), "crowd, crwod")
	require.ErrorContains(t, err, `"crwod"`)
}

func TestFiguresHaveThreeDigits(t *testing.T) {
	for value, want := range map[float64]string{0: "0", 0.98765: "0.988", 7.654: "7.65", 123.4: "123", 452345: "452000"} {
		require.Equal(t, want, threeDigits(value))
	}
}

func TestJainsIndex(t *testing.T) {
	require.InDelta(t, 1, jain([]float64{5, 5, 5, 5}), 1e-9)
	require.InDelta(t, 0.25, jain([]float64{20, 0, 0, 0}), 1e-9)
}
