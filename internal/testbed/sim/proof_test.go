package sim_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/testbed/sim"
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
	runSceneIn(t, underSentinels, func(t *testing.T, s *scene) {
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
	runSceneIn(t, underSentinels, func(_ *testing.T, s *scene) {
		rival := s.client()
		heir, lease := s.missAVote()
		s.server(0).Flush()
		s.Masters()[0].MoveTo(heir, nil)
		s.challenge(rival, lease).requireWinsAlone()
	})
}

func TestHeirWhoseClockStepsDuringAProofIsNotAdmitted(t *testing.T) {
	runSceneIn(t, underSentinels, func(_ *testing.T, s *scene) {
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

// The holder has reclaimed its vote on one replica, when Sentinels name the other.
func TestNoProofOnceASiblingMayHaveCountedAReclaim(t *testing.T) {
	config := underSentinels
	config.GroupSize, config.MaxTTL = 3, 2*defaultMaxTTL
	runSceneIn(t, config, func(t *testing.T, s *scene) {
		master, replicas := s.Masters()[0], s.server(0).Replicas()
		holder, rival := s.client(), s.client()
		lease := s.lock(holder, job, redlock.TTL(config.MaxTTL))
		rival.Link(master).Sever()
		replicas[0].Flush() // so that no proof can name this one as the heir
		s.reclaimOn(replicas[0], holder, lease)

		replicas[1].Promote()
		master.MoveTo(replicas[1], nil)
		rival.Heal()
		s.challenge(rival, lease).requireWinsAlone()
	})
}

// reclaimOn fails over to the heir while the holder is away for too long to try a proof. It
// returns once the holder has renewed there, and is cut off.
func (s *scene) reclaimOn(heir *sim.Server, holder *sim.Client, lease *redlock.Lease) {
	s.t.Helper()
	before := lease.Until()
	holder.Links()[0].Sever()
	heir.Promote()
	s.Masters()[0].MoveTo(heir, nil)
	time.Sleep(window + time.Second)
	holder.Heal()
	time.Sleep(window + 2*time.Second)
	holder.Reach()
	require.True(s.t, heir.Admitted() || lease.Until().After(before), "no reclaim has counted")
}

// The prover is held up after each number of scripts in turn, until the vote has run out on the predecessor.
func TestProofThatIsUnderWayDoesNotUndoAReclaim(t *testing.T) {
	config := underSentinels
	config.MaxTTL = 2 * defaultMaxTTL
	for scripts := 1; scripts <= 8; scripts++ {
		t.Run(fmt.Sprint(scripts), func(t *testing.T) {
			runSceneIn(t, config, func(t *testing.T, s *scene) {
				holder, prover := s.client(), s.client()
				lease := s.lock(holder, job, redlock.TTL(config.MaxTTL))
				reconnect(prover)
				interruptAfter(prover.Links()[0], scripts, config.MaxTTL+time.Second)
				wait := s.challenge(prover, lease, redlock.WaitAtMost(patience))
				s.reclaimOn(s.server(0).Replicas()[0], holder, lease)
				require.False(t, <-wait.overlaps, "two holders")
			})
		})
	}
}
