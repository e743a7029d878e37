package sim_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/sim"
	"github.com/quorate/quorate/redlock"
)

// In these tests a lone master's limits fall to lowMaxTTL, and it then forgets once more.
// The quarantine that follows is short, so no long reclaim may be valid by then.

const lowMaxTTL = 2 * time.Second

var low = redlock.WithMaxTTL(lowMaxTTL)

// extendOnce lets a severed holder's renewal through, and nothing after it, so that the
// holder amends no stamp.
func (s *scene) extendOnce(holder *sim.Client, lease *redlock.Lease) {
	link := holder.Links()[0]
	link.Heal()
	link.AfterScript(job, func() {
		link.DelayRequest(ledgerKey, patience)
		time.AfterFunc(moment, link.Sever) // a look-up that is under way must not fail before the reply is in
	})
	s.tryExtend(lease)
	time.Sleep(2 * moment)
}

func (s *scene) requireOneHolderAfterAFlush(rival *sim.Client, lease *redlock.Lease) {
	s.t.Helper()
	s.server(0).Flush()
	s.challenge(rival, lease).requireWinsAlone()
}

func TestNoReclaimCountsUnderGuessedLimits(t *testing.T) {
	runScene(t, 1, defaultMaxTTL, func(t *testing.T, s *scene) {
		holder := s.client()
		lease := s.lock(holder, job, redlock.ManualRenewal())
		holder.Links()[0].Sever()
		s.server(0).Flush()
		guesser := s.NewClient("guesser")
		require.ErrorIs(t, s.try(guesser, job), redlock.ErrNoQuorum)
		guesser.Close()
		time.Sleep(8 * time.Second)
		s.extendOnce(holder, lease)

		s.requireOneHolderAfterAFlush(s.client(low), lease)
	})
}

func TestStampThatLowersTheLimitsOutwaitsReclaims(t *testing.T) {
	runScene(t, 1, lowMaxTTL, func(t *testing.T, s *scene) {
		rival := s.client() // remembers the low limits
		rival.Links()[0].Sever()
		holder := s.client(redlock.WithMaxTTL(defaultMaxTTL))
		require.NoError(t, holder.SetMaxTTL(s.context(), defaultMaxTTL))
		lease := s.lock(holder, job, redlock.TTL(defaultMaxTTL))
		s.server(0).Flush()
		time.Sleep(defaultMaxTTL)
		require.NoError(t, lease.Extend(s.context()))
		holder.Reach()

		rival.Heal()
		require.NoError(t, rival.Ready(s.context()))
		s.requireOneHolderAfterAFlush(rival, lease)
	})
}

func TestReclaimIsNoLongerThanTheLastGrant(t *testing.T) {
	runScene(t, 1, defaultMaxTTL, func(t *testing.T, s *scene) {
		holder, stale := s.client(), s.client()
		stale.Links()[0].Sever() // it remembers the high limits
		require.NoError(t, holder.SetMaxTTL(s.context(), lowMaxTTL))
		lease := s.lock(holder, job, redlock.TTL(defaultMaxTTL))
		granted := lease.Until()
		holder.Links()[0].Sever()
		s.server(0).Flush()
		stale.Heal()
		require.ErrorIs(t, s.try(stale, "other"), redlock.ErrNoQuorum) // it stamps
		time.Sleep(heartbeat)
		stale.Close()
		s.extendOnce(holder, lease)
		require.True(t, lease.Until().After(granted), "the reclaim counts")

		s.requireOneHolderAfterAFlush(s.NewClient("rival", low), lease)
	})
}

func TestLoweringWaitsAgainIfAMasterForgot(t *testing.T) {
	runScene(t, 1, defaultMaxTTL, func(t *testing.T, s *scene) {
		holder, operator := s.client(), s.client()
		lease := s.lock(holder, job, redlock.ManualRenewal())
		holder.Links()[0].Sever() // it remembers the high cap
		lowered := make(chan error, 1)
		go func() { lowered <- operator.SetMaxTTL(t.Context(), lowMaxTTL) }()
		time.Sleep(8 * time.Second)

		operator.Links()[0].Sever()
		s.server(0).Flush()
		holder.Heal()
		require.NoError(t, lease.Extend(s.context()))
		holder.Reach()
		operator.Heal()
		require.NoError(t, <-lowered)
		operator.Close()

		s.requireOneHolderAfterAFlush(s.NewClient("rival", low), lease)
	})
}
