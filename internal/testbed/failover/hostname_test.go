package failover

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/redlock"
)

// These tests check how long locking pauses behind a host name whose lag is not stated.

const (
	defaultQuarantine = defaultTTL + deposedWithin
	// assumedLag is added where the name may have led to another deployment.
	assumedLag = 30 * time.Second
)

// age makes a server seem to have run for longer than the assumed lag. A step of a minute
// would time its replicas out.
func age(t *testing.T, server *testbed.Process) {
	t.Helper()
	require.NoError(t, server.StepClock(assumedLag+10*time.Second))
}

func TestCrashBehindAHostNameCostsOneShortQuarantine(t *testing.T) {
	t.Parallel()
	for name, replicas := range groupSizes {
		t.Run(name, func(t *testing.T) {
			g := startGroup(t, replicas, defaultTTL)
			dns := routeTo(g.Primary)
			holder := dns.client(t, primaryName, defaultTTL)
			countGroup(t, holder, g)
			lease := lock(t, holder)
			require.NoError(t, g.Primary.Kill())
			crashed := time.Now()
			heir := elect(t, g)

			// The holder's cache keeps the old record, so it cannot reclaim its lease.
			rival := routeTo(heir).client(t, primaryName, defaultTTL)
			requireQuarantineOf(t, rival, crashed, defaultQuarantine)
			next := requireSuccession(t, lease, rival)
			require.NoError(t, next.Unlock(t.Context()))
			dns.leadTo(heir)
			require.Greater(t, lock(t, holder).Token(), next.Token())
		})
	}
}

func TestFirstLockOnANewGroupBehindAHostName(t *testing.T) {
	t.Parallel()
	t.Run("it has just started", func(t *testing.T) {
		t.Parallel()
		client := routeTo(bedtest.Group(t, 2).Primary).client(t, primaryName, defaultTTL)
		requireQuarantineOf(t, client, time.Now(), defaultQuarantine)
		lock(t, client)
	})
	t.Run("it has run for long", func(t *testing.T) {
		t.Parallel()
		primary := bedtest.Group(t, 2, testbed.WithSteppableClock()).Primary
		age(t, primary)
		client := routeTo(primary).client(t, primaryName, defaultTTL)
		requireQuarantineOf(t, client, time.Now(), defaultQuarantine+assumedLag)
	})
}

// No client has seen the old primary of late, so none can prove the failover.
func TestPlannedFailoverAtAHostNameAfterAnIdleTime(t *testing.T) {
	g := startGroup(t, 1, shortTTL)
	dns := routeTo(g.Primary)
	client := dns.client(t, primaryName, shortTTL)
	countGroup(t, client, g)
	time.Sleep(shortQuarantine)

	require.NoError(t, testbed.HandOver(t.Context(), g.Primary, g.Replicas[0]))
	dns.leadTo(g.Replicas[0])
	awaitPaced(t, "the client locks", func() bool {
		_, err := client.TryLock(t.Context(), lockName)
		if quarantine, found := errors.AsType[*redlock.QuarantineError](err); found {
			require.Less(t, quarantine.Left, shortQuarantine+driftSlack)
		}
		return err == nil
	})
}
