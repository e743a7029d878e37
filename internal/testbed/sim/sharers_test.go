package sim_test

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/sim"
	"github.com/quorate/quorate/redlock"
)

// stream makes 300 calls a second for a time, each of which waits for half a second at most.
// It returns how many it made, and a count of those that succeed.
func stream(ctx context.Context, calls *sync.WaitGroup, c *sim.Client, length time.Duration, opt redlock.LockOption) (made int64, won *atomic.Int64) {
	won = new(atomic.Int64)
	for end := time.Now().Add(length); time.Now().Before(end); made++ {
		calls.Go(func() {
			err := c.Do(ctx, job, func(context.Context) error { return nil }, opt, redlock.WaitAtMost(500*time.Millisecond))
			if err == nil {
				won.Add(1)
			}
		})
		time.Sleep(time.Second / 300)
	}
	return made, won
}

func TestStreamOfCallsRecoversFromAHoldUp(t *testing.T) {
	const oneWay = 5 * time.Millisecond
	writeFor := func(d time.Duration) func(*scene, *sim.Client) func() {
		return func(s *scene, _ *sim.Client) func() {
			writer := s.client()
			return func() {
				_ = writer.Do(s.t.Context(), job, func(context.Context) error { // a failure shows as no hold-up
					time.Sleep(d)
					return nil
				})
			}
		}
	}
	pause := func(s *scene, c *sim.Client) func() {
		return func() {
			c.Reach()
			time.Sleep(1500 * time.Millisecond)
			c.Reach(s.Masters()...)
		}
	}
	for kind, opt := range map[string]redlock.LockOption{"readers": redlock.Shared(), "permits": redlock.Permits(32)} {
		for name, prepare := range map[string]func(*scene, *sim.Client) func(){
			"a short write": writeFor(100 * time.Millisecond), "a write that outlasts their patience": writeFor(time.Second), "a pause": pause,
		} {
			t.Run(kind+" after "+name, func(t *testing.T) {
				runScene(t, 1, longTTL, func(t *testing.T, s *scene) {
					c := s.client()
					c.Links()[0].Delay(oneWay)
					holdUp := prepare(s, c)
					var calls sync.WaitGroup
					over := make(chan struct{})
					calls.Go(func() {
						defer close(over)
						holdUp()
					})
					for waiting := true; waiting; {
						stream(t.Context(), &calls, c, 50*time.Millisecond, opt)
						select {
						case <-over:
							waiting = false
						default:
						}
					}
					stream(t.Context(), &calls, c, 900*time.Millisecond, opt)

					made, won := stream(t.Context(), &calls, c, 500*time.Millisecond, opt)
					stream(t.Context(), &calls, c, 500*time.Millisecond, opt)
					ended := time.Now()
					calls.Wait()
					t.Logf("%d of %d calls won, the last %v after it began", won.Load(), made, time.Since(ended))
					require.Equal(t, made, won.Load())
					require.Less(t, time.Since(ended), 20*oneWay, "the line has not drained")
				})
			})
		}
	}
}

func TestSharersPassNoEarlierWaiterOfAnotherClient(t *testing.T) {
	const each = 8
	for name, opt := range map[string]redlock.LockOption{"readers": redlock.Shared(), "permits": redlock.Permits(4 * each)} {
		t.Run(name, func(t *testing.T) {
			runLineScene(t, func(t *testing.T, s lineScene) {
				start := func() (calls []*lockCall) {
					for range each {
						calls = append(calls, s.start(s.local, job, opt))
						time.Sleep(moment)
					}
					return calls
				}
				early := start()
				writer := s.queue(s.rival, job, each+1)
				late := start()
				s.unlock(s.holder)

				for _, call := range early {
					require.False(t, writer.returned(), "the writer went first")
					s.unlock(call.won())
				}
				require.Less(t, early[each-1].ended.Sub(early[0].ended), moment)
				write := writer.won()
				for _, call := range late {
					require.False(t, call.returned(), "a later one passed the writer")
				}
				require.ErrorIs(t, late[each/2].giveUp(), context.Canceled)
				s.unlock(write)
				for _, call := range late {
					if call.wait() == nil {
						s.unlock(call.lease)
					}
				}
				s.requireWaiters(s.rival, job, 0)
			})
		})
	}
}

func TestPermitsTakeOnlyTheFreeSeatsAndInOrder(t *testing.T) {
	runLineScene(t, func(t *testing.T, s lineScene) {
		const seats = 8
		permit := redlock.Permits(seats)
		calls := s.line(slices.Repeat([]redlock.LockOption{permit}, seats+2)...)
		last := s.queue(s.rival, job, seats+3, permit)
		slowDown(s.local)
		s.unlock(s.holder)
		for _, call := range calls[:seats] {
			call.won()
			require.Less(t, call.ended.Sub(calls[0].ended), (seats-2)*2*shortestPoll, "they came one per round trip")
		}
		for i, next := range []*lockCall{calls[seats], calls[seats+1], last} {
			require.False(t, next.returned())
			require.False(t, last.returned(), "the later waiter took a permit")
			s.unlock(calls[i].won())
			next.won()
		}
	})
}

// A permit joins its line only after a first try, and then has the rank of its beginning.
func TestWaiterThatJoinedLateKeepsItsRank(t *testing.T) {
	runLineScene(t, func(t *testing.T, s lineScene) {
		permit := redlock.Permits(3)
		s.local.Links()[0].DelayReply(job, moment)
		early := s.start(s.local, job, permit)
		time.Sleep(time.Millisecond)
		writer := s.start(s.local, job)
		time.Sleep(2 * moment)
		last := s.queue(s.local, job, 3, permit)
		s.unlock(s.holder)
		s.requireServedInOrder(early, writer, last)
	})
}

func TestReadersBeyondTheBoundWaitWithoutATicket(t *testing.T) {
	const readers, bound = 300, 64
	runLineScene(t, func(t *testing.T, s lineScene) {
		var calls []*lockCall
		for range readers {
			calls = append(calls, s.start(s.local, job, redlock.Shared()))
		}
		s.requireWaiters(s.local, job, readers)
		s.requireWaiters(s.rival, job, bound)

		released := time.Now()
		s.unlock(s.holder)
		for _, call := range calls {
			call.won()
		}
		require.Less(t, time.Since(released), shortestPoll, "a reader slept through its turn")
	})
}

func TestHandOverPassesNoWaitingReader(t *testing.T) {
	runLineScene(t, func(t *testing.T, s lineScene) {
		first := make(chan error, 1)
		go func() { first <- s.local.Do(t.Context(), job, func(context.Context) error { return nil }) }()
		s.requireWaiters(s.local, job, 1)
		reader, writer := s.queue(s.local, job, 2, redlock.Shared()), s.queue(s.local, job, 3)
		time.Sleep(time.Second) // for an attempt that reserves the tokens for a hand-over
		s.unlock(s.holder)
		s.requireServedInOrder(reader, writer)
		require.NoError(t, <-first)
	})
}
