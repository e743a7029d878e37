package sim_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/sim"
	"github.com/quorate/quorate/redlock"
)

// These tests show when a proof must not admit an heir.

// missAVote returns an heir that lacks the vote of a lease, whose holder is then cut off.
func (s *scene) missAVote() (*sim.Server, *redlock.Lease) {
	holder, heir := s.client(), s.PromotedReplica(s.server(0).Snapshot())
	lease := s.lock(holder, job)
	holder.Reach()
	return heir, lease
}

// requireUnproven moves master 0 to the heir, and gives the prover time for a proof.
func (s *scene) requireUnproven(prover *sim.Client, heir *sim.Server) {
	s.t.Helper()
	s.Masters()[0].MoveTo(heir, nil)
	wait := s.start(prover, "other")
	time.Sleep(defaultMaxTTL / 2)
	require.Contains(s.t, heir.Fields(ledgerKey), ledger.Namespace+"stamp", "the heir is admitted, or was never stamped")
	_ = wait.giveUp() // the other masters may have granted it
}

// A vote that is long released comes to the heir between the proof's read and its copy.
func TestVoteThatTheHeirRefusesStopsAProof(t *testing.T) {
	runSceneIn(t, loneWithReplicas, func(t *testing.T, s *scene) {
		rival := s.client()
		released := s.lock(rival, job, redlock.TTL(defaultMaxTTL/2))
		stale := s.server(0).Fields(ledgerKey)[job]
		s.unlock(released)
		heir, lease := s.missAVote()
		rival.Links()[0].AfterScript(job, func() { heir.SetField(ledgerKey, job, stale) }) // as it reads the predecessor's vote
		s.Masters()[0].MoveTo(heir, nil)
		time.Sleep(3 * time.Second) // it is due for a look-up
		s.lock(rival, "other")
		require.NoError(t, lease.Err(), "a second try has proven the heir")
		s.challenge(rival, lease).requireWinsAlone()
	})
}

func TestPredecessorThatForgotProvesNothing(t *testing.T) {
	runSceneIn(t, loneWithReplicas, func(_ *testing.T, s *scene) {
		rival := s.client()
		heir, lease := s.missAVote()
		s.server(0).Flush()
		s.Masters()[0].MoveTo(heir, nil)
		s.challenge(rival, lease).requireWinsAlone()
	})
}

func TestHeirWhoseClockStepsDuringAProofIsNotAdmitted(t *testing.T) {
	runSceneIn(t, loneWithReplicas, func(_ *testing.T, s *scene) {
		prover := s.client()
		heir, _ := s.missAVote()
		prover.Links()[0].AfterScript(job, func() { heir.StepClock(time.Second) }) // as it reads the predecessor's vote
		s.requireUnproven(prover, heir)
	})
}

var threeWithReplicas = sim.Config{Masters: 3, MaxTTL: defaultMaxTTL, Replicated: true}

// The floor under the heir's tokens needs cluster time.
func TestNoProofWithoutAMajorityOfClocks(t *testing.T) {
	runSceneIn(t, threeWithReplicas, func(_ *testing.T, s *scene) {
		prover := s.client()
		prover.Links()[1].Sever()
		prover.Links()[2].Sever()
		s.requireUnproven(prover, s.server(0).FailOver())
	})
}

func TestNoProofBesideAnotherListOfMasters(t *testing.T) {
	runSceneIn(t, threeWithReplicas, func(_ *testing.T, s *scene) {
		prover := s.client()
		time.Sleep(moment)
		s.server(1).SetField(ledgerKey, ledger.Namespace+"masters", "1")
		s.server(1).SetField(ledgerKey, ledger.Namespace+"quarantine", fmt.Sprintf("%016d/%d", time.Now().UnixMicro(), time.Hour.Microseconds()))
		s.requireUnproven(prover, s.server(0).FailOver())
	})
}

// A host name moves to one replica, and to another just before the holder would see that.
// Each client sees one of the moves late.
func TestSiblingThatAHostNameStillLeadsToGivesNoSecondHolder(t *testing.T) {
	config := loneWithReplicas
	config.HostNames = true
	runSceneIn(t, config, func(t *testing.T, s *scene) {
		const between = hostNameLag - 2*time.Second
		master, old, holder := s.Masters()[0], s.server(0), s.client()
		lease := s.lock(holder, job)
		master.MoveTo(s.PromotedReplica(old.Snapshot()), sim.Lags{holder: hostNameLag - time.Second})
		rival := s.NewClient("rival")
		require.Error(t, s.try(rival, job)) // it stamps the first replica, and never knew the old primary
		time.Sleep(between)

		master.MoveTo(s.PromotedReplica(old.Snapshot()), sim.Lags{rival: hostNameLag - time.Second})
		for range 2 { // until the rival has seen the second move
			s.challenge(rival, lease).requireFails()
		}
		require.NoError(t, lease.Err(), "the second replica is proven")
	})
}
