package sim_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/sim"
	"github.com/quorate/quorate/redlock"
)

func TestBestEffortNeverPausesAndMayHaveTwoHolders(t *testing.T) {
	for name, forget := range waysToForget {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, sim.Config{Masters: 1}, func(t *testing.T, w *sim.World) {
				s := &scene{World: w, t: t}
				s.server(0).Record()
				holder, rival := s.client(redlock.WithBestEffort()), s.client(redlock.WithBestEffort())
				kept, overtaken := s.lock(holder, "kept"), s.lock(holder, job)
				forget(s.server(0))
				time.Sleep(moment)
				second, err := rival.TryLock(t.Context(), job)
				require.NoError(t, err)
				require.NoError(t, overtaken.Err())
				require.Greater(t, second.Token(), overtaken.Token())

				time.Sleep(3 * time.Second)
				require.ErrorIs(t, overtaken.Err(), redlock.ErrLost)
				require.NoError(t, kept.Err())
				require.Zero(t, timesRun(s.server(0), "INFO"))
			})
		})
	}
}

func TestBestEffortHandsOffInOrderWithoutINFO(t *testing.T) {
	runScene(t, 3, longTTL, func(t *testing.T, s *scene) {
		held := s.lock(s.client(redlock.WithBestEffort()), job)
		var calls []*lockCall
		for i := range 3 {
			calls = append(calls, s.queue(s.client(redlock.WithBestEffort()), job, i+1))
		}
		s.server(0).Record()
		s.unlock(held)
		s.requireServedInOrder(calls...)
		require.Zero(t, acquiresRun(s.server(0)))
		require.Zero(t, timesRun(s.server(0), "INFO"))
	})
}

func TestBestEffortReleaseGivesAStrictWaiterNoVoteInAQuarantine(t *testing.T) {
	runScene(t, 1, defaultMaxTTL, func(t *testing.T, s *scene) {
		held := s.lock(s.client(redlock.WithBestEffort()), job)
		waiter := s.queue(s.client(), job, 1)
		s.server(0).SetField(ledgerKey, "quorate:v1:marker", "another server's")
		s.server(0).Record()
		s.unlock(held)
		time.Sleep(defaultMaxTTL / 2)
		require.Len(t, handOffsSent(s.server(0)), 1)
		require.False(t, waiter.returned())
	})
}

func TestStrictWaiterIsHandedNoBestEffortHold(t *testing.T) {
	runScene(t, 1, longTTL, func(t *testing.T, s *scene) {
		c := s.client()
		s.unlock(s.lock(c, "other", redlock.BestEffort()))
		held := s.lock(s.client(), job)
		loose := s.start(c, job, redlock.BestEffort())
		time.Sleep(moment)
		strict := s.start(c, job)
		time.Sleep(time.Second) // the front offers again, now with a line behind it
		s.unlock(held)
		s.requireServedInOrder(loose, strict)
		require.NotEqual(t, loose.lease.Token()+1, strict.lease.Token(), "a hand-over")
	})
}

// Another server's clock is no step, and must not end the client's strict leases.
func TestBestEffortTakesNoOtherClockForASuspension(t *testing.T) {
	runScene(t, 1, longTTL, func(t *testing.T, s *scene) {
		lease := s.lock(s.client(redlock.WithBestEffort()), job)
		s.server(0).StepClock(time.Second)
		require.NoError(t, lease.Extend(s.context()))
	})
}

func TestBusyBestEffortNameHindersNoProof(t *testing.T) {
	runSceneIn(t, underSentinels, func(t *testing.T, s *scene) {
		holder, stayer := s.client(), s.client(redlock.WithBestEffort())
		lease := s.lock(holder, job)
		heir := s.PromotedReplica(s.server(0).Snapshot())
		s.lock(stayer, "busy")
		moveAway(holder, 2*moment) // so that the name changes hands during each proof
		s.Masters()[0].MoveTo(heir, nil)

		ctx, stop := context.WithTimeout(t.Context(), defaultMaxTTL/2)
		defer stop()
		var working sync.WaitGroup
		for range 2 {
			mover := s.client(redlock.WithBestEffort())
			working.Go(func() {
				for ctx.Err() == nil {
					_ = mover.Do(ctx, "busy", func(context.Context) error { // it fails as ctx ends
						time.Sleep(moment)
						return nil
					})
				}
			})
		}
		time.Sleep(defaultMaxTTL/2 - moment)
		require.True(t, heir.Admitted())
		working.Wait()
		require.NoError(t, lease.Err())
	})
}

// The old server stays up as a replica, and keeps the client's connection.
func TestBestEffortFollowsAFailoverWithNoFailedCall(t *testing.T) {
	for name, call := range map[string]func(*scene, *sim.Client) error{
		"TryLock": func(s *scene, c *sim.Client) error { return s.try(c, job) },
		"Ready":   func(s *scene, c *sim.Client) error { return c.Ready(s.context()) },
	} {
		t.Run(name, func(t *testing.T) {
			runSceneIn(t, loneWithReplicas, func(t *testing.T, s *scene) {
				c := s.client(redlock.WithBestEffort())
				s.unlock(s.lock(c, job))
				s.Masters()[0].MoveTo(s.server(0).FailOver(), nil)
				require.NoError(t, call(s, c))
			})
		})
	}
}
