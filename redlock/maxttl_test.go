package redlock_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

// raisedTTL is the other MaxTTL of tests that have two, and wait for both.
const raisedTTL = 4 * shortTTL

func storedMaxTTL(t *testing.T, m *testbed.Process) time.Duration {
	t.Helper()
	stored, err := time.ParseDuration(ledgerField(t, m, "quorate:v1:maxttl") + "ms")
	require.NoError(t, err)
	return stored
}

func restartMasters(t *testing.T, memory testbed.Memory, masters ...*testbed.Process) {
	t.Helper()
	for _, m := range masters {
		require.NoError(t, m.Restart(memory))
	}
}

func snapshotMasters(t *testing.T, masters ...*testbed.Process) {
	t.Helper()
	for _, m := range masters {
		require.NoError(t, testbed.Snapshot(t.Context(), m))
	}
}

// stampBy has a new client start the quarantines that are due, and exit.
func stampBy(t *testing.T, r *rig.Rig, maxTTL time.Duration, opts ...redlock.Option) {
	t.Helper()
	c := rig.Dial(t, r.Addrs(), maxTTL, append(opts, patient)...)
	requireQuarantine(t, tryErr(t, c, job))
	require.NoError(t, c.Close())
}

func TestClientWithTooLowAMaxTTLIsRefusedWithTheMend(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3, longTTL)
	lower := rig.Dial(t, r.Addrs(), longTTL/2)
	_, err := lower.Lock(rig.Context(t), job)
	for _, err := range []error{err, lower.Ready(rig.Context(t))} {
		requireVerdict(t, err, redlock.ErrConfig)
		require.ErrorContains(t, err, longTTL.String())
		require.ErrorContains(t, err, "redlock init --max-ttl")
	}
	_, err = lower.Inspect(t.Context(), job)
	require.NoError(t, err, "looking needs no MaxTTL")
}

func TestTTLAboveTheDeploymentsMaxTTLIsValidForLessAndRenewed(t *testing.T) {
	t.Parallel()
	var log logBook
	r := rig.New(t, 3, shortTTL)
	lease := mustLock(t, rig.Dial(t, r.Addrs(), longTTL, log.option()), job, redlock.TTL(longTTL))
	for range 2 {
		require.Less(t, time.Until(lease.Until()), shortTTL)
		untilRenewed(t, lease)
	}
	require.Equal(t, shortTTL, lease.TTL())
	pollUntil(t, "the log says so", func() bool { return log.has("redlock init --max-ttl 2m0s") })
}

func TestDefaultTTLIsTheDeploymentsMaxTTLIfThatIsLess(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, longTTL)
	mustLock(t, rig.Dial(t, r.Addrs(), 2*longTTL), job)
	require.LessOrEqual(t, r.Masters[0].Admin().PTTL(t.Context(), job).Val(), longTTL)
}

func TestManualLeaseAboveTheDeploymentsMaxTTLLastsItsTTL(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, shortTTL)
	before := time.Now()
	lease := mustLock(t, rig.Dial(t, r.Addrs(), raisedTTL), job, redlock.ManualRenewal(), redlock.TTL(3*shortTTL))
	won := time.Now()
	require.Less(t, time.Until(lease.Until()), shortTTL)
	receiveFrom(t, lease.Context().Done())
	require.WithinRange(t, lease.Until(), before.Add(3*shortTTL*98/100), won.Add(3*shortTTL))
}

func TestNewMarkerCopiesTheDeploymentsMaxTTL(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3, longTTL)
	rig.Admit(t, "", longTTL/2, r.Masters[0])
	onMasters(t, r.Masters[1:2], "flushall")
	c := connected(t, rig.Dial(t, r.Addrs(), 2*longTTL, patient))
	pollUntil(t, "the quarantine starts", func() bool { return storedQuarantine(t, r.Masters[1]) != "" })
	require.Equal(t, longTTL, storedMaxTTL(t, r.Masters[1]))
	status, err := c.Status(t.Context())
	require.NoError(t, err)
	require.Less(t, status.Masters[1].QuarantineLeft, 2*longTTL, "a majority knows that no lease is as long")
}

func TestRefusedClientStartsNoShortQuarantine(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3, longTTL)
	onMasters(t, r.Masters[1:], "flushall")
	c := rig.Dial(t, r.Addrs(), shortTTL, patient)
	requireVerdict(t, c.Ready(rig.Context(t)), redlock.ErrConfig)
	require.NoError(t, c.Close())
	status, err := r.Client().Status(t.Context())
	require.NoError(t, err)
	for i, m := range r.Masters[1:] {
		require.Equal(t, longTTL, storedMaxTTL(t, m))
		require.Greater(t, status.Masters[1+i].QuarantineLeft, longTTL-rig.Patience)
	}
}

func TestSnapshotFromBeforeARaiseShortensNoQuarantine(t *testing.T) {
	t.Parallel()
	for _, n := range []int{1, 3} {
		t.Run(fmt.Sprint("N=", n), func(t *testing.T) {
			t.Parallel()
			r := rig.New(t, n, shortTTL/4)
			snapshotMasters(t, r.Masters...)
			r.MaxTTL = raisedTTL
			holder, links := r.Proxied()
			require.NoError(t, holder.SetMaxTTL(rig.Context(t), raisedTTL))
			old := mustLock(t, holder, job, redlock.TTL(raisedTTL))
			eachLink(links, (*testbed.Proxy).Cut)
			restartMasters(t, testbed.FromSnapshot, r.Masters...)

			mustLock(t, r.Client(), job, redlock.TTL(shortTTL/4))
			requireVerdict(t, old.Err(), redlock.ErrLost)
		})
	}
}

func TestSnapshotFromBeforeALoweringRefusesNobody(t *testing.T) {
	t.Parallel()
	for _, restored := range []int{1, 3} {
		t.Run(fmt.Sprint(restored, " restored"), func(t *testing.T) {
			t.Parallel()
			r := rig.New(t, 3, 2*shortTTL)
			snapshotMasters(t, r.Masters...)
			operator := r.Client()
			require.NoError(t, operator.SetMaxTTL(rig.Context(t), shortTTL))
			require.NoError(t, operator.Close())
			restartMasters(t, testbed.FromSnapshot, r.Masters[:restored]...)

			r.MaxTTL = shortTTL
			untilAllVote(t, connected(t, r.Client()))
			require.Equal(t, shortTTL, storedMaxTTL(t, r.Masters[0]))
		})
	}
}

func TestHolderMendsAQuarantineThatALowerSettingStarted(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, 2*raisedTTL)
	holder, links := linked(t, r)
	old := mustLock(t, holder, job, redlock.ManualRenewal()) // so that it reclaims nothing
	links[0].Cut()
	restartMasters(t, testbed.Empty, r.Masters...)
	stampBy(t, r, raisedTTL)
	links[0].Heal()

	_, err := rig.Dial(t, r.Addrs(), raisedTTL).Lock(rig.Context(t), job)
	requireVerdict(t, err, redlock.ErrConfig)
	next := mustLock(t, r.Client(), job)
	requireVerdict(t, old.Err(), redlock.ErrLost)
	require.Equal(t, r.MaxTTL, next.TTL())
}

func TestQuarantineIsAsLongAsAnyClientThatComesNeeds(t *testing.T) {
	t.Parallel()
	r := rig.Fresh(t, 1, raisedTTL)
	before := time.Now()
	stampBy(t, r, shortTTL/4)
	mustLock(t, r.Client(), job)
	require.Greater(t, time.Since(before), raisedTTL)
}

func TestApplicationLocksAgainThoughALowerSettingCameFirst(t *testing.T) {
	t.Parallel()
	r := rig.Fresh(t, 1, shortTTL)
	connected(t, r.Client())
	app := connected(t, rig.Dial(t, r.Addrs(), longTTL))
	mustLock(t, app, job)
	mustLock(t, app, "with a TTL of its own", redlock.TTL(longTTL/2))
}

func TestFirstStepOfARaiseSurvivesARestart(t *testing.T) {
	t.Parallel()
	t.Run("the raised client knew the old value", func(t *testing.T) {
		t.Parallel()
		r := rig.New(t, 1, shortTTL)
		raised := connected(t, rig.Dial(t, r.Addrs(), 2*shortTTL))
		restartMasters(t, testbed.Empty, r.Masters...)
		mustLock(t, raised, "raised")
		mustLock(t, r.Client(), job)
	})
	t.Run("an old client comes during the quarantine", func(t *testing.T) {
		t.Parallel()
		r, before := rig.Fresh(t, 3, shortTTL), time.Now()
		stampBy(t, r, raisedTTL)
		mustLock(t, r.Client(), job)
		require.Greater(t, time.Since(before), raisedTTL, "the quarantine was shortened")
	})
	t.Run("the raised client keeps its TTL", func(t *testing.T) {
		t.Parallel()
		r := rig.Fresh(t, 1, longTTL)
		stampBy(t, r, 2*longTTL, redlock.WithTTL(longTTL))
		require.Equal(t, longTTL, storedMaxTTL(t, r.Masters[0]))
	})
}

func TestShortTTLOfTheFirstClientSetsNoLimit(t *testing.T) {
	t.Parallel()
	r := rig.Fresh(t, 1, redlock.DefaultMaxTTL)
	stampBy(t, r, r.MaxTTL, redlock.WithTTL(shortTTL))
	require.Equal(t, r.MaxTTL, storedMaxTTL(t, r.Masters[0]))
}

func TestClientThatMissedARaiseKeepsItsLeaseAndLearnsTheLength(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, shortTTL)
	old := r.Client()
	lease := mustLock(t, old, job)
	operator := rig.Dial(t, r.Addrs(), longTTL)
	require.NoError(t, operator.SetMaxTTL(t.Context(), longTTL))
	require.NoError(t, operator.Close())
	untilRenewed(t, lease)
	untilRenewed(t, lease)
	requireVerdict(t, tryErr(t, old, "other"), redlock.ErrConfig)

	restartMasters(t, testbed.Empty, r.Masters...)
	pollUntil(t, "the quarantine starts", func() bool { return storedQuarantine(t, r.Masters[0]) != "" })
	status, err := old.Status(t.Context())
	require.NoError(t, err)
	require.Greater(t, status.Masters[0].QuarantineLeft, longTTL-rig.Patience)
}

func TestRaisingMaxTTLNeedsEveryMaster(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3, longTTL)
	c, links := r.Proxied(redlock.WithMaxTTL(2 * longTTL))
	links[2].Cut()
	requireVerdict(t, c.SetMaxTTL(t.Context(), 2*longTTL), redlock.ErrNoQuorum)
	lease := mustLock(t, c, job, redlock.TTL(2*longTTL))
	require.Equal(t, longTTL, lease.TTL())

	require.NoError(t, rig.Dial(t, r.Addrs(), 2*longTTL).SetMaxTTL(t.Context(), 2*longTTL))
	require.NoError(t, lease.Extend(t.Context()))
	require.Equal(t, 2*longTTL, lease.TTL())
	for _, m := range r.Masters {
		require.Equal(t, 2*longTTL, storedMaxTTL(t, m))
	}
}

func TestLoweringMaxTTLOutwaitsLongerValidityAndEndsNoLease(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3, 2*shortTTL)
	c := r.Client()
	renewed := mustLock(t, c, "renewed")
	manual := mustLock(t, c, job, redlock.ManualRenewal())
	require.NoError(t, c.SetMaxTTL(rig.Context(t), shortTTL))
	requireVerdict(t, manual.Err(), redlock.ErrLost)
	require.Less(t, time.Until(renewed.Until()), shortTTL)
	untilRenewed(t, renewed)
	for _, m := range r.Masters {
		require.Equal(t, shortTTL, storedMaxTTL(t, m))
	}
	mustLock(t, rig.Dial(t, r.Addrs(), shortTTL), job)
}

func TestSetMaxTTLWaitsForASlowMaster(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3, longTTL)
	c, links := linked(t, r, patient, redlock.WithMaxTTL(2*longTTL))
	untilAllVote(t, c)
	links[2].Delay(300 * time.Millisecond)
	require.NoError(t, c.SetMaxTTL(rig.Context(t), 2*longTTL))
	require.Equal(t, 2*longTTL, storedMaxTTL(t, r.Masters[2]))
}
