package sim_test

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/sim"
	"github.com/quorate/quorate/redlock"
)

// requireWakeUp checks that a waiter wins within a moment of the release. Its timer
// cannot have fired by then.
func (s *scene) requireWakeUp(c *sim.Client, opts ...redlock.LockOption) {
	s.t.Helper()
	holder := s.lock(s.client(), job)
	call := s.queue(c, job, 1, opts...)
	released := time.Now()
	s.unlock(holder)
	s.unlock(call.won())
	require.Less(s.t, call.ended.Sub(released), moment)
}

func TestWaiterIsWokenByTheRelease(t *testing.T) {
	for name, opt := range map[string]redlock.LockOption{
		"exclusive": exclusive, "reader": redlock.Shared(), "permit": redlock.Permits(2), "together": redlock.Together("other"),
	} {
		t.Run(name, func(t *testing.T) {
			runScene(t, 1, longTTL, func(t *testing.T, s *scene) {
				s.server(0).Record()
				s.requireWakeUp(s.client(), opt)
				require.Equal(t, 1, timesRun(s.server(0), "PUBLISH"))
			})
		})
	}
}

func TestWaiterIsWokenByAMajority(t *testing.T) {
	runScene(t, 3, longTTL, func(t *testing.T, s *scene) {
		s.server(2).Stop()
		s.requireWakeUp(s.client())
	})
}

func TestWaiterIsWokenAfterItsMasterHasRestarted(t *testing.T) {
	runScene(t, 1, 3*time.Second, func(t *testing.T, s *scene) {
		c := s.client()
		s.requireWakeUp(c)
		s.server(0).Restart()
		require.NoError(t, c.AwaitEveryMaster(patience))
		s.requireWakeUp(c)
	})
}

func TestWaiterIsWokenByAReleaseBeforeItsSubscription(t *testing.T) {
	const late = 3 * moment
	runScene(t, 1, longTTL, func(t *testing.T, s *scene) {
		holder, c := s.lock(s.client(), job), s.client()
		c.Links()[0].DelaySubscriptions(late)
		began := time.Now()
		call := s.queue(c, job, 1)
		s.unlock(holder)
		require.Empty(t, s.server(0).Channels())
		call.won()
		require.WithinRange(t, call.ended, began.Add(late), began.Add(late+moment))
	})
}

func TestReleaseWakesOnlyTheNextAndNeverTheReleaser(t *testing.T) {
	runScene(t, 1, longTTL, func(t *testing.T, s *scene) {
		s.server(0).Record()
		c := s.client()
		holder := s.lock(c, job)
		local := s.queue(c, job, 1)
		next, last := s.queue(s.client(), job, 1), s.queue(s.client(), job, 2)

		s.unlock(holder)
		lease := local.won()
		require.Zero(t, timesRun(s.server(0), "PUBLISH"), "the next waiter was the releaser's own")
		s.unlock(lease)
		next.won()
		require.Equal(t, 1, timesRun(s.server(0), "PUBLISH"))
		require.False(t, last.returned())
	})
}

func TestWaiterFindsAReleaseThatPublishesNothing(t *testing.T) {
	const longestPoll = 250 * time.Millisecond
	runScene(t, 1, longTTL, func(t *testing.T, s *scene) {
		s.server(0).Set(job, longTTL)
		call := s.queue(s.client(), job, 1)
		released := time.Now()
		s.server(0).Delete(job)
		call.won()
		require.Less(t, call.ended.Sub(released), longestPoll+moment)
	})
}

func TestWaitersOfOneClientCostAMasterAsMuchAsOne(t *testing.T) {
	const waiters = 500
	runScene(t, 3, longTTL, func(t *testing.T, s *scene) {
		c, owner := s.client(), s.client()
		holder := s.lock(owner, job)
		var calls []*lockCall
		for range waiters {
			calls = append(calls, s.start(c, job))
		}
		s.requireWaiters(c, job, waiters)
		s.requireWaiters(owner, job, 1)

		// The count includes the scripts' inner calls, and the holder's heartbeat.
		s.server(0).Record()
		time.Sleep(2 * time.Second)
		require.Less(t, len(s.server(0).Recorded())/2, 200, "commands a second")
		require.Len(t, s.server(0).Channels(), 1)

		var unlocking sync.WaitGroup
		for _, call := range calls {
			unlocking.Go(func() {
				if assert.NoError(t, call.wait()) {
					assert.NoError(t, call.lease.Unlock(t.Context()))
				}
			})
		}
		s.unlock(holder)
		unlocking.Wait()
		tokens := map[int64]bool{}
		for _, call := range calls {
			tokens[call.won().Token()] = true
		}
		require.Len(t, tokens, waiters)
	})
}
