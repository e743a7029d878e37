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
