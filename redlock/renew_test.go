package redlock_test

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

func TestLeaseStandsWhenOneRenewalFails(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, 2*shortTTL)
	lease := mustLock(t, r.Client(), job)
	onMasters(t, r.Masters, "acl", "setuser", "default", "-pexpire")
	pollUntil(t, "a renewal has failed", func() bool { return len(r.Masters[0].Admin().ACLLog(t.Context(), 1).Val()) > 0 })
	onMasters(t, r.Masters, "acl", "setuser", "default", "+pexpire")
	untilRenewed(t, lease)
}

func TestLeaseStandsWhenOneMasterFailsEveryRenewal(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3, shortTTL)
	lease := mustLock(t, r.Client(), job)
	onMasters(t, r.Masters[:1], "config", "set", "maxmemory", 1)
	untilRenewed(t, lease)
	untilRenewed(t, lease)
	requireVerdict(t, tryErr(t, r.Client(), job), redlock.ErrHeld)
}

func TestRenewalAnsweredAfterValidityRevivesNothing(t *testing.T) {
	t.Parallel()
	c, links := linked(t, rig.New(t, 1, 2*shortTTL), patient, wideDrift)
	trap := links[0].HoldReplyTo(onWire(opRenew))
	lease := mustLock(t, c, job)
	until := lease.Until()
	receiveFrom(t, trap.Sprung())
	pollUntil(t, "validity has ended", func() bool { return time.Now().After(until) })
	trap.Release()
	mustLock(t, c, "behind the renewal")
	requireVerdict(t, lease.Err(), redlock.ErrLost)
	require.Equal(t, until, lease.Until())
}

// With this lag, another server may vote at each address for longer than the lease has left.
func TestRenewalOnQuarantinedMastersDoesNotCount(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3, longTTL)
	lease := mustLock(t, r.Client(redlock.WithAddressLag(longTTL)), job)
	untilTaken(t, r.Masters...)
	until := lease.Until()
	onMasters(t, r.Masters[1:], "flushall")

	// The first renewal puts the vote back, and the second finds it there.
	for range 2 {
		requireQuarantine(t, lease.Extend(t.Context()))
		untilTaken(t, r.Masters...)
	}
	require.Equal(t, until, lease.Until())
	require.NoError(t, lease.Err())
}

func TestRefillOfAnExpiredVoteDoesNotCount(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, longTTL, recording)
	lease := mustLock(t, r.Client(patient), job)
	const longAgo = "0000000000000001"
	onMasters(t, r.Masters, "hset", ledgerKey, job, longAgo+ledgerField(t, r.Masters[0], job)[len(longAgo):])
	require.NoError(t, lease.Extend(t.Context()))
	require.Equal(t, 2, timesRun(t, r.Masters[0], opRenew), "one renewal puts the vote back, and only the next counts")
}

func TestRefillDoesNotDisplaceARivalsVote(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3, longTTL)
	rivals := v1SingleVote(v1Entry{"abcdefghijkl0000000001", farAhead, 7})[job]
	// The rival's vote comes second, as an acquire that met it might leave a ticket beside it.
	lease := mustLock(t, r.Client(patient), job)
	untilTaken(t, r.Masters...)
	onMasters(t, r.Masters[2:], "del", job)
	onMasters(t, r.Masters[2:], "hset", ledgerKey, job, rivals)

	killMasters(t, r.Masters[0])
	for range 2 {
		requireVerdict(t, lease.Extend(t.Context()), redlock.ErrNoQuorum)
	}
	require.Equal(t, rivals, ledgerField(t, r.Masters[2], job))
}

func TestNoRenewalShortensADeadline(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, longTTL, recording)
	m := r.Masters[0]
	lease := mustLock(t, r.Client(), job)
	vote := farAhead + ledgerField(t, m, job)[len(farAhead):] // it begins with the deadline
	onMasters(t, r.Masters, "hset", ledgerKey, job, vote)
	require.NoError(t, lease.Extend(t.Context()))
	require.Equal(t, 1, timesRun(t, m, opRenew))
	require.Equal(t, vote, ledgerField(t, m, job))
}

func TestLeaseSurvivesARollingRestart(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 3, shortTTL)
	c := r.Client()
	lease := mustLock(t, c, job)
	for _, m := range r.Masters {
		require.NoError(t, m.Restart(testbed.Empty))
		untilAllVote(t, c)
		require.NoError(t, lease.Err())
	}
	untilRenewed(t, lease)
	requireVerdict(t, tryErr(t, r.Client(), job), redlock.ErrHeld)
}

// It needs the processors to itself, so it does not run in parallel. It has one
// master, as the race detector multiplies the cost of each.
func TestTenThousandLeasesAreAllKept(t *testing.T) {
	const workers, each = 100, 100
	c, ctx := rig.New(t, 1, 2*time.Second).Client(), rig.Context(t)
	leases := make([]*redlock.Lease, workers*each)
	var locking sync.WaitGroup
	for worker := range workers {
		locking.Go(func() {
			for i := worker * each; i < (worker+1)*each; i++ {
				var err error
				if leases[i], err = c.Lock(ctx, fmt.Sprint(job, i)); !assert.NoError(t, err) {
					return
				}
			}
		})
	}
	locking.Wait()
	require.False(t, t.Failed())

	untilRenewed(t, leases[len(leases)-1])
	untilRenewed(t, leases[0])
	for _, lease := range leases {
		require.NoError(t, lease.Err())
	}
}
