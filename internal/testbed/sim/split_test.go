package sim_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/sim"
	"github.com/quorate/quorate/redlock"
)

func TestOneOfNewClientsWinsASplitAtAnyDistance(t *testing.T) {
	for _, masters := range []int{3, 5} {
		for _, millis := range []int{5, 30, 85, 170, 300} {
			oneWay := time.Duration(millis) * time.Millisecond
			t.Run(fmt.Sprint(masters, " masters ", oneWay), func(t *testing.T) {
				runScene(t, masters, defaultMaxTTL, func(t *testing.T, s *scene) {
					var runs atomic.Int64
					var group sync.WaitGroup
					for home := range masters {
						c := s.NewClient(numbered(home))
						for i, link := range c.Links() {
							if i != home {
								link.Delay(oneWay)
							}
						}
						group.Go(func() {
							err := c.Do(s.context(), job, func(context.Context) error {
								runs.Add(1)
								return nil
							}, redlock.WaitAtMost(0), redlock.HoldAtLeast(time.Hour))
							if err != nil {
								assert.ErrorIs(t, err, redlock.ErrHeld)
							}
						})
					}
					group.Wait()
					require.EqualValues(t, 1, runs.Load())
				})
			})
		}
	}
}

// strand leaves on one master the vote of a try that is cut off before it can give that back.
func (s *scene) strand(master *sim.Master) {
	s.t.Helper()
	rival := s.client()
	rival.Reach(master)
	rival.Link(master).AfterScript(job, rival.Link(master).Cut)
	require.ErrorIs(s.t, s.try(rival, job), redlock.ErrNoQuorum)
	require.True(s.t, master.Server().Has(job))
}

func TestSplitIsNotHeldThoughTwoRefusalsEndARound(t *testing.T) {
	for _, wait := range []time.Duration{0, 2 * time.Second} {
		t.Run(fmt.Sprint("waiting ", wait), func(t *testing.T) {
			runScene(t, 3, longTTL, func(t *testing.T, s *scene) {
				for _, master := range s.Masters() {
					s.strand(master)
				}
				c := s.client()
				c.Links()[2].Delay(moment / 2)
				require.ErrorIs(t, s.start(c, job, redlock.WaitAtMost(wait)).wait(), redlock.ErrNoQuorum)
			})
		})
	}
}

func TestSplitIsNotHeldThoughItsLastRoundIsCutShort(t *testing.T) {
	runScene(t, 3, longTTL, func(t *testing.T, s *scene) {
		for _, master := range s.Masters() {
			s.strand(master)
		}
		c := s.client()
		c.Links()[2].Delay(moment / 2)
		call := s.start(c, job)
		time.Sleep(time.Second)
		c.Links()[0].AfterScript(job, func() { time.AfterFunc(moment/4, call.cancel) })
		require.ErrorIs(t, call.wait(), redlock.ErrNoQuorum)
	})
}

func TestHolderBehindAStrayVoteIsSeenOnADistantMaster(t *testing.T) {
	runScene(t, 3, longTTL, func(t *testing.T, s *scene) {
		s.strand(s.Masters()[0])
		held := s.lock(s.client(), job)
		c := s.NewClient("distant")
		c.Links()[2].Delay(8 * moment)
		require.NoError(t, c.AwaitEveryMaster(patience))
		holder, known := redlock.HolderOf(s.try(c, job))
		require.True(t, known)
		require.Equal(t, held.Token(), holder.Token)
	})
}

func TestWaitThatHasMetAHolderIsHeldThoughItEndsInASplit(t *testing.T) {
	runScene(t, 2, longTTL, func(t *testing.T, s *scene) {
		s.server(0).Set(job, longTTL)
		s.server(1).Set(job, time.Second)
		require.ErrorIs(t, s.start(s.client(), job, redlock.WaitAtMost(2*time.Second)).wait(), redlock.ErrHeld)
	})
}

func TestTieBreakOutlastsATicketThatIsLeaving(t *testing.T) {
	const ticketLife = 20 * moment
	runScene(t, 2, longTTL, func(t *testing.T, s *scene) {
		leaver, c := s.client(), s.client()
		s.server(0).Set(job, longTTL)
		s.server(1).Set(job, 5*moment)
		for _, link := range leaver.Links() {
			link.AfterScript(job, link.Cut)
		}
		s.start(leaver, job, redlock.TTL(ticketLife), redlock.ManualRenewal()) // so that no release hands it the name
		time.Sleep(ticketLife - 4*moment)
		s.requireWaiters(c, job, 1)

		// The try meets a split, then that ticket on both masters, and then a free name.
		c.Links()[0].AfterScript(job, func() { s.server(0).Delete(job) })
		require.NoError(t, s.try(c, job))
	})
}
