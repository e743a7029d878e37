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

// requireUnproven moves master 0 to the heir, and gives the witness time for a proof.
func (s *scene) requireUnproven(witness *sim.Client, heir *sim.Server) {
	s.t.Helper()
	s.Masters()[0].MoveTo(heir, nil)
	wait := s.start(witness, "other")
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
		witness := s.client()
		heir, _ := s.missAVote()
		witness.Links()[0].AfterScript(job, func() { heir.StepClock(time.Second) }) // as it reads the predecessor's vote
		s.requireUnproven(witness, heir)
	})
}

var threeWithReplicas = sim.Config{Masters: 3, MaxTTL: defaultMaxTTL, Replicated: true}

// The floor under the heir's tokens needs cluster time.
func TestNoProofWithoutAMajorityOfClocks(t *testing.T) {
	runSceneIn(t, threeWithReplicas, func(_ *testing.T, s *scene) {
		witness := s.client()
		witness.Links()[1].Sever()
		witness.Links()[2].Sever()
		s.requireUnproven(witness, s.server(0).FailOver())
	})
}

func TestNoProofBesideAnotherListOfMasters(t *testing.T) {
	runSceneIn(t, threeWithReplicas, func(_ *testing.T, s *scene) {
		witness := s.client()
		time.Sleep(moment)
		s.server(1).SetField(ledgerKey, ledger.Namespace+"masters", "1")
		s.server(1).SetField(ledgerKey, ledger.Namespace+"quarantine", fmt.Sprintf("%016d/%d", time.Now().UnixMicro(), time.Hour.Microseconds()))
		s.requireUnproven(witness, s.server(0).FailOver())
	})
}
