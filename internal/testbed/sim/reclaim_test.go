package sim_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/internal/testbed/sim"
	"github.com/quorate/quorate/redlock"
)

// These tests show when a reclaim must not count, or a rival's votes must not.

func TestSlowWinIsConfirmed(t *testing.T) {
	const ttl = 1800 * time.Millisecond // so the rival's look-ups are still recent when it wins
	runContest(t, func(t *testing.T, c *contest) {
		c.hold(redlock.TTL(ttl))
		c.connectRival()
		try := c.straggle(ttl + 5*moment)
		require.True(t, c.server(2).Has(job))
		c.server(2).Flush()

		try.requireFails()
		require.NoError(t, c.lease.Err())
	})
}

func TestPromptWinOnAnOldLookUpIsConfirmed(t *testing.T) {
	runContest(t, func(t *testing.T, c *contest) {
		c.rival.Links()[2].Delay(moment / 2) // a vote then takes one trip, and finding a new server two
		c.connectRival()
		c.hold(redlock.TTL(2250*time.Millisecond), redlock.ManualRenewal())
		old := c.replaceSharedServer()
		require.NoError(t, c.lease.Extend(c.context()))

		c.at(1400 * time.Millisecond)
		require.NoError(t, c.lease.Extend(c.context()))
		try := c.straggle(900 * time.Millisecond)
		require.True(t, old.Has(job))
		try.requireFails()
		require.NoError(t, c.lease.Err())
	})
}

// replaceSharedServer gives master 2's address to a new server, which the holder meets at once.
func (c *contest) replaceSharedServer() (old *sim.Server) {
	old = c.server(2)
	c.Masters()[2].MoveTo(c.NewServer(), nil)
	c.holder.Links()[2].Sever()
	c.holder.Links()[2].Heal()
	return old
}

// reconnect closes a client's connections, so that it meets at once whichever server is the master.
func reconnect(c *sim.Client) {
	for _, link := range c.Links() {
		link.Sever()
		link.Heal()
	}
}

// forgetLate has master 2 forget a rival's vote half a second before the lease ends. That
// rival then wins promptly.
func (c *contest) forgetLate(forget func()) challenge {
	c.hold(redlock.TTL(2*time.Second), redlock.ManualRenewal())
	c.at(1500 * time.Millisecond)
	c.connectRival()
	try := c.straggle(600 * time.Millisecond)
	forget()
	c.tryExtend(c.lease)
	return try
}

func TestMajorityReclaimNeedsASecondOfValidity(t *testing.T) {
	runContest(t, func(_ *testing.T, c *contest) { c.forgetLate(c.server(2).Flush).requireWinsAlone() })
}

func TestNoReclaimCountsOnASteppedClock(t *testing.T) {
	runContest(t, func(_ *testing.T, c *contest) {
		try := c.forgetLate(c.server(2).Flush)
		c.server(2).StepClock(2 * time.Second) // the stamp now seems to be old enough
		c.tryExtend(c.lease)
		try.requireWinsAlone()
	})
}

// To the holder this looks like a restart: its connection ends, and a server answers that has just begun.
func TestReclaimBesideARunningServerOutlastsItsLookUps(t *testing.T) {
	const ttl = 1300 * time.Millisecond
	runContest(t, func(_ *testing.T, c *contest) {
		c.connectRival()
		c.hold(redlock.TTL(ttl), redlock.ManualRenewal())
		c.replaceSharedServer()
		c.tryExtend(c.lease)
		c.at(ttl / 2)
		c.tryExtend(c.lease)

		c.at(ttl + 5*moment)
		c.challenge(c.rival, c.lease, redlock.WaitAtMost(0)).requireWinsAlone()
	})
}

// While the holder is away, another server is admitted at the address, which then comes back.
func TestReclaimAfterALongAbsenceOutlastsAnotherServersLookUps(t *testing.T) {
	const ttl = 1250 * time.Millisecond
	runContest(t, func(t *testing.T, c *contest) {
		time.Sleep(heartbeat)
		old, link := c.server(2), c.holder.Links()[2]
		link.Sever()
		c.Masters()[2].MoveTo(c.NewServer(), nil)
		c.ReadyClient("operator").Close()
		c.connectRival()
		c.hold(redlock.TTL(ttl), redlock.ManualRenewal())
		old.Flush()
		c.Masters()[2].MoveTo(old, nil)
		link.Heal()
		c.at(ttl / 8)
		c.tryExtend(c.lease)
		c.at(ttl / 2)
		c.tryExtend(c.lease)

		c.at(ttl + 5*moment)
		c.challenge(c.rival, c.lease, redlock.WaitAtMost(0)).requireWinsAlone()
	})
}

var (
	loneWithReplicas = sim.Config{Masters: 1, MaxTTL: defaultMaxTTL, Replicated: true}
	underSentinels   = sim.Config{Masters: 1, MaxTTL: defaultMaxTTL, Replicated: true, Sentinels: true}
)

func TestRetiredServerThatForgetsGivesNoReclaim(t *testing.T) {
	for name, forget := range waysToForget {
		t.Run(name, func(t *testing.T) {
			runSceneIn(t, underSentinels, func(t *testing.T, s *scene) {
				holder, rival, old := s.client(), s.client(), s.server(0)
				lease := s.lock(holder, job, redlock.ManualRenewal())
				s.Masters()[0].MoveTo(s.PromotedReplica(old.Snapshot()), sim.Lags{holder: sim.Never})
				reconnect(rival)
				wait := s.challenge(rival, lease)
				time.Sleep(heartbeat)
				require.True(t, s.server(0).Admitted(), "the heir is proven")

				forget(old)
				s.tryExtend(lease)
				holder.Reach()
				wait.requireWinsAlone()
			})
		})
	}
}

func TestRevocationThatOneMasterRemembersEndsTheLease(t *testing.T) {
	const late = 10 * moment
	runScene(t, 3, defaultMaxTTL, func(t *testing.T, s *scene) {
		holder := s.client()
		lease := s.lock(holder, job, redlock.ManualRenewal())
		rig.Revoke(t, s.client().Client, job)
		time.Sleep(moment)
		s.server(0).Flush()
		s.server(1).Restart()
		time.Sleep(heartbeat)

		holder.Links()[2].DelayReply(job, late)
		require.NoError(t, lease.Extend(s.context()), "the two reclaims win the round")
		time.Sleep(late + moment)
		require.ErrorIs(t, lease.Err(), redlock.ErrLost)
	})
}

func TestResumeCountsNoReclaim(t *testing.T) {
	runScene(t, 1, defaultMaxTTL, func(t *testing.T, s *scene) {
		first := s.client()
		s.client() // stamps
		handle, err := s.lock(first, job).Detach()
		require.NoError(t, err)
		detached := s.server(0).Snapshot()
		lease, err := first.Resume(s.context(), handle)
		require.NoError(t, err)
		first.Reach()
		s.server(0).RestartFrom(detached)
		time.Sleep(heartbeat)
		require.NoError(t, lease.Err())

		// A client that knew the last server would distrust this one anyway.
		_, err = s.NewClient("newcomer").Resume(s.context(), handle)
		require.Error(t, err, "two holders")
	})
}

func TestFirstRoundOfHoldAtLeastCountsNoReclaim(t *testing.T) {
	runScene(t, 1, defaultMaxTTL, func(t *testing.T, s *scene) {
		c := s.client()
		s.client() // stamps while the other's request is on its way
		link := c.Links()[0]
		link.AfterScript(job, func() {
			s.server(0).Flush()
			link.DelayRequest(job, heartbeat)
		})
		require.ErrorIs(t, s.try(c, job, redlock.HoldAtLeast(time.Hour)), redlock.ErrNoQuorum)
	})
}

func TestRetiredLedgerTakesNoRevocation(t *testing.T) {
	runSceneIn(t, underSentinels, func(t *testing.T, s *scene) {
		holder, revoker, master := s.client(), s.client(), s.Masters()[0]
		lease := s.lock(holder, job)
		s.unlock(s.lock(revoker, "other"))
		master.MoveTo(s.PromotedReplica(master.Server().Snapshot()), nil)
		revoker.Link(master).DelayReply(job, 20*moment)
		time.AfterFunc(2*moment, func() {
			reconnect(holder)
			_ = s.try(holder, "other") // it retires the ledger
		})
		_, err := revoker.Revoke(s.context(), job)
		require.ErrorIs(t, err, redlock.ErrNoQuorum)

		time.Sleep(heartbeat) // it finds the heir
		_, err = revoker.Revoke(s.context(), job)
		require.NoError(t, err)
		require.ErrorIs(t, lease.Extend(s.context()), redlock.ErrLost)
	})
}
