package sim_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/redlock"
)

func TestHoldAtLeastRunsAJobOnceOnManyReplicas(t *testing.T) {
	const replicas = 20
	runScene(t, 3, longTTL, func(t *testing.T, s *scene) {
		var runs atomic.Int64
		var group sync.WaitGroup
		for i := range replicas {
			c := s.NewClient(numbered(i))
			group.Go(func() {
				defer c.Close()
				time.Sleep(time.Duration(i) * time.Second / replicas) // how late its clock is
				err := c.Do(t.Context(), job, func(context.Context) error {
					runs.Add(1)
					return nil
				}, redlock.WaitAtMost(0), redlock.HoldAtLeast(patience))
				if err != nil {
					assert.ErrorIs(t, err, redlock.ErrHeld)
				}
			})
		}
		group.Wait()
		require.EqualValues(t, 1, runs.Load())
	})
}

func TestHoldAtLeastFreesTheNameAfterItsTimeAndNoSooner(t *testing.T) {
	const least = 1500 * time.Millisecond
	runScene(t, 3, longTTL, func(t *testing.T, s *scene) {
		c := s.client()
		began := time.Now()
		s.unlock(s.lock(c, job, redlock.HoldAtLeast(least)))
		next := s.start(c, job)
		next.won()
		require.WithinRange(t, next.ended, began.Add(least), began.Add(least+time.Second))
	})
}

func TestHoldAtLeastOutlastsMaxTTLAndItsHolderUntilRevoked(t *testing.T) {
	const ttl = 2 * time.Second
	runScene(t, 3, ttl, func(t *testing.T, s *scene) {
		doomed, c := s.client(), s.client()
		s.start(doomed, job, redlock.HoldAtLeast(time.Hour), redlock.ManualRenewal()).won()
		doomed.Reach()
		require.ErrorIs(t, s.start(c, job, redlock.WaitAtMost(ttl+time.Second)).wait(), redlock.ErrHeld)

		_, err := c.Revoke(t.Context(), job)
		require.NoError(t, err)
		s.lock(c, job)
	})
}

func TestHoldAtLeastIsNotLeftByAFailedTry(t *testing.T) {
	runScene(t, 3, longTTL, func(t *testing.T, s *scene) {
		s.server(1).Set(job, longTTL)
		s.server(2).Set(job, longTTL)
		c := s.client()
		for _, link := range c.Links() {
			link.AfterScript(job, link.Cut)
		}
		s.start(c, job, redlock.HoldAtLeast(time.Hour))
		time.Sleep(moment)
		left := s.server(0).TimeLeft(job)
		require.Positive(t, left, "the minority has granted")
		require.LessOrEqual(t, left, longTTL)
	})
}
