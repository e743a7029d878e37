package redlock_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

// listing returns a client of the first n masters.
func listing(t *testing.T, r *rig.Rig, n int) *redlock.Client {
	return rig.Dial(t, r.Addrs()[:n], r.MaxTTL)
}

func requireOtherList(t *testing.T, err error, sizes string) {
	t.Helper()
	requireVerdict(t, err, redlock.ErrConfig)
	require.ErrorContains(t, err, sizes)
}

func TestShorterListOfMastersIsRefused(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3, longTTL)
	three := r.Client()
	mustLock(t, three, job)
	untilTaken(t, r.Masters...)
	requireOtherList(t, tryErr(t, listing(t, r, 1), "other"), "this client lists 1 master, and others list 3")
	require.NoError(t, tryErr(t, three, "undisturbed"))
}

func TestLongerListOfMastersIsRefused(t *testing.T) {
	t.Parallel()
	const sizes = "this client lists 3 masters, and others list 1"
	t.Run("its other masters are new", func(t *testing.T) {
		t.Parallel()
		r := rig.Fresh(t, 3, shortTTL)
		lease := mustLock(t, listing(t, r, 1), job)
		_, err := r.Client().Lock(rig.Context(t), job)
		requireOtherList(t, err, sizes)
		requireOtherList(t, r.Client().Ready(rig.Context(t)), sizes)
		untilRenewed(t, lease)
		require.False(t, hasKey(t, r.Masters[1], ledgerKey), "a majority of its own was prepared")
	})
	t.Run("its other masters can vote", func(t *testing.T) {
		t.Parallel()
		r := rig.New(t, 3, longTTL)
		mustLock(t, listing(t, r, 1), job)
		three := r.Client()
		pollUntil(t, "all have answered", func() bool { return three.Ready(t.Context()) != nil })
		requireOtherList(t, tryErr(t, three, job), sizes)
	})
}

func TestMastersAreAddedAndRemovedOneAtATime(t *testing.T) {
	t.Parallel()
	r := rig.Fresh(t, 3, shortTTL)
	old := connected(t, listing(t, r, 1))
	for _, n := range []int{2, 3, 2, 1} {
		next := listing(t, r, n)
		untilAllVote(t, connected(t, next))
		lease := mustLock(t, old, job)
		requireVerdict(t, tryErr(t, next, job), redlock.ErrHeld)
		require.NoError(t, lease.Unlock(t.Context()))
		require.NoError(t, old.Close())
		nextToken(t, next)
		untilOneNote(t, r.Masters[:n]...) // the pause between two changes
		old = next
	}
}

func TestSecondChangeOfTheListWaitsForTheFirst(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3, longTTL)
	one := listing(t, r, 1)
	nextToken(t, one)
	require.NoError(t, one.Close()) // or its heartbeat makes its size the last one again
	nextToken(t, listing(t, r, 2))
	three := r.Client()
	pollUntil(t, "all have answered", func() bool { return three.Ready(t.Context()) != nil })
	requireOtherList(t, tryErr(t, three, job), "this client lists 3 masters, and others list 1")
}

func TestStrayListDoesNotCaptureARestartedMaster(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3, 2*shortTTL)
	before := r.Client()
	mustLock(t, before, "before")
	require.NoError(t, before.Close())
	restartMasters(t, testbed.Empty, r.Masters[0])
	stray := listing(t, r, 1)
	requireQuarantine(t, tryErr(t, stray, job))

	untilAllVote(t, connected(t, r.Client()))
	requireOtherList(t, tryErr(t, stray, job), "this client lists 1 master, and others list 3")
}

func TestStrayListDoesNotCaptureADeploymentThatLostAllItsData(t *testing.T) {
	t.Parallel()
	for stray, right := range map[int]int{1: 3, 3: 1} {
		r := rig.Fresh(t, 3, shortTTL)
		c := listing(t, r, stray)
		requireQuarantine(t, tryErr(t, c, job))
		require.NoError(t, c.Close())
		untilAllVote(t, connected(t, listing(t, r, right)))
	}
}

func TestMasterThatIsOutOfMemoryRenewsWhileItsListChanges(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, longTTL)
	lease := mustLock(t, r.Client(), job)
	onMasters(t, r.Masters, "hset", ledgerKey, "quorate:v1:masters", "2")
	onMasters(t, r.Masters, "config", "set", "maxmemory", "1")
	require.NoError(t, lease.Extend(t.Context()))
}
