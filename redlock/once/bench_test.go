package once_test

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
	"github.com/quorate/quorate/redlock/once"
)

func BenchmarkFinishedOccasion(b *testing.B) {
	client := rig.New(b, 3, redlock.DefaultMaxTTL).Client()
	require.True(b, start(b, client, succeed).succeeds(b))
	for b.Loop() {
		ran, err := once.Do(b.Context(), client, key, succeed)
		require.NoError(b, err)
		require.False(b, ran)
	}
}

func BenchmarkNewOccasion(b *testing.B) {
	masters := rig.New(b, 3, redlock.DefaultMaxTTL)
	client, now := masters.Client(), time.Now()
	memory := func() int {
		used, err := strconv.Atoi(masters.Masters[0].Admin().InfoMap(b.Context(), "memory").Item("Memory", "used_memory"))
		require.NoError(b, err)
		return used
	}
	before := memory()
	for b.Loop() {
		now = now.Add(time.Minute)
		_, err := once.Do(b.Context(), client, once.Key("mail", now, time.Minute, 0), succeed)
		require.NoError(b, err)
	}
	b.ReportMetric(float64(memory()-before)/float64(b.N), "master-bytes/op")
}

// BenchmarkFiftyWaiters times from the job's end until the last of 50 other clients has returned.
func BenchmarkFiftyWaiters(b *testing.B) {
	masters := rig.New(b, 3, redlock.DefaultMaxTTL)
	var clients []*redlock.Client
	for range 51 {
		clients = append(clients, masters.Client())
	}
	for round := 0; b.Loop(); round++ {
		b.StopTimer()
		job, key := newJob(), fmt.Sprint("mail:", round)
		errs := make(chan error)
		for _, client := range clients {
			go func() {
				_, err := once.Do(b.Context(), client, key, job.run)
				errs <- err
			}()
		}
		job.awaitStart(b)
		time.Sleep(300 * time.Millisecond) // for the others to settle into their wait
		b.StartTimer()
		job.results <- nil
		for range clients {
			require.NoError(b, <-errs)
		}
		require.EqualValues(b, 1, job.runs.Load())
	}
}
