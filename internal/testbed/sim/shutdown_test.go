package sim_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/sim"
	"github.com/quorate/quorate/redlock"
	"github.com/quorate/quorate/redlock/elect"
)

// begin runs a call in the background, and returns after a moment.
func begin(call func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- call() }()
	time.Sleep(moment)
	return result
}

func (s *scene) beginShutdown(c *sim.Client) <-chan error {
	ctx := s.context()
	return begin(func() error { return c.Shutdown(ctx) })
}

// beginWork runs a function under Do that takes its time whatever happens, and then returns its context's cause.
func (s *scene) beginWork(c *sim.Client, length time.Duration) <-chan error {
	return begin(func() error {
		return c.Do(s.t.Context(), job, func(ctx context.Context) error {
			time.Sleep(length)
			return context.Cause(ctx)
		})
	})
}

func TestShutdownKeepsTheLockWhileItsFunctionDrainsAndThenReleases(t *testing.T) {
	const length = 2*defaultMaxTTL + time.Second
	runScene(t, 3, defaultMaxTTL, func(t *testing.T, s *scene) {
		c, rival := s.client(), s.client()
		began := time.Now()
		done := s.beginWork(c, length)
		next := s.queue(rival, job, 1)
		require.NoError(t, c.Shutdown(s.context()))
		c.Reach() // its process exits
		next.won()
		require.WithinRange(t, next.ended, began.Add(length), began.Add(length+2*moment))
		require.NoError(t, <-done)
	})
}

func TestShutdownRenewsEveryKindOfLeaseUntilItIsUnlocked(t *testing.T) {
	kinds := map[string]redlock.LockOption{
		"exclusive": exclusive, "reader": redlock.Shared(), "permit": redlock.Permits(2), "best effort": redlock.BestEffort(),
	}
	for name, kind := range kinds {
		t.Run(name, func(t *testing.T) {
			runScene(t, 3, time.Second, func(t *testing.T, s *scene) {
				c := s.client()
				lease := s.lock(c, job, kind, redlock.TTL(time.Second))
				closed := s.beginShutdown(c)
				time.Sleep(5 * time.Second)
				require.NoError(t, lease.Context().Err())
				require.Empty(t, closed)
				s.unlock(lease)
				require.NoError(t, <-closed)
				require.NoError(t, s.try(s.client(), job))
			})
		})
	}
}

func TestShutdownEndsWaitersAndRefusesNewCallsAtOnce(t *testing.T) {
	runScene(t, 3, longTTL, func(t *testing.T, s *scene) {
		c, rival := s.client(), s.client()
		own, others := s.lock(c, "own"), s.lock(rival, job)
		waiters := []*lockCall{s.start(c, job), s.start(c, job), s.start(c, job, redlock.Shared()), s.start(c, "own")}
		leader := s.follow(c)
		time.Sleep(moment)
		closed := s.beginShutdown(c)

		require.Equal(t, "closed", leader())
		for _, waiter := range waiters {
			require.True(t, waiter.returned())
			require.ErrorIs(t, waiter.wait(), redlock.ErrClosed)
		}
		s.requireWaiters(rival, job, 0)
		require.ErrorIs(t, s.try(c, "free"), redlock.ErrClosed)
		require.ErrorIs(t, c.Ready(s.context()), redlock.ErrClosed)
		require.ErrorIs(t, s.startUnder(others.Context(), c, "free").wait(), redlock.ErrClosed, "that lease is another client's")
		s.unlock(own)
		require.NoError(t, <-closed)
	})
}

func TestShutdownGivesBackAGrantThatWasOnItsWay(t *testing.T) {
	runScene(t, 3, longTTL, func(t *testing.T, s *scene) {
		c := s.distantClient()
		own := s.lock(c, "own")
		moveAway(c, 2*moment)
		call := s.start(c, job)
		time.Sleep(time.Millisecond)
		closed := s.beginShutdown(c)
		require.ErrorIs(t, call.wait(), redlock.ErrClosed)
		s.unlock(own)
		require.NoError(t, <-closed)
		require.NoError(t, s.try(s.client(), job))
	})
}

func TestWorkThatDrainsTakesFurtherLocks(t *testing.T) {
	runScene(t, 3, longTTL, func(t *testing.T, s *scene) {
		c, rival := s.client(), s.client()
		outer, busy := s.lock(c, job), s.lock(rival, "busy")
		work := outer.Context()
		// The call that is ended has the line's turn, and must leave it to the one behind it.
		stranger := s.queue(c, "busy", 1)
		waiting := s.startUnder(work, c, "busy")
		time.Sleep(moment)
		closed := s.beginShutdown(c)
		require.ErrorIs(t, stranger.wait(), redlock.ErrClosed)

		again := s.startUnder(work, c, job, redlock.Reentrant()).won()
		further := s.startUnder(work, c, "free", redlock.BestEffort()).won()
		_, err := c.Inspect(work, job)
		require.NoError(t, err)
		s.unlock(busy)
		s.unlock(waiting.won(), again, outer)

		require.ErrorIs(t, s.startUnder(context.WithoutCancel(work), c, "late").wait(), redlock.ErrClosed, "its lease is over")
		time.Sleep(time.Second)
		require.Empty(t, closed, "a further lock is still held")
		s.unlock(further)
		require.NoError(t, <-closed)
	})
}

func TestShutdownWaitsForNoCallThatOutlivesItsLease(t *testing.T) {
	runScene(t, 1, longTTL, func(t *testing.T, s *scene) {
		c := s.client()
		outer := s.lock(c, job)
		s.lock(s.client(), "busy")
		waiting := s.startUnder(context.WithoutCancel(outer.Context()), c, "busy")
		time.Sleep(moment)
		s.unlock(outer)
		began := time.Now()
		require.NoError(t, c.Shutdown(s.context()))
		require.Less(t, time.Since(began), time.Second)
		require.ErrorIs(t, waiting.wait(), redlock.ErrClosed)
	})
}

func TestShutdownLeavesAManualLeaseToItsHolder(t *testing.T) {
	runScene(t, 3, time.Second, func(t *testing.T, s *scene) {
		c := s.client()
		lease := s.lock(c, job, redlock.ManualRenewal())
		closed := s.beginShutdown(c)
		for range 4 {
			time.Sleep(time.Second / 2)
			require.NoError(t, lease.Extend(s.context()))
		}
		require.Empty(t, closed)
		require.NoError(t, <-closed)
		require.ErrorIs(t, lease.Err(), redlock.ErrLost, "it has expired")
	})
}

func TestLeaseThatIsDetachedDuringAShutdownGoesOnElsewhere(t *testing.T) {
	runScene(t, 3, longTTL, func(t *testing.T, s *scene) {
		c := s.client()
		lease := s.lock(c, job)
		closed := s.beginShutdown(c)
		detached, err := lease.Detach()
		require.NoError(t, err)
		_, err = c.Resume(s.context(), detached)
		require.ErrorIs(t, err, redlock.ErrClosed)
		require.NoError(t, <-closed)
		_, err = s.client().Resume(s.context(), detached)
		require.NoError(t, err)
	})
}

func TestShutdownThatRunsOutOfTimeCancelsTheWorkAndLeavesItsLocksToExpire(t *testing.T) {
	const limit = 2 * time.Second
	runScene(t, 1, defaultMaxTTL, func(t *testing.T, s *scene) {
		c, rival := s.client(), s.client()
		done, forgotten := s.beginWork(c, 3*time.Second), s.lock(c, "forgotten")
		patient := s.beginShutdown(c)
		ctx, cancel := context.WithTimeout(t.Context(), limit)
		defer cancel()
		began := time.Now()
		closed := begin(func() error { return c.Shutdown(ctx) })
		<-forgotten.Context().Done()
		require.Equal(t, limit, time.Since(began))

		err := <-closed
		require.Less(t, time.Since(began), limit+10*moment)
		require.ErrorIs(t, err, redlock.ErrClosed)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.ErrorContains(t, err, `"forgotten" and 1 more were not unlocked`)
		require.ErrorIs(t, <-patient, redlock.ErrClosed)
		require.ErrorIs(t, s.try(rival, job), redlock.ErrHeld)
		require.ErrorIs(t, s.try(rival, "forgotten"), redlock.ErrHeld)
		require.ErrorIs(t, <-done, redlock.ErrClosed)
		s.start(rival, "forgotten").won()
	})
}

func TestTwoShutdownsWaitForTheSameWork(t *testing.T) {
	runScene(t, 1, defaultMaxTTL, func(t *testing.T, s *scene) {
		c := s.client()
		done := s.beginWork(c, 5*time.Second)
		first := s.beginShutdown(c)
		require.NoError(t, c.Shutdown(s.context()))
		require.NoError(t, <-first)
		require.NoError(t, <-done)
		require.NoError(t, c.Shutdown(s.context()))
	})
}

func TestShutdownWaitsForAFunctionWhoseLockIsLost(t *testing.T) {
	runScene(t, 1, time.Second, func(t *testing.T, s *scene) {
		c := s.client()
		began := time.Now()
		done := s.beginWork(c, 5*time.Second)
		c.Reach()
		require.NoError(t, c.Shutdown(s.context()))
		require.GreaterOrEqual(t, time.Since(began), 5*time.Second, "the function still runs")
		require.ErrorIs(t, <-done, redlock.ErrLost)
	})
}

func TestShutdownThatCloseCutsShortSaysSo(t *testing.T) {
	runScene(t, 1, defaultMaxTTL, func(t *testing.T, s *scene) {
		c := s.client()
		done := s.beginWork(c, 5*time.Second)
		time.AfterFunc(moment, c.Close)
		err := c.Shutdown(s.context())
		require.ErrorIs(t, err, redlock.ErrClosed)
		require.NotErrorIs(t, err, context.DeadlineExceeded)
		require.Empty(t, done, "it waited for a function whose lock was given up")
		require.ErrorIs(t, <-done, redlock.ErrClosed)
	})
}

func TestCloseRenewsTheLockOfAFunctionThatWindsDown(t *testing.T) {
	const ttl, length = 300 * time.Millisecond, 900 * time.Millisecond
	runScene(t, 3, ttl, func(t *testing.T, s *scene) {
		c, rival := s.client(), s.client()
		began := time.Now()
		done := s.beginWork(c, length)
		next := s.queue(rival, job, 1)
		c.Close()
		next.won()
		require.WithinRange(t, next.ended, began.Add(length), began.Add(length+2*moment))
		require.ErrorIs(t, <-done, redlock.ErrClosed)
	})
}

func TestLeaderStepsDownWhileOtherWorkDrains(t *testing.T) {
	const windDown = time.Second
	errUnsaved := errors.New("the last batch was not saved")
	runScene(t, 3, longTTL, func(t *testing.T, s *scene) {
		c := s.client()
		order := s.lock(c, "order")
		leader := elect.New(c.Client, job)
		led := begin(func() error {
			return leader.Run(t.Context(), func(ctx context.Context) error {
				<-ctx.Done()
				time.Sleep(windDown)
				return errUnsaved
			})
		})
		stood := begin(func() error { return elect.New(c.Client, job).Run(t.Context(), nil) })
		next := s.stand(s.client(), "next")
		closed := s.beginShutdown(c)
		require.ErrorIs(t, leader.IsLeader(t.Context()), elect.ErrNotLeader)
		require.ErrorIs(t, <-stood, redlock.ErrClosed)
		require.ErrorIs(t, next.IsLeader(t.Context()), elect.ErrNotLeader, "the last leader is still at work")

		time.Sleep(windDown + moment)
		require.NoError(t, next.IsLeader(t.Context()))
		err := <-led
		require.ErrorIs(t, err, redlock.ErrClosed)
		require.ErrorIs(t, err, errUnsaved)
		s.unlock(order)
		require.NoError(t, <-closed)
	})
}
