package redlock_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

const bootError = 10 * time.Minute

// bootedFast returns a lone master whose clock is ahead by bootError.
func bootedFast(t *testing.T, maxTTL time.Duration) *rig.Rig {
	r := rig.New(t, 1, maxTTL, testbed.WithSteppableClock())
	require.NoError(t, r.Masters[0].StepClock(bootError))
	return r
}

func TestFloorCoversATokenThatTheAdmitterHasSeen(t *testing.T) {
	t.Parallel()
	r := bootedFast(t, shortTTL)
	var events lastEvent
	admitter := connected(t, r.Client(redlock.WithObserver(&events)))
	earlier := tokenFrom(t, r, 0)
	// The clock is corrected, and the admitter gets used to it.
	require.NoError(t, r.Masters[0].StepClock(-bootError))
	events.await(t, redlock.CauseClockStep)
	events.await(t, "")

	restartMasters(t, testbed.Empty, r.Masters[0])
	connected(t, admitter)
	require.Greater(t, tokenFrom(t, r, 0), earlier)
}

// admittedByANewcomer returns a client that has had a token from a fast clock, and that token.
// The master has since forgotten it, and was admitted again while the client was cut off.
func admittedByANewcomer(t *testing.T) (r *rig.Rig, veteran *redlock.Client, earlier int64) {
	r = bootedFast(t, 2*shortTTL)
	veteran, links := linked(t, r)
	earlier = nextToken(t, veteran)
	links[0].Cut()
	require.NoError(t, r.Masters[0].StepClock(-bootError))
	restartMasters(t, testbed.Empty, r.Masters[0])
	require.Less(t, nextToken(t, r.Client()), earlier, "no newcomer can know of that token")
	links[0].Heal()
	return r, connected(t, veteran), earlier
}

func TestClientsTokensRiseThoughANewcomerAdmitsTheMaster(t *testing.T) {
	t.Parallel()
	t.Run("acquire", func(t *testing.T) {
		t.Parallel()
		r, veteran, earlier := admittedByANewcomer(t)
		next := nextToken(t, veteran)
		require.Greater(t, next, earlier)
		require.Greater(t, nextToken(t, r.Client()), next)
	})
	t.Run("hand-off", func(t *testing.T) {
		t.Parallel()
		r, veteran, earlier := admittedByANewcomer(t)
		held := mustLock(t, r.Client(), job)
		call := queueLock(t, veteran, job, 1)
		mustUnlock(t, held)
		require.Greater(t, call.won(t).Token(), earlier)
	})
	t.Run("Resume", func(t *testing.T) {
		t.Parallel()
		r, veteran, earlier := admittedByANewcomer(t)
		detached := mustDetach(t, mustLock(t, r.Client(), job, redlock.HoldAtLeast(time.Minute)))
		lease, err := veteran.Resume(rig.Context(t), detached)
		require.NoError(t, err)
		require.Greater(t, lease.Token(), earlier)
		mustUnlock(t, lease)
		requireHeld(t, r.Client(), job) // the high token was not taken for the time
	})
}
