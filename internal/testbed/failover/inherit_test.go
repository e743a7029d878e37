package failover

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

// A proof leaves the heir with just the votes that still count, whatever happens meanwhile.

func TestHeirGetsTheVotesThatReplicationMissed(t *testing.T) {
	l := startLineage(t, proofTTL)
	prover, holder, late := l.prover(), l.prover(), l.prover()
	l.promoteHeir()
	lease := holder.hold()
	prover.moveTo(l.heir)
	awaitStanding(t, l.heir, "admitted")
	prover.requireHeld(lockName)

	_, err := late.TryLock(t.Context(), "free")
	require.ErrorIs(t, err, redlock.ErrNoQuorum, "the retired ledger votes")
	holder.jumpTo(l.heir)
	awaitPaced(t, "the lease is extended", func() bool { return lease.Extend(t.Context()) == nil })
	require.NoError(t, lease.Unlock(t.Context()))
	require.Greater(t, prover.hold().Token(), lease.Token())
}

func TestTwoClientsProveAtOnce(t *testing.T) {
	l := startLineage(t, proofTTL)
	provers := []*party{l.prover(), l.prover()}
	l.promoteHeir()
	lease := provers[0].hold()
	for _, p := range provers {
		p.moveUntil(l.heir, p.link(l.heir).HoldRequest(copyStep))
	}
	for _, p := range provers {
		p.link(l.heir).Release()
	}
	awaitStanding(t, l.heir, "admitted")
	provers[1].requireHeld(lockName)
	require.NoError(t, lease.Unlock(t.Context()))
	require.Greater(t, provers[1].hold().Token(), lease.Token())
}

func TestAnotherClientCompletesAProof(t *testing.T) {
	t.Parallel()
	// More than are read in one page, or copied in one batch.
	const leases = 1200
	for name, arm := range map[string]func(old, heir *testbed.Proxy) *testbed.Trap{
		"after retiring":    func(old, _ *testbed.Proxy) *testbed.Trap { return old.HoldReplyTo(retireStep) },
		"after some copies": func(_, heir *testbed.Proxy) *testbed.Trap { return heir.HoldReplyTo(copyStep) },
		"before admitting":  func(_, heir *testbed.Proxy) *testbed.Trap { return heir.HoldRequest(admitStep) },
	} {
		t.Run(name, func(t *testing.T) {
			l := startLineage(t, proofTTL)
			dying, other := l.prover(), l.prover()
			l.promoteHeir()
			holder := l.newcomer(l.old)
			var names []string
			for i := range leases {
				names = append(names, fmt.Sprint("job ", i))
				_, err := holder.Lock(t.Context(), names[i], redlock.TTL(proofTTL), redlock.ManualRenewal())
				require.NoError(t, err)
			}
			// No client stays with the old primary: after the window it would take that for a fail-back.
			holder.cutOff()
			question := other.link(l.old).HoldRequest(examineStep)
			other.moveUntil(l.heir, question)
			dying.moveUntil(l.heir, arm(dying.link(l.old), dying.link(l.heir)))
			awaitStanding(t, l.old, "retired")
			if name == "after some copies" {
				awaitPaced(t, "a vote is copied", func() bool { return l.heir.Admin().Exists(t.Context(), names...).Val() > 0 })
			}
			dying.cutOff()
			require.Equal(t, "quarantined", standingOf(t, l.heir))

			question.Release()
			awaitStanding(t, l.heir, "admitted")
			require.EqualValues(t, leases, l.heir.Admin().Exists(t.Context(), names...).Val())
			other.requireHeld(names[leases-1])
		})
	}
}

func TestVoteThatIsReleasedDuringAProofDoesNotComeBack(t *testing.T) {
	l := startLineage(t, proofTTL)
	prover, holder := l.prover(), l.prover()
	l.promoteHeir()
	lease := holder.hold()
	copying := prover.link(l.heir).HoldRequest(copyStep)
	prover.moveUntil(l.heir, copying)

	holder.jumpTo(l.heir)
	// A release that had to be repeated would leave a tombstone in any case.
	awaitState(t, holder.Client, redlock.Quarantined, 0)
	require.NoError(t, lease.Unlock(rig.Context(t)))
	copying.Release()
	require.Greater(t, prover.hold().Token(), lease.Token())
}

func TestLateCopyDoesNotBringAVoteBack(t *testing.T) {
	l := startLineage(t, proofTTL)
	slow, holder := l.prover(), l.prover()
	l.promoteHeir()
	lease := holder.hold()
	copying := slow.link(l.heir).HoldRequest(copyStep)
	slow.moveUntil(l.heir, copying)

	holder.moveTo(l.heir)
	awaitStanding(t, l.heir, "admitted")
	require.NoError(t, lease.Unlock(rig.Context(t)))
	copying.Release()
	require.Greater(t, slow.hold().Token(), lease.Token())
}

func TestReleaseOnARetiredLedgerReachesTheHeir(t *testing.T) {
	l := startLineage(t, proofTTL)
	prover, holder := l.prover(), l.prover()
	l.promoteHeir()
	lease := holder.hold()
	prover.moveTo(l.heir)
	awaitStanding(t, l.heir, "admitted")

	brief, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	require.Error(t, lease.Unlock(brief), "a retired ledger confirmed the release")
	awaitPaced(t, "the old primary has the release", func() bool { return l.old.Admin().Exists(t.Context(), lockName).Val() == 0 })
	prover.requireHeld(lockName)
	holder.sentinel.name(holder.link(l.heir).Addr())
	require.Greater(t, prover.hold().Token(), lease.Token())
}

func TestStaleVoteOnTheHeirIsRemoved(t *testing.T) {
	l := startLineage(t, proofTTL)
	prover := l.prover()
	lease := prover.hold()
	l.promoteHeir()
	require.NoError(t, lease.Unlock(t.Context()))
	require.EqualValues(t, 1, l.heir.Admin().Exists(t.Context(), lockName).Val())

	prover.moveTo(l.heir)
	awaitStanding(t, l.heir, "admitted")
	require.Greater(t, prover.hold().Token(), lease.Token())
}

func TestInheritedVoteStaysRevoked(t *testing.T) {
	l := startLineage(t, proofTTL)
	prover, holder := l.prover(), l.prover()
	lease := holder.hold()
	l.promoteHeir()
	require.Len(t, rig.Revoke(t, prover.Client, lockName), 1)

	prover.moveTo(l.heir)
	awaitStanding(t, l.heir, "admitted")
	prover.requireHeld(lockName)
	holder.jumpTo(l.heir)
	var err error
	awaitPaced(t, "the heir has answered", func() bool {
		err = lease.Extend(t.Context())
		return !errors.Is(err, redlock.ErrNoQuorum)
	})
	require.ErrorIs(t, err, redlock.ErrLost)
}

// The holder may be renewing on the heir already.
func TestRetiredLedgerConfirmsNoRevocation(t *testing.T) {
	l := startLineage(t, proofTTL)
	prover, operator := l.prover(), l.prover()
	prover.hold()
	l.promoteHeir()
	revocation := operator.link(l.old).HoldRequest("\r\nV001")
	var stored []redlock.Holder
	result := make(chan error, 1)
	go func() {
		var err error
		stored, err = operator.Revoke(rig.Context(t), lockName)
		result <- err
	}()
	select {
	case <-revocation.Sprung():
	case err := <-result:
		require.Fail(t, "the revocation did not come to the trap", err)
	}
	prover.moveTo(l.heir)
	awaitStanding(t, l.heir, "admitted")
	revocation.Release()
	require.ErrorIs(t, <-result, redlock.ErrNoQuorum)
	require.Empty(t, stored, "holders are returned only if their revocation is in force")
}

func TestHeirsTokensAreAboveThePredecessorsTopMark(t *testing.T) {
	l := startLineage(t, proofTTL, testbed.WithSteppableClock())
	prover := l.prover()
	l.promoteHeir()
	retiring := prover.link(l.old).HoldRequest(retireStep)
	prover.moveUntil(l.heir, retiring)

	// The prover has seen neither this token, nor a clock that has reached it.
	require.NoError(t, l.old.StepClock(farStep))
	late := l.newcomer(l.old)
	lease := late.hold()
	require.NoError(t, lease.Unlock(t.Context()))
	late.cutOff()
	require.NoError(t, l.old.StepClock(-farStep))

	retiring.Release()
	awaitStanding(t, l.heir, "admitted")
	require.Greater(t, prover.hold().Token(), lease.Token())
}

func TestCopiedVoteStandsWhateverTheHeirsClockSays(t *testing.T) {
	l := startLineage(t, proofTTL, testbed.WithSteppableClock())
	prover := l.prover()
	l.newcomer(l.old).hold()
	l.promoteHeir()
	require.NoError(t, l.heir.StepClock(farStep))
	prover.moveTo(l.heir)
	awaitStanding(t, l.heir, "admitted")
	prover.requireHeld(lockName)
}

func TestHeirWhoseClockIsAheadEndsNoLeaseEarly(t *testing.T) {
	t.Parallel()
	const ahead, ttl = 500 * time.Millisecond, 4 * time.Second
	for name, leftAtProof := range map[string]time.Duration{"standing": ttl, "expired": ahead * 3 / 4} {
		t.Run(name, func(t *testing.T) {
			l := startLineage(t, proofTTL, testbed.WithSteppableClock())
			require.NoError(t, l.heir.StepClock(ahead))
			prover := l.prover()
			lease := lock(t, l.newcomer(l.old).Client, redlock.TTL(ttl), redlock.ManualRenewal())
			l.swapRoles()
			reading := prover.link(l.heir).HoldRequest(listStep)
			prover.moveUntil(l.heir, reading)
			time.Sleep(time.Until(lease.Until().Add(-leftAtProof)))
			reading.Release()

			awaitPaced(t, "the name is free", func() bool {
				_, err := prover.TryLock(t.Context(), lockName)
				return err == nil
			})
			require.ErrorIs(t, lease.Err(), redlock.ErrLost, "two holders")
		})
	}
}

func TestFollowedHeirWhoseClockIsFarAheadIsNotProven(t *testing.T) {
	l := startLineage(t, proofTTL, testbed.WithSteppableClock())
	prover := l.prover()
	l.newcomer(l.old).hold()
	l.swapRoles()
	require.NoError(t, l.heir.StepClock(farStep))
	prover.moveTo(l.heir)
	prover.requireUnproven(l.heir)
}
