package failover

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

// These failovers look like planned ones, and must not end a quarantine early.

// bothProofs has the two ways to replace a primary that allow a proof.
var bothProofs = map[string]func(*lineage){
	"follows": (*lineage).swapRoles,
	"runs on": (*lineage).promoteHeir,
}

// loseAVote has the old primary grant the lock after the promotion, and then resync in full.
func (l *lineage) loseAVote() {
	l.promoteHeir()
	l.newcomer(l.old).hold()
	require.NoError(l.t, testbed.ReplicaOf(l.t.Context(), l.old, l.heir))
	require.Zero(l.t, l.old.Admin().Exists(l.t.Context(), lockName).Val())
}

func TestLossyFailoverIsNotProven(t *testing.T) {
	l := startLineage(t, proofTTL)
	prover := l.prover()
	l.loseAVote()
	prover.moveTo(l.heir)
	prover.requireUnproven(l.heir)
}

func TestPlannedFailoverAfterALossyOneIsNotProven(t *testing.T) {
	l := startLineage(t, proofTTL)
	prover := l.prover()
	l.loseAVote()
	third, _ := bedtest.Replica(t, l.heir)
	failOverTo(t, l.heir, third)
	// The first primary now shows all that the predecessor of the third would.
	for _, field := range []string{"master_replid", "master_replid2", "second_repl_offset"} {
		awaitReplicationField(t, l.old, field, replicationField(t, third, field))
	}
	prover.moveTo(third)
	prover.requireUnproven(third)
}

// promoteSibling starts a second replica of the old primary, and promotes it.
func (l *lineage) promoteSibling() *testbed.Process {
	sibling, _ := bedtest.Replica(l.t, l.old)
	require.NoError(l.t, testbed.Promote(l.t.Context(), sibling))
	return sibling
}

func TestRetiredLedgerHasOneHeir(t *testing.T) {
	l := startLineage(t, proofTTL)
	first, second := l.prover(), l.prover()
	sibling := l.promoteSibling()
	l.promoteHeir()
	first.moveTo(l.heir)
	awaitStanding(t, l.heir, "admitted")
	first.hold()

	second.moveTo(sibling)
	second.requireUnproven(sibling)
}

func TestNoProofOnceASiblingMayHaveVoted(t *testing.T) {
	l := startLineage(t, shortTTL)
	idle := l.prover()
	holder := l.newcomer(l.promoteSibling())
	lease := lock(t, holder.Client)

	l.promoteHeir()
	holder.jumpTo(l.heir)
	idle.sentinel.name(idle.link(l.heir).Addr())
	requireSuccession(t, lease, idle.Client)
	require.Equal(t, "admitted", standingOf(t, l.old), "it was retired")
}

func TestHeirThatWasFlushedBeforeItsStampIsNotProven(t *testing.T) {
	l := startLineage(t, proofTTL)
	prover := l.prover()
	l.newcomer(l.old).hold()
	l.swapRoles()
	require.NoError(t, testbed.Flush(t.Context(), l.heir))
	prover.moveTo(l.heir)
	prover.requireUnproven(l.heir)
}

func TestHeirThatHasVotedAndForgetsIsNotProvenAgain(t *testing.T) {
	t.Parallel()
	faults := map[string]func(*lineage) error{
		"flushed": func(l *lineage) error { return testbed.Flush(l.t.Context(), l.heir) },
		// It comes back with the predecessor's ledger, and with that history as its former one.
		"restored": func(l *lineage) error { return l.heir.Restart(testbed.FromSnapshot) },
	}
	for proof, replace := range bothProofs {
		for fault, forget := range faults {
			t.Run(proof+", "+fault, func(t *testing.T) {
				l := startLineage(t, proofTTL)
				prover := l.prover()
				require.NoError(t, testbed.Snapshot(t.Context(), l.heir))
				replace(l)
				prover.moveTo(l.heir)
				awaitStanding(t, l.heir, "admitted")
				holder := l.newcomer(l.heir)
				holder.hold()
				holder.cutOff()

				require.NoError(t, forget(l))
				prover.requireUnproven(l.heir)
			})
		}
	}
}

func TestHeirThatIsFlushedDuringAProofIsNotAdmitted(t *testing.T) {
	l := startLineage(t, proofTTL)
	prover := l.prover()
	l.newcomer(l.old).hold()
	l.promoteHeir()
	admission := prover.link(l.heir).HoldRequest(admitStep)
	prover.moveUntil(l.heir, admission)

	require.NoError(t, testbed.Flush(t.Context(), l.heir))
	l.newcomer(l.heir).moveTo(l.heir)
	awaitStanding(t, l.heir, "quarantined")
	admission.Release()
	prover.requireUnproven(l.heir)
}

func TestFailBackToARetiredServerWaitsAWholeQuarantine(t *testing.T) {
	l := startLineage(t, proofTTL)
	prover := l.prover()
	l.promoteHeir()
	prover.moveTo(l.heir)
	awaitStanding(t, l.heir, "admitted")
	require.Equal(t, "retired", standingOf(t, l.old))
	l.newcomer(l.heir).hold()

	prover.moveTo(l.old)
	prover.requireUnproven(l.old)
	require.Greater(t, quarantineSeenBy(t, prover.Client), proofTTL-rig.Patience)
}

func TestHeirWithALowerMaxTTLIsNotProven(t *testing.T) {
	t.Parallel()
	for proof, replace := range bothProofs {
		t.Run(proof, func(t *testing.T) {
			l := startLineage(t, proofTTL)
			prover := l.prover()
			raise := func() {
				operator := rig.Dial(t, []string{l.old.Addr()}, 2*proofTTL)
				require.NoError(t, operator.SetMaxTTL(rig.Context(t), 2*proofTTL))
			}
			// The prover hears of the raise neither way, and so stamps the lower MaxTTL.
			if proof == "follows" {
				prover.link(l.old).HoldRequests()
				raise()
				replace(l)
				prover.moveTo(l.heir)
				prover.link(l.old).Release()
			} else {
				replace(l)
				retirement := prover.link(l.old).HoldRequest(retireStep)
				prover.moveUntil(l.heir, retirement)
				raise()
				retirement.Release()
			}
			prover.requireUnproven(l.heir)
		})
	}
}

func TestPredecessorWhoseClockSteppedProvesNothing(t *testing.T) {
	t.Parallel()
	steps := map[string]string{"follows": examineStep, "runs on": retireStep}
	for proof, replace := range bothProofs {
		t.Run(proof, func(t *testing.T) {
			l := startLineage(t, proofTTL, testbed.WithSteppableClock())
			prover, holder := l.prover(), l.newcomer(l.old)
			holder.hold()
			holder.cutOff()
			replace(l)
			// The client has left the old primary by then, so only the proof can see the step.
			question := prover.link(l.old).HoldRequest(steps[proof])
			prover.moveUntil(l.heir, question)
			require.NoError(t, l.old.StepClock(farStep))
			question.Release()
			prover.requireUnproven(l.heir)
		})
	}
}

func TestQuarantineRunsOutIfTheOnlyProverDies(t *testing.T) {
	l := startLineage(t, redlock.DefaultMaxTTL)
	prover := l.prover()
	l.promoteHeir()
	lease := lock(t, prover.Client)
	moved := time.Now()
	prover.moveUntil(l.heir, prover.link(l.heir).HoldRequest(copyStep))
	prover.cutOff()
	require.Equal(t, "retired", standingOf(t, l.old))

	requireSuccession(t, lease, l.newcomer(l.heir).Client)
	require.Greater(t, time.Since(moved), l.maxTTL+deposedWithin, "the quarantine was too short")
}
