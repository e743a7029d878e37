package redlock_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

// startRevoke returns once a Revoke of the job has left its mark on a master.
func startRevoke(t *testing.T, operator *redlock.Client) <-chan error {
	t.Helper()
	result := inBackground(func() error {
		_, err := operator.Revoke(t.Context(), job)
		return err
	})
	untilView(t, operator, job, func(info redlock.LockInfo) bool { return len(info.Holders) == 1 && info.Holders[0].Revoked })
	return result
}

func TestRevokeOutlastsAMasterThatForgetsIt(t *testing.T) {
	t.Parallel()
	for name, forget := range map[string]func(*testing.T, *rig.Rig){
		"restart": func(t *testing.T, r *rig.Rig) { restartMasters(t, testbed.Empty, r.Masters...) },
		"flush":   func(t *testing.T, r *rig.Rig) { onMasters(t, r.Masters, "flushall") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t, 1, 6*time.Second)
			operator := connected(t, r.Client())
			lease := mustLock(t, r.Client(), job)
			result := startRevoke(t, operator)
			forget(t, r)

			require.NoError(t, receiveFrom(t, result))
			requireVerdict(t, lease.Err(), redlock.ErrLost)
			require.NoError(t, tryErr(t, operator, job))
		})
	}
}

func TestRevocationIsRepeatedDuringAQuarantine(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, longTTL)
	lease := mustLock(t, r.Client(), job)
	startRevoke(t, connected(t, r.Client()))
	restartMasters(t, testbed.Empty, r.Masters...)

	pollUntil(t, "the holder is told", func() bool { return errors.Is(lease.Extend(t.Context()), redlock.ErrLost) })
	require.ErrorContains(t, lease.Err(), "revoked")
}

func TestRevokeFailsIfItCannotSeeTheHolderGo(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, 2*shortTTL)
	operator, links := linked(t, r)
	mustLock(t, r.Client(), job, redlock.ManualRenewal())
	result := startRevoke(t, operator)
	links[0].Cut()
	requireVerdict(t, receiveFrom(t, result), redlock.ErrNoQuorum)
}

func TestRevokeThatIsCutShortSaysWhoStillHolds(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, longTTL)
	lease := mustLock(t, r.Client(), job)
	operator := connected(t, r.Client(patient))
	ctx, cancel := context.WithTimeout(t.Context(), shortTTL)
	defer cancel()

	revoked, err := operator.Revoke(ctx, job)
	requireVerdict(t, err, redlock.ErrHeld, context.DeadlineExceeded)
	require.Len(t, revoked, 1)
	require.Equal(t, lease.Token(), revoked[0].Token)
	requireVerdict(t, lease.Extend(t.Context()), redlock.ErrLost)
}

func TestRevokeSparesTheNextHolder(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, longTTL)
	lease := mustLock(t, r.Client(), job)
	call := queueLock(t, r.Client(), job, 1)
	result := startRevoke(t, r.Client(patient))
	mustUnlock(t, lease)

	next := call.won(t)
	require.NoError(t, receiveFrom(t, result))
	require.NoError(t, next.Extend(t.Context()))
}

func TestRevokeFailsIfTheLeaseIsResumedWhereItWasForgotten(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, longTTL)
	operator, links := linked(t, r, patient)
	lease := mustLock(t, r.Client(), job)
	result := startRevoke(t, operator)
	repeat := links[0].HoldRequest(onWire("V001"))
	receiveFrom(t, repeat.Sprung())

	// The master forgets, and its quarantine passes while the operator is cut off.
	onMasters(t, r.Masters, "flushall")
	rig.Admit(t, "", longTTL, r.Masters...)
	require.NoError(t, lease.Extend(t.Context()))
	_, err := r.Client().Resume(rig.Context(t), mustDetach(t, lease))
	require.NoError(t, err)
	repeat.Release()
	requireVerdict(t, receiveFrom(t, result), redlock.ErrHeld)
}
