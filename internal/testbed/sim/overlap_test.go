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

// The pool gives out the connection that came back last, so the lane would meet the replica every time.
func TestLaneLeavesAPooledConnectionToAReplica(t *testing.T) {
	runSceneIn(t, sim.Config{Masters: 1, MaxTTL: longTTL, Replicated: true}, func(t *testing.T, s *scene) {
		c := s.distantClient(redlock.WithRoundTimeout(time.Second))
		moveAway(c, 5*distance)
		primary := s.server(0)
		replica := primary.Replicas()[0]
		replica.Record()
		s.Masters()[0].MoveTo(replica, nil)
		readOnConnections(t, c, 4)
		require.NotZero(t, timesRun(replica, "EVAL"), "the pool had no connection to the replica")
		s.Masters()[0].MoveTo(primary, nil)
		s.lock(c, job)
	})
}

// The lane reaches the heir by itself, on a new connection. Meeting the old primary again would
// restart the holder's wait for its reclaim, and the lease would end first.
func TestLeaseOutlastsAFailoverThatLeavesAPoolWithBothPrimaries(t *testing.T) {
	runSceneIn(t, sim.Config{Masters: 1, MaxTTL: redlock.DefaultMaxTTL, Replicated: true}, func(t *testing.T, s *scene) {
		c := s.distantClient()
		moveAway(c, 5*distance)
		lease := s.lock(c, job)
		time.Sleep(3 * time.Second) // until just before its renewal

		heir := s.server(0).Replicas()[0]
		heir.Promote()
		s.Masters()[0].MoveTo(heir, nil)
		readOnConnections(t, c, 4)
		time.Sleep(3 * time.Second)
		readOnConnections(t, c, 4)

		time.Sleep(redlock.DefaultMaxTTL)
		require.NoError(t, lease.Err())
	})
}

// readOnConnections has n calls in flight at once. The last comes back last, and is on a new connection if
// the pool has too few. They only read, as go-redis closes a connection on which a write is refused.
func readOnConnections(t *testing.T, c *sim.Client, n int) {
	var calls sync.WaitGroup
	for i := range n {
		calls.Go(func() { _, _ = c.Inspect(t.Context(), numbered(i)) }) // it may meet the wrong server
		time.Sleep(time.Millisecond)                                    // more than replies differ by
	}
	calls.Wait()
}
