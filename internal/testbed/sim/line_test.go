package sim_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/sim"
	"github.com/quorate/quorate/redlock"
)

// lineScene has a held lock, a client whose waiters form a line, and a rival. Once that
// client is slow, the rival has time to use any gap between two of the line's tickets.
type lineScene struct {
	*scene
	holder       *redlock.Lease
	local, rival *sim.Client
}

func runLineScene(t *testing.T, script func(*testing.T, lineScene)) {
	t.Helper()
	runScene(t, 1, longTTL, func(t *testing.T, s *scene) {
		script(t, lineScene{scene: s, holder: s.lock(s.client(), job), local: s.client(), rival: s.client()})
	})
}

// line starts a local waiter for each option, in order.
func (s lineScene) line(opts ...redlock.LockOption) (calls []*lockCall) {
	s.t.Helper()
	for i, opt := range opts {
		calls = append(calls, s.queue(s.local, job, i+1, opt))
	}
	return calls
}

func TestLineKeepsItsWriterAheadOfALaterReader(t *testing.T) {
	read := redlock.Shared()
	for name, ahead := range map[string][]redlock.LockOption{
		"behind a reader":              {read},
		"behind three readers":         {read, read, read},
		"behind a writer and a reader": {exclusive, read},
	} {
		t.Run(name, func(t *testing.T) {
			runLineScene(t, func(t *testing.T, s lineScene) {
				calls := s.line(append(ahead, exclusive)...)
				last := s.start(s.rival, job, read)
				time.Sleep(moment)
				slowDown(s.local)
				s.unlock(s.holder)
				for _, call := range calls[:len(ahead)] {
					lease := call.won()
					require.False(t, last.returned(), "the later reader went first")
					s.unlock(lease)
				}
				s.requireServedInOrder(calls[len(ahead)], last)
			})
		})
	}
}

func TestLineKeepsItsPermitsAheadOfALaterOne(t *testing.T) {
	runLineScene(t, func(t *testing.T, s lineScene) {
		three := redlock.Permits(3)
		calls := s.line(three, three, three)
		last := s.queue(s.rival, job, 4, three)
		slowDown(s.local)
		s.unlock(s.holder)
		calls[2].won()
		require.False(t, last.returned(), "the later waiter took a permit")
		s.unlock(calls[0].won())
		last.won()
	})
}

func TestLineKeepsItsPlaceWhenAReaderComesAndGoes(t *testing.T) {
	runLineScene(t, func(t *testing.T, s lineScene) {
		first := make(chan error, 1)
		go func() {
			first <- s.local.Do(t.Context(), job, func(context.Context) error { return nil }, redlock.Shared())
		}()
		s.requireWaiters(s.local, job, 1)
		second := s.queue(s.local, job, 2, redlock.Shared())
		last := s.queue(s.rival, job, 3)
		slowDown(s.local)
		s.unlock(s.holder)
		s.requireServedInOrder(second, last)
		require.NoError(t, <-first)
	})
}

func TestLineKeepsItsPlaceWhenItsFrontGivesUp(t *testing.T) {
	for name, together := range map[string]redlock.LockOption{"one name": exclusive, "two names": redlock.Together("other")} {
		t.Run(name, func(t *testing.T) {
			runLineScene(t, func(t *testing.T, s lineScene) {
				front := s.queue(s.local, job, 1, together)
				second := s.start(s.local, job, together)
				time.Sleep(moment) // Inspect does not count those in the line for two names
				last := s.queue(s.rival, job, 2)

				// The name is free, and the front gives up before it can ask.
				slowDown(s.local)
				s.unlock(s.holder)
				require.ErrorIs(t, front.giveUp(), context.Canceled)
				s.requireServedInOrder(second, last)
			})
		})
	}
}

func TestLineKeepsItsPlaceWhenItsFrontFails(t *testing.T) {
	runLineScene(t, func(t *testing.T, s lineScene) {
		front := s.queue(s.local, job, 1, redlock.ManualRenewal()) // which offers no vote
		second := s.queue(s.local, job, 2)
		last := s.queue(s.rival, job, 2)

		// Only the front's next request meets a key that is no lock.
		slowDown(s.local)
		s.server(0).SetLasting(job)
		s.local.Links()[0].AfterScript(job, func() { s.server(0).Delete(job) })
		s.rival.Links()[0].DelayRequest(job, 2*shortestPoll+moment)
		s.unlock(s.holder)
		require.ErrorIs(t, front.wait(), redlock.ErrConfig)
		s.requireServedInOrder(second, last)
	})
}

func TestLineOfReadersHoldsBackNoReader(t *testing.T) {
	runLineScene(t, func(t *testing.T, s lineScene) {
		s.line(redlock.Shared(), redlock.Shared())
		s.local.Reach()
		s.unlock(s.holder)
		require.NoError(t, s.try(s.rival, job, redlock.Shared()))
	})
}

func TestLineLosesItsPlaceWithTheWaiterThatHadIt(t *testing.T) {
	for name, opt := range map[string]redlock.LockOption{"on the same terms": exclusive, "on others": redlock.Label("other")} {
		t.Run(name, func(t *testing.T) {
			runLineScene(t, func(t *testing.T, s lineScene) {
				front, rival := s.queue(s.local, job, 1), s.queue(s.rival, job, 2)
				last := s.queue(s.local, job, 3, opt)
				require.ErrorIs(t, front.giveUp(), context.Canceled)
				s.requireWaiters(s.rival, job, 2)
				s.unlock(s.holder)
				s.requireServedInOrder(rival, last)
			})
		})
	}
}

func TestGrantGoesToWhoeverStillWaits(t *testing.T) {
	runLineScene(t, func(t *testing.T, s lineScene) {
		calls := s.line(exclusive, exclusive)
		s.server(0).Record()
		slowDown(s.local)
		s.unlock(s.holder)
		require.ErrorIs(t, calls[0].giveUp(), context.Canceled) // while the hand-off is on its way
		calls[1].won()
		require.Zero(t, acquiresRun(s.server(0)))
	})
}

func TestGrantGoesToNoWaiterOnOtherTerms(t *testing.T) {
	runLineScene(t, func(t *testing.T, s lineScene) {
		calls := s.line(redlock.TTL(longTTL), redlock.TTL(2*time.Second))
		slowDown(s.local)
		s.unlock(s.holder)
		require.ErrorIs(t, calls[0].giveUp(), context.Canceled)
		require.Equal(t, 2*time.Second, calls[1].won().TTL())
	})
}

func TestHoldIsHandedOverOnlyOnItsOwnTerms(t *testing.T) {
	for name, opt := range map[string]redlock.LockOption{
		"the same": exclusive, "another TTL": redlock.TTL(longTTL / 2), "another label": redlock.Label("other"),
		"manual": redlock.ManualRenewal(), "at least": redlock.HoldAtLeast(moment), "at most": redlock.HoldAtMost(longTTL),
	} {
		t.Run(name, func(t *testing.T) {
			runLineScene(t, func(t *testing.T, s lineScene) {
				calls := s.line(exclusive, opt)
				time.Sleep(time.Second) // the front offers again, now with tokens for the next
				s.unlock(s.holder)
				s.requireServedInOrder(calls...)
				handedOver := calls[1].lease.Token() == calls[0].lease.Token()+1
				require.Equal(t, name == "the same", handedOver)
			})
		})
	}
}
