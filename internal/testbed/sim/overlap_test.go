package sim_test

import (
	"regexp"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/sim"
	"github.com/quorate/quorate/redlock"
)

// distance is a round trip at which a client keeps several batches in flight.
const distance = 4 * time.Millisecond

func moveAway(c *sim.Client, roundTrip time.Duration) {
	for _, link := range c.Links() {
		link.Delay(roundTrip / 2)
	}
}

// distantClient returns a client that has made enough calls to know its distance.
func (s *scene) distantClient(opts ...redlock.Option) *sim.Client {
	c := s.client(opts...)
	moveAway(c, distance)
	for range 10 {
		s.unlock(s.start(c, "other").won())
	}
	time.Sleep(moment)
	return c
}

// occupyConnections starts n calls of a distant client, each in a batch of its own.
func (s *scene) occupyConnections(c *sim.Client, n int) (calls []*lockCall) {
	for i := range n {
		calls = append(calls, s.start(c, numbered(i)))
		time.Sleep(time.Microsecond)
	}
	return calls
}

func TestDistantCallerWaitsOnlyForItsOwnRoundTrip(t *testing.T) {
	runScene(t, 3, longTTL, func(t *testing.T, s *scene) {
		c := s.distantClient()
		began := time.Now()
		for _, call := range s.occupyConnections(c, 6) {
			call.won()
			require.WithinRange(t, call.ended, began.Add(distance), began.Add(distance+time.Millisecond))
		}
	})
}

func TestReleaseStaysBehindItsAcquireInFlight(t *testing.T) {
	runScene(t, 1, longTTL, func(t *testing.T, s *scene) {
		c := s.distantClient()
		s.server(0).Record()
		c.Links()[0].DelayRequest(job, 2*moment)
		call := s.start(c, job)
		time.Sleep(time.Millisecond)
		call.cancel()
		s.start(c, "other").won()
		require.Zero(t, acquiresRun(s.server(0)), "another name has waited for the job")
		require.Error(t, call.wait())
		time.Sleep(5 * moment)

		ops := opsRun(s.server(0), job, regexp.MustCompile(acquireOp.String()+"|"+releaseOp.String()))
		require.Len(t, ops, 2)
		require.Regexp(t, acquireOp, ops[0])
		require.Regexp(t, releaseOp, ops[1])
		require.False(t, s.server(0).Has(job))
	})
}

func TestCallSucceedsAfterEveryConnectionWasClosed(t *testing.T) {
	runScene(t, 1, longTTL, func(t *testing.T, s *scene) {
		c := s.distantClient(redlock.WithRoundTimeout(time.Second))
		for _, call := range s.occupyConnections(c, 8) {
			call.won()
		}
		c.Links()[0].Sever()
		c.Heal()
		moveAway(c, distance)
		time.Sleep(moment)
		require.NoError(t, s.try(c, job))
	})
}

// One batch at a time would take longer than the TTL to renew them all.
func TestManyLeasesAreKeptFarFromTheMaster(t *testing.T) {
	const leases, ttl, roundTrip = 3000, 2 * time.Second, 200 * time.Millisecond
	runScene(t, 1, ttl, func(t *testing.T, s *scene) {
		c := s.distantClient(redlock.WithRoundTimeout(ttl))
		moveAway(c, roundTrip)
		var calls []*lockCall
		for i := range leases {
			calls = append(calls, s.start(c, numbered(i), redlock.TTL(ttl)))
			if i%100 == 99 {
				time.Sleep(ttl / 60)
			}
		}
		for i := range 8 {
			began := time.Now()
			require.NoError(t, s.try(c, numbered(leases+i)))
			require.Less(t, time.Since(began), 3*roundTrip)
			time.Sleep(roundTrip)
		}
		for _, call := range calls {
			require.NoError(t, call.won().Err())
		}
	})
}

// The pool gives out the connection that came back last, so the order of replies decides
// which server the lane meets.
func TestLaneLeavesAPooledConnectionToADemotedServer(t *testing.T) {
	runSceneIn(t, sim.Config{Masters: 1, MaxTTL: longTTL, Replicated: true}, func(t *testing.T, s *scene) {
		c := s.distantClient(redlock.WithRoundTimeout(time.Second))
		moveAway(c, 5*distance)
		// It only reads, as go-redis closes a connection on which a write is refused.
		useEveryConnection := func() {
			var calls sync.WaitGroup
			for i := range 4 {
				calls.Go(func() { _, _ = c.Inspect(t.Context(), numbered(i)) }) // it may meet the replica
				time.Sleep(time.Millisecond)                                    // more than replies differ by
			}
			calls.Wait()
		}
		old := s.server(0)
		s.Masters()[0].MoveTo(old.FailOver(), nil)
		useEveryConnection() // the last is new, and reaches the heir
		s.lock(c, "other")
		time.Sleep(2 * time.Second) // until batches overlap again

		old.Record()
		useEveryConnection()
		require.NotZero(t, timesRun(old, "EVAL"), "the pool had no connection to the demoted server")
		s.lock(c, job)
	})
}
