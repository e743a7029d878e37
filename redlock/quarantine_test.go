package redlock_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

func TestFirstLockWaitsOneMaxTTLAndLogsWhy(t *testing.T) {
	t.Parallel()
	var log logBook
	c, before := rig.Fresh(t, 3, shortTTL).Client(log.option(), wideDrift), time.Now()
	mustLock(t, c, job, redlock.TTL(shortTTL/2))
	require.Greater(t, time.Since(before), shortTTL+shortTTL/4)
	require.Contains(t, log.String(), "quarantine")
}

func TestShortLivedClientsStartAndEndAQuarantine(t *testing.T) {
	t.Parallel()
	r := rig.Fresh(t, 1, shortTTL)
	first := r.Client(patient)
	left := requireQuarantine(t, tryErr(t, first, job))
	require.NoError(t, first.Close())
	require.Positive(t, left)
	time.Sleep(left) // no client may look meanwhile
	require.NoError(t, tryErr(t, r.Client(patient), job))
}

func TestMasterThatForgotGivesNoSecondHolder(t *testing.T) {
	t.Parallel()
	for how, forget := range map[string]func(*testbed.Process) error{
		"flushed":                 func(m *testbed.Process) error { return testbed.Flush(t.Context(), m) },
		"restarted empty":         func(m *testbed.Process) error { return m.Restart(testbed.Empty) },
		"restarted from snapshot": func(m *testbed.Process) error { return m.Restart(testbed.FromSnapshot) },
	} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t, 3, shortTTL)
			require.NoError(t, testbed.Snapshot(t.Context(), r.Masters[1]))
			holder, _ := reaching(t, r, 0, 1)
			old := mustLock(t, holder, job, redlock.ManualRenewal())
			before := time.Now()
			require.NoError(t, forget(r.Masters[1]))

			rival, _ := reaching(t, r, 1, 2)
			next := mustLock(t, rival, job)
			requireVerdict(t, old.Err(), redlock.ErrLost)
			require.Greater(t, time.Since(before), shortTTL)
			require.Greater(t, next.Token(), old.Token())
		})
	}
}

// staleCopy returns a promoted replica that has the master's marker, and none of
// its later votes.
func staleCopy(t *testing.T, m *testbed.Process) *testbed.Process {
	replica, link := bedtest.Replica(t, m)
	link.Cut()
	require.NoError(t, testbed.Promote(t.Context(), replica))
	return replica
}

func TestPromotedReplicaIsQuarantinedForLonger(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, longTTL)
	promoted := staleCopy(t, r.Masters[0])
	mustLock(t, r.Client(), job)
	left := requireQuarantine(t, tryErr(t, rig.Dial(t, []string{promoted.Addr()}, longTTL), job))
	require.Greater(t, left, longTTL+longTTL/100+time.Second, "the deposed master must be noticed first")
}

// The server keeps its run id, its marker and its connections, and loses the vote.
func TestDemotionAndPromotionIsSeenOnAnOpenConnection(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, longTTL)
	m := r.Masters[0]
	other := staleCopy(t, m)
	rival := connected(t, r.Client(patient))
	mustLock(t, r.Client(), job)
	require.NoError(t, testbed.ReplicaOf(t.Context(), m, other))
	require.NoError(t, testbed.Promote(t.Context(), m))
	require.False(t, hasKey(t, m, job))

	pollUntil(t, "the rival sees a quarantine", func() bool {
		err := tryErr(t, rival, job)
		requireVerdict(t, err, redlock.ErrNoQuorum)
		return strings.Contains(err.Error(), "quarantine")
	})
}

func TestReplicaOrBackupCausesNoQuarantine(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, longTTL)
	c := r.Client(patient)
	lease := mustLock(t, c, job)
	bedtest.Replica(t, r.Masters[0])
	// The server refuses to save until it has reaped the child that fed the replica.
	require.NoError(t, testbed.Await(rig.Context(t), func() error { return testbed.Snapshot(t.Context(), r.Masters[0]) }))
	require.NoError(t, lease.Extend(t.Context()))
	require.NoError(t, tryErr(t, c, "by the old client"))
	require.NoError(t, tryErr(t, r.Client(), "by a new client"))
}

func TestAddressThatMovesToAnotherAdmittedServerGivesNoVote(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 2, longTTL)
	link := bedtest.Proxy(t, r.Masters[0].Addr())
	c := rig.Dial(t, []string{link.Addr()}, longTTL)
	mustLock(t, c, job)
	link.Retarget(r.Masters[1].Addr())
	link.Cut()
	link.Heal()
	pollUntil(t, "the move is seen", func() bool {
		err := tryErr(t, c, job)
		requireVerdict(t, err, redlock.ErrNoQuorum)
		return strings.Contains(err.Error(), "another server")
	})
}

func TestStaleBeliefDoesNotRestartAQuarantine(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, longTTL)
	m := r.Masters[0]
	stale, links := linked(t, r, patient)
	links[0].Blackhole()
	require.NoError(t, m.Restart(testbed.Empty))
	requireQuarantine(t, tryErr(t, r.Client(), job))
	started := storedQuarantine(t, m)
	require.NotEmpty(t, started)

	links[0].Heal()
	pollUntil(t, "the stale client sees the quarantine", func() bool {
		return strings.Contains(fmt.Sprint(tryErr(t, stale, job)), "quarantine")
	})
	require.Equal(t, started, storedQuarantine(t, m))
}

// strand has a client that then exits send op, and returns the trap that holds it.
func strand(t *testing.T, r *rig.Rig, op string) *testbed.Trap {
	c, links := r.Proxied(patient)
	trap := links[0].HoldRequest(onWire(op))
	ready := inBackground(func() error { return c.Ready(t.Context()) })
	receiveFrom(t, trap.Sprung())
	require.NoError(t, c.Close())
	requireVerdict(t, receiveFrom(t, ready), redlock.ErrClosed)
	return trap
}

func TestLateStampDoesNotRestartAQuarantine(t *testing.T) {
	t.Parallel()
	r := rig.Fresh(t, 1, longTTL, recording)
	late := strand(t, r, opStamp)
	requireQuarantine(t, tryErr(t, r.Client(), job))
	started := storedQuarantine(t, r.Masters[0])
	deliverLate(t, late, r.Masters[0], opStamp)
	require.Equal(t, started, storedQuarantine(t, r.Masters[0]))
}

func TestLateAdmissionDoesNotEndALaterQuarantine(t *testing.T) {
	t.Parallel()
	r := rig.Fresh(t, 1, shortTTL/2, recording)
	late := strand(t, r, opAdmit)
	onMasters(t, r.Masters, "flushall")
	// The second quarantine is over too, but the first one's floor is too low for it.
	strand(t, r, opAdmit)
	deliverLate(t, late, r.Masters[0], opAdmit)
	require.NotEmpty(t, storedQuarantine(t, r.Masters[0]))
}

func TestQuarantineThatStartsInTheFutureIsRestarted(t *testing.T) {
	t.Parallel()
	r := rig.Fresh(t, 1, shortTTL, testbed.WithSteppableClock())
	first := r.Client(patient)
	requireQuarantine(t, tryErr(t, first, job))
	require.NoError(t, first.Close())
	require.NoError(t, r.Masters[0].StepClock(-time.Hour))
	c, before := r.Client(), time.Now()
	require.LessOrEqual(t, requireQuarantine(t, tryErr(t, c, job)), 2*shortTTL)
	mustLock(t, c, job)
	require.Greater(t, time.Since(before), shortTTL)
}

func TestIdleClientBringsARestartedMasterBack(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, shortTTL/2)
	connected(t, r.Client())
	require.NoError(t, r.Masters[0].Restart(testbed.Empty))
	pollUntil(t, "the master is admitted", func() bool { return ledgerField(t, r.Masters[0], "quorate:v1:floor") != "" })
}

func TestQuarantineAllowsForDrift(t *testing.T) {
	t.Parallel()
	c := rig.Fresh(t, 1, longTTL).Client(patient, wideDrift)
	const longestMargin = 1500 * time.Millisecond
	require.Greater(t, requireQuarantine(t, tryErr(t, c, job)), longTTL+longestMargin)
}

// The first server's marker is intact, and it knows nothing of the vote given meanwhile.
func TestAddressThatMovesBackGivesNoSecondHolder(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 2, shortTTL)
	link := bedtest.Proxy(t, r.Masters[0].Addr())
	moveTo := func(m *testbed.Process) {
		link.Retarget(m.Addr())
		link.Cut()
		link.Heal()
	}
	rival := connected(t, rig.Dial(t, []string{link.Addr()}, shortTTL))
	moveTo(r.Masters[1])
	nextToken(t, rival)

	old := mustLock(t, rig.Dial(t, r.Addrs()[1:], shortTTL), job, redlock.ManualRenewal())
	mustLock(t, rival, "heard after the vote")
	moveTo(r.Masters[0])
	mustLock(t, rival, job)
	requireVerdict(t, old.Err(), redlock.ErrLost)
}
