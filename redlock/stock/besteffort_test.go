package stock_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
	"github.com/quorate/quorate/redlock/stock"
)

// newBestEffortShop has one new master, and one segment.
func newBestEffortShop(t *testing.T, items int64, opts ...testbed.Option) *shop {
	masters := rig.Fresh(t, 1, time.Minute, opts...)
	s := &shop{t: t, ctx: rig.Context(t), masters: masters, store: bedtest.Master(t), segments: 1}
	s.Stock = s.anotherBestEffort()
	require.NoError(t, s.Restock(s.ctx, "first", items))
	return s
}

func (s *shop) anotherBestEffort() *stock.Stock {
	return s.through(s.masters.Client(redlock.WithBestEffort()), s.store.Addr())
}

func TestTwoBestEffortHoldersBothWorkAndOneTakes(t *testing.T) {
	t.Parallel()
	s := newBestEffortShop(t, 1)
	first := s.begin(s.Stock, "first", 1)
	require.NoError(t, testbed.Flush(s.ctx, s.masters.Masters[0]))
	second := s.begin(s.anotherBestEffort(), "second", 1)
	require.NoError(t, first.lease.Err(), "both hold the lock")

	require.ErrorIs(t, first.finish(), redlock.ErrLost)
	require.NoError(t, second.finish())
	s.requireLeft(0)
}

func TestFallenBestEffortTokensTakeNothingUntilTheClockCatchesUp(t *testing.T) {
	t.Parallel()
	s := newBestEffortShop(t, 2, testbed.WithSteppableClock())
	master := s.masters.Masters[0]
	s.mustTake(s.Stock, "before", 1)
	require.NoError(t, master.StepClock(-time.Hour))
	require.NoError(t, testbed.Flush(s.ctx, master))

	_, err := s.anotherBestEffort().Take(s.ctx, "after", 1, nil)
	require.ErrorIs(t, err, redlock.ErrLost)
	s.requireLeft(1)
	require.NoError(t, master.StepClock(time.Hour))
	require.Zero(t, s.mustTake(s.anotherBestEffort(), "after", 1).Left)
}
