package redlock_test

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
	"weak"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

// cancelWave waits for names that another library holds, and gives up. It
// returns a pointer that is nil once nothing refers to those waits.
func cancelWave(t *testing.T, c *redlock.Client, admin *redis.Client, names []string) weak.Pointer[[64]byte] {
	t.Helper()
	_, err := admin.Pipelined(t.Context(), func(pipe redis.Pipeliner) error {
		for _, name := range names {
			pipe.Set(t.Context(), name, "another library", longTTL)
		}
		return nil
	})
	require.NoError(t, err)

	type key struct{}
	value := new([64]byte)
	ctx, cancel := context.WithCancel(context.WithValue(t.Context(), key{}, value))
	defer cancel()
	var calls []*lockCall
	for _, name := range names {
		calls = append(calls, startLock(ctx, c, name))
	}
	pollUntil(t, "every name has a ticket", func() bool {
		records, err := admin.HMGet(t.Context(), ledger.Layout{}.Ledger(0), names...).Result()
		return err == nil && !slices.Contains(records, nil)
	})
	cancel()
	for _, call := range calls {
		<-call.done
		require.ErrorIs(t, call.err, context.Canceled)
	}
	return weak.Make(value)
}

func TestWaitsThatAreCancelledLeaveNothingBehind(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, 3*time.Second)
	c, node := r.Client(patient), r.Masters[0]
	var waves []weak.Pointer[[64]byte]
	for wave := range 40 {
		waves = append(waves, cancelWave(t, c, node.Admin(), numberedNames(fmt.Sprint("cancelled:", wave, ":"), 250)))
	}
	require.Len(t, channelsOf(t, node), 1, "one subscription serves all names")
	pollUntil(t, "the ledger has forgotten the waits", func() bool {
		time.Sleep(100 * time.Millisecond) // each look reads the whole ledger
		fields, err := node.Admin().HKeys(t.Context(), ledger.Layout{}.Ledger(0)).Result()
		return err == nil && !slices.ContainsFunc(fields, func(field string) bool { return strings.Contains(field, "cancelled:") })
	})
	pollUntil(t, "the client has forgotten the waits", func() bool {
		runtime.GC()
		return !slices.ContainsFunc(waves, func(wave weak.Pointer[[64]byte]) bool { return wave.Value() != nil })
	})

	require.NoError(t, node.Restart(testbed.Empty))
	holder := mustLock(t, r.Client(patient), job)
	waiter := queueLock(t, c, job, 1)
	pollUntil(t, "the subscription is back", func() bool { return len(channelsOf(t, node)) == 1 })
	mustUnlock(t, holder)
	waiter.won(t)
	require.NoError(t, c.Close())
	pollUntil(t, "the subscription is gone", func() bool { return len(channelsOf(t, node)) == 0 })
}
