package sim_test

import (
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/redlock"
)

func TestHandOffDoesNotCountSoonAfterAStepAhead(t *testing.T) {
	runOffer(t, 1, func(_ *testing.T, o *offer) {
		o.server(0).StepClock(200 * time.Millisecond)
		time.Sleep(time.Second) // both clients see it
		o.server(0).Record()
		o.unlock(o.held)
		o.requireAsksAgain()
	})
}

// It may be the client that stood still, in the middle of its round.
func TestStepAheadMakesAWinSlow(t *testing.T) {
	runScene(t, 1, defaultMaxTTL, func(t *testing.T, s *scene) {
		c := s.client()
		s.unlock(s.lock(c, job))
		s.server(0).Record()
		s.server(0).StepClock(600 * time.Millisecond)
		s.lock(c, job)
		require.Len(t, opsRun(s.server(0), job, regexp.MustCompile(`^T001`)), 1, "the win is confirmed")
	})
}

func TestRevokeOutwaitsAStepThatTheHolderMissed(t *testing.T) {
	runScene(t, 1, defaultMaxTTL, func(t *testing.T, s *scene) {
		holder, operator := s.client(), s.client()
		lease := s.lock(holder, job)
		holder.Reach()
		s.server(0).StepClock(700 * time.Millisecond)
		revoked, err := operator.Revoke(t.Context(), job)
		require.NoError(t, err)
		require.Len(t, revoked, 1)
		require.ErrorIs(t, lease.Err(), redlock.ErrLost)
	})
}

// A grant is held back after a small step. The leap meanwhile ends its vote, as it does those of leases.
func TestLeapEndsAWinThatIsUnderWay(t *testing.T) {
	runScene(t, 1, defaultMaxTTL, func(t *testing.T, s *scene) {
		c := s.client()
		s.server(0).StepClock(600 * time.Millisecond)
		s.unlock(s.lock(c, "other"))
		tried := make(chan error, 1)
		go func() { tried <- s.try(c, job) }()
		time.Sleep(moment)
		require.True(t, s.server(0).Has(job))
		require.Empty(t, tried)

		s.server(0).StepClock(time.Minute)
		_, err := c.Inspect(s.context(), job) // so that the client sees it
		require.ErrorIs(t, err, redlock.ErrNoQuorum)
		require.ErrorIs(t, <-tried, redlock.ErrNoQuorum)
	})
}
