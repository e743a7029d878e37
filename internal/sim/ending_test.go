package sim_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/redlock"
)

// These tests are of calls and clients that their user ends.

func TestCancelledCallBlamesNoMaster(t *testing.T) {
	runScene(t, 3, longTTL, func(t *testing.T, s *scene) {
		c := s.distantClient()
		moveAway(c, 2*moment)
		lease := s.lock(c, "other")
		cancelled, cancel := context.WithCancel(t.Context())
		cancel()
		_, before := c.Lock(cancelled, job)
		call := s.start(c, job)
		time.Sleep(time.Millisecond)

		for _, err := range []error{before, call.giveUp(), lease.Unlock(cancelled)} {
			require.ErrorIs(t, err, context.Canceled)
			require.ErrorIs(t, err, redlock.ErrNoQuorum)
			require.ErrorContains(t, err, "context canceled")
			require.NotContains(t, err.Error(), "master")
			require.NotContains(t, err.Error(), "answer")
			_, blames := errors.AsType[*redlock.MasterError](err)
			require.False(t, blames)
		}
	})
}

func TestCancelledCallStillBlamesSilentMasters(t *testing.T) {
	runScene(t, 3, longTTL, func(t *testing.T, s *scene) {
		c := s.client()
		c.Reach(s.Masters()[0])
		call := s.start(c, job)
		time.Sleep(10 * moment)
		cancelled := time.Now()
		err := call.giveUp()
		require.ErrorContains(t, err, "no majority")
		require.Equal(t, redlock.CauseUnreachable, redlock.CauseOf(err))
		require.Less(t, time.Since(cancelled), 2*moment, "its withdrawal waited for them")
	})
}

func TestWaiterHasWithdrawnWhenLockReturns(t *testing.T) {
	for name, opt := range map[string]redlock.LockOption{"exclusive": exclusive, "reader": redlock.Shared(), "together": redlock.Together("other")} {
		t.Run(name, func(t *testing.T) {
			runScene(t, 3, longTTL, func(t *testing.T, s *scene) {
				holder, quitter := s.client(), s.client()
				held := s.lock(holder, job)
				require.ErrorIs(t, s.start(quitter, job, opt, redlock.WaitAtMost(5*moment)).wait(), redlock.ErrHeld)
				quitter.Reach() // its process exits
				s.unlock(held)
				require.NoError(t, s.try(holder, job))
			})
		})
	}
}

func TestCallThatIsCutShortLeavesNoVote(t *testing.T) {
	runScene(t, 3, longTTL, func(t *testing.T, s *scene) {
		quitter := s.client()
		moveAway(quitter, 3*moment/2)
		call := s.start(quitter, job)
		time.Sleep(time.Millisecond)
		require.ErrorIs(t, call.giveUp(), context.Canceled)
		quitter.Reach()
		require.NoError(t, s.try(s.client(), job))
	})
}

// drain runs a function under Do that goes on for a time after its context has ended.
func (s *scene) drain(c *redlock.Client, length time.Duration) (done <-chan error) {
	result := make(chan error, 1)
	go func() {
		result <- c.Do(s.t.Context(), job, func(ctx context.Context) error {
			<-ctx.Done()
			time.Sleep(length)
			return nil
		})
	}()
	time.Sleep(moment)
	return result
}

func TestShutdownKeepsTheLockWhileItsFunctionDrainsAndThenReleases(t *testing.T) {
	const length = 2*defaultMaxTTL + time.Second
	runScene(t, 3, defaultMaxTTL, func(t *testing.T, s *scene) {
		c := s.client()
		done := s.drain(c.Client, length)
		next := s.queue(s.client(), job, 1)
		began := time.Now()
		require.NoError(t, c.Shutdown(s.context()))
		c.Reach()
		next.won()
		require.WithinRange(t, next.ended, began.Add(length), began.Add(length+moment))
		require.ErrorIs(t, <-done, redlock.ErrClosed)
	})
}

func TestShutdownThatRunsOutOfTimeLeavesTheLockToExpire(t *testing.T) {
	runScene(t, 1, defaultMaxTTL, func(t *testing.T, s *scene) {
		c := s.client()
		done := s.drain(c.Client, 3*time.Second)
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		err := c.Shutdown(ctx)
		require.ErrorIs(t, err, redlock.ErrClosed)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.ErrorIs(t, s.try(s.client(), job), redlock.ErrHeld)
		require.ErrorIs(t, <-done, redlock.ErrClosed)
	})
}

func TestShutdownWaitsForAFunctionWhoseLockIsLost(t *testing.T) {
	runScene(t, 1, time.Second, func(t *testing.T, s *scene) {
		c := s.client()
		done := s.drain(c.Client, 5*time.Second)
		c.Reach()
		began := time.Now()
		require.NoError(t, c.Shutdown(s.context()))
		require.GreaterOrEqual(t, time.Since(began), 5*time.Second, "the function still runs")
		require.ErrorIs(t, <-done, redlock.ErrClosed)
	})
}

func TestShutdownThatCloseCutsShortSaysSo(t *testing.T) {
	runScene(t, 1, defaultMaxTTL, func(t *testing.T, s *scene) {
		c := s.client()
		done := s.drain(c.Client, 5*time.Second)
		time.AfterFunc(moment, c.Close)
		err := c.Shutdown(s.context())
		require.ErrorIs(t, err, redlock.ErrClosed)
		require.NotErrorIs(t, err, context.DeadlineExceeded)
		require.Empty(t, done, "it waited for a function whose lock was given up")
		require.ErrorIs(t, <-done, redlock.ErrClosed)
	})
}

// The refusals need no release, and so confirm it at once.
func TestRefusedTryLeavesNoVoteOnTheMinorityThatGaveOne(t *testing.T) {
	runScene(t, 3, longTTL, func(t *testing.T, s *scene) {
		quitter := s.client()
		for _, index := range []int{0, 1} {
			s.server(index).Set(job, longTTL)
			quitter.Links()[index].Delay(moment / 4)
		}
		require.ErrorIs(t, s.try(quitter, job), redlock.ErrHeld)
		quitter.Reach() // its process exits
		time.Sleep(moment)
		require.False(t, s.server(2).Has(job))
	})
}
