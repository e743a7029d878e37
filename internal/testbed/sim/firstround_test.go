package sim_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/redlock"
)

// The first round of a line runs on its caller's goroutine, and so ends when that caller gives up.
func TestCallerThatCutsTheFirstRoundShortLeavesNothingInTheWay(t *testing.T) {
	const trip = 2 * shortestPoll
	for name, opt := range map[string]redlock.LockOption{"the same terms": exclusive, "others": redlock.Label("other")} {
		for held := trip / 4; held < 4*trip; held += trip / 4 {
			t.Run(fmt.Sprint("the next has ", name, ", held for ", held), func(t *testing.T) {
				runLineScene(t, func(t *testing.T, s lineScene) {
					slowDown(s.local)
					first := s.start(s.local, job)
					time.Sleep(moment)
					second := s.start(s.local, job, opt)
					time.Sleep(moment)
					require.ErrorIs(t, first.giveUp(), context.Canceled)

					time.Sleep(held)
					s.unlock(s.holder)
					released := time.Now()
					lease := second.won()
					require.Less(t, time.Since(released), 4*trip)
					s.unlock(lease)
					require.NoError(t, s.try(s.rival, job))
				})
			})
		}
	}
}

func TestWaiterBehindAHolderOfItsOwnClientIsToldThatItIsHeld(t *testing.T) {
	for name, kind := range map[string]redlock.LockOption{"writer": exclusive, "reader": redlock.Shared(), "permit": redlock.Permits(2)} {
		t.Run(name, func(t *testing.T) {
			runScene(t, 1, longTTL, func(t *testing.T, s *scene) {
				c := s.client()
				s.lock(c, job)
				slowDown(c)
				require.ErrorIs(t, s.start(c, job, kind, redlock.WaitAtMost(moment)).wait(), redlock.ErrHeld)
			})
		})
	}
}

func TestRejectedCallsLeaveNoTicketOnTheMasterThatOnlyRefusedThem(t *testing.T) {
	runScene(t, 3, longTTL, func(t *testing.T, s *scene) {
		c, onlooker := s.client(), s.client()
		s.server(0).SetLasting(job)
		s.server(1).SetLasting(job)
		s.server(2).Set(job, longTTL)
		slowDown(c)
		first := s.start(c, job)
		time.Sleep(moment)
		second := s.start(c, job)
		require.ErrorIs(t, first.wait(), redlock.ErrConfig)
		require.ErrorIs(t, second.wait(), redlock.ErrConfig)
		time.Sleep(2 * shortestPoll)
		s.server(0).Delete(job)
		s.server(1).Delete(job)
		s.requireWaiters(onlooker, job, 0)
	})
}
