package sim_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/testbed/sim"
	"github.com/quorate/quorate/redlock"
)

func TestWaitersAreServedInOrderAcrossClients(t *testing.T) {
	runScene(t, 3, longTTL, func(t *testing.T, s *scene) {
		holder := s.lock(s.client(), job)
		var calls []*lockCall
		for i := range 5 {
			calls = append(calls, s.queue(s.client(), job, i+1))
		}
		s.unlock(holder)
		s.requireServedInOrder(calls...)
	})
}

func TestWaitersAreServedInOrderInsideAClient(t *testing.T) {
	runScene(t, 3, longTTL, func(t *testing.T, s *scene) {
		c := s.client()
		holder := s.lock(c, job)
		var calls []*lockCall
		for i := range 20 {
			calls = append(calls, s.queue(c, job, i+1))
		}
		err := calls[7].giveUp()
		require.ErrorIs(t, err, context.Canceled)
		require.ErrorIs(t, err, redlock.ErrHeld)
		s.unlock(holder)
		s.requireServedInOrder(slices.Delete(calls, 7, 8)...)
	})
}

func TestWaiterInALocalLineKeepsItsPlaceAmongOtherClients(t *testing.T) {
	runScene(t, 3, longTTL, func(t *testing.T, s *scene) {
		a, b := s.client(), s.client()
		holder := s.lock(s.client(), job)
		// Labels that differ rule out a hand-over, which may overtake.
		calls := []*lockCall{
			s.queue(a, job, 1, redlock.Label("1")),
			s.queue(a, job, 2, redlock.Label("2")),
			s.queue(b, job, 2, redlock.Label("3")),
			s.queue(a, job, 4, redlock.Label("4")),
			s.queue(b, job, 3, redlock.Label("5")),
		}
		s.unlock(holder)
		s.requireServedInOrder(calls...)
	})
}

func TestWaiterKeepsItsPlaceLongAfterItsTicketsDeadline(t *testing.T) {
	runScene(t, 3, longTTL, func(t *testing.T, s *scene) {
		// A ticket lasts a second. The holder expires after five, which wakes no one.
		s.lock(s.client(), job, redlock.TTL(5*time.Second), redlock.ManualRenewal())
		var calls []*lockCall
		for i := range 3 {
			calls = append(calls, s.queue(s.client(), job, i+1))
		}
		s.requireServedInOrder(calls...)
	})
}

func TestWaitersThatDiedExpireTogether(t *testing.T) {
	const dead = 8
	runScene(t, 1, longTTL, func(t *testing.T, s *scene) {
		holder := s.lock(s.client(), job)
		var doomed []*sim.Client
		for i := range dead {
			doomed = append(doomed, s.client())
			s.queue(doomed[i], job, i+1)
		}
		live := s.queue(s.client(), job, dead+1)

		for _, c := range doomed {
			c.Reach()
		}
		died := time.Now()
		s.unlock(holder)
		live.won()
		require.Less(t, time.Since(died), ledger.HandOffLife+3*shortestPoll, "one hand-off's life, and not one for each dead waiter")
	})
}

func TestWaiterThatCannotWinBlocksNobodyAndKeepsItsTime(t *testing.T) {
	runScene(t, 3, longTTL, func(t *testing.T, s *scene) {
		masters, watcher, stranded, rival := s.Masters(), s.client(), s.client(), s.client()
		holder := s.lock(watcher, job)
		first := s.queue(stranded, job, 1)
		stranded.Reach(masters[0])

		// The rival needs the one master that the stranded waiter still reaches.
		rival.Reach(masters[0], masters[1])
		second := s.start(rival, job)
		s.unlock(holder)
		overtaker := second.won()
		rival.Heal()
		require.NoError(t, rival.AwaitEveryMaster(patience))
		require.NoError(t, overtaker.Extend(t.Context()))
		time.Sleep(moment)
		require.True(t, s.server(2).Has(job), "the rival's vote is everywhere")

		// A try has a ticket until it fails, and a straggler of the rival's may have left one.
		for _, master := range masters[1:] {
			stranded.Link(master).Sever()
		}
		time.Sleep(2 * time.Second)
		s.requireWaiters(watcher, job, 0)
		third := s.queue(s.client(), job, 1)
		stranded.Heal()
		require.NoError(t, stranded.AwaitEveryMaster(patience))
		time.Sleep(time.Second) // for its next try
		s.requireWaiters(watcher, job, 2)
		s.unlock(overtaker)
		s.requireServedInOrder(first, third)
	})
}

func TestWaitersAreNotOvertakenByTryLock(t *testing.T) {
	runScene(t, 3, longTTL, func(t *testing.T, s *scene) {
		c, slow := s.client(), s.client()
		holder := s.lock(c, job)
		waiter := s.queue(slow, job, 1)
		slowDown(slow)
		s.unlock(holder)
		require.ErrorIs(t, s.try(c, job), redlock.ErrHeld)
		waiter.won()
	})
}

func TestWaitersBeyondMaxWaitersAreRefused(t *testing.T) {
	runScene(t, 3, longTTL, func(t *testing.T, s *scene) {
		c := s.client()
		for name, owner := range map[string]*sim.Client{"held here": c, "held elsewhere": s.client()} {
			holder := s.lock(owner, name)
			err := s.start(c, name, redlock.MaxWaiters(0)).wait()
			require.ErrorIs(t, err, redlock.ErrHeld)
			require.NotErrorIs(t, err, context.DeadlineExceeded)
			s.requireWaiters(c, name, 0)

			two := redlock.MaxWaiters(2)
			first, second := s.queue(c, name, 1, two), s.queue(c, name, 2, two)
			err = s.start(c, name, two).wait()
			require.ErrorIs(t, err, redlock.ErrHeld)
			require.ErrorContains(t, err, "MaxWaiters")

			require.ErrorIs(t, second.giveUp(), context.Canceled)
			third := s.queue(c, name, 2, two)
			s.unlock(holder)
			s.requireServedInOrder(first, third)
		}
	})
}

func TestSharedWriterIsNotStarved(t *testing.T) {
	runScene(t, 3, longTTL, func(t *testing.T, s *scene) {
		a, b, shared := s.client(), s.client(), redlock.Shared()
		read := s.lock(a, job, shared)
		writer := s.queue(b, job, 1)

		again, err := a.TryLock(read.Context(), job, shared, redlock.Reentrant())
		require.NoError(t, err, "a reader re-enters ahead of the writer")
		require.ErrorIs(t, s.try(a, job, shared), redlock.ErrHeld)
		require.ErrorIs(t, s.try(b, job, shared), redlock.ErrHeld)
		readers := []*lockCall{s.queue(a, job, 2, shared), s.queue(a, job, 3, shared), s.queue(b, job, 4, shared)}

		s.unlock(read, again)
		write := writer.won()
		s.unlock(write)
		for _, reader := range readers { // none unlocks, so all are inside at once
			require.Greater(t, reader.won().Token(), write.Token())
		}
	})
}

func TestPermitsServeWaitersInOrder(t *testing.T) {
	runScene(t, 3, longTTL, func(t *testing.T, s *scene) {
		c, two := s.client(), redlock.Permits(2)
		s.lock(c, job, two)
		holder := s.lock(c, job, two)
		var calls []*lockCall
		for i := range 3 {
			calls = append(calls, s.queue(s.client(), job, i+1, two))
		}
		s.unlock(holder)
		s.requireServedInOrder(calls...)
	})
}

func TestTogetherWaiterBehindAnotherHoldsBackNoName(t *testing.T) {
	for name, clients := range map[string]int{"one client": 1, "three clients": 3} {
		t.Run(name, func(t *testing.T) {
			runScene(t, 3, longTTL, func(t *testing.T, s *scene) {
				all := []*sim.Client{s.client(), s.client(), s.client()}
				reader := s.lock(all[0], "a", redlock.Shared())
				writer := s.queue(all[1%clients], "a", 1)
				both := s.queue(all[2%clients], "a", 2, redlock.Together("b"), redlock.Shared())
				further := s.queue(all[1%clients], "a", 3, redlock.Together("b", "c"), redlock.Shared())

				s.unlock(s.startUnder(reader.Context(), all[0], "b").won())
				s.unlock(s.startUnder(reader.Context(), all[0], "c").won())
				s.unlock(reader)
				s.requireServedInOrder(writer, both)
				further.won()
			})
		})
	}
}

func TestWaiterBehindBlockedTogetherWaitersIsNotOvertaken(t *testing.T) {
	const blocked = 70
	var accounts []string
	for i := range blocked {
		accounts = append(accounts, numbered(i))
	}
	for name, opt := range map[string]redlock.LockOption{"one name": exclusive, "two names": redlock.Together("free")} {
		t.Run(name, func(t *testing.T) {
			runScene(t, 1, longTTL, func(t *testing.T, s *scene) {
				c, rival, owner := s.client(), s.client(), s.client()
				s.lock(owner, accounts[0], redlock.Together(accounts...))
				holder := s.lock(owner, "bank")
				for _, account := range accounts {
					s.start(rival, "bank", redlock.Together(account))
				}
				s.requireWaiters(owner, "bank", blocked)
				waiter := s.queue(c, "bank", blocked+1, opt)

				slowDown(c)
				s.unlock(holder)
				require.ErrorIs(t, s.try(owner, "bank"), redlock.ErrHeld)
				s.unlock(waiter.won())
				require.NoError(t, s.try(owner, "bank"), "the blocked waiters hold nothing back")
			})
		})
	}
}

func TestWriterOfSeveralNamesIsNotStarvedByReaders(t *testing.T) {
	runScene(t, 3, longTTL, func(t *testing.T, s *scene) {
		readers := s.client()
		read := s.lock(readers, job, redlock.Shared())
		writer := s.queue(s.client(), job, 1, redlock.Together("unused"))
		require.ErrorIs(t, s.try(readers, job, redlock.Shared()), redlock.ErrHeld)
		reader := s.queue(readers, job, 2, redlock.Shared())
		s.unlock(read)
		s.requireServedInOrder(writer, reader)
	})
}

func TestWaiterForSeveralNamesKeepsItsRankAtTheNextThatRefusesIt(t *testing.T) {
	runScene(t, 3, longTTL, func(t *testing.T, s *scene) {
		owner := s.client()
		first, second := s.lock(owner, "a"), s.lock(owner, "b")
		both, later := s.queue(s.client(), "a", 1, redlock.Together("b")), s.queue(s.client(), "b", 1)
		s.unlock(first)
		s.requireWaiters(owner, "a", 0)
		s.requireWaiters(owner, "b", 2)
		s.unlock(second)
		s.requireServedInOrder(both, later)
	})
}
