package sim_test

import (
	"context"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/sim"
	"github.com/quorate/quorate/redlock"
)

// asleepAfter is how long after its last use a client has come to rest.
const asleepAfter = time.Minute + beat

// clientGoroutines returns the stacks of those that run a client's code.
func clientGoroutines() []string {
	stacks := make([]byte, 1<<22)
	all := strings.Split(string(stacks[:runtime.Stack(stacks, true)]), "\n\n")
	return slices.DeleteFunc(all, func(stack string) bool {
		isIn := func(pkg string) bool { return strings.Contains(stack, "quorate/internal/"+pkg+".") }
		return !slices.ContainsFunc([]string{"fleet", "master", "server"}, isIn)
	})
}

// commandsIn returns what a server gets in a time.
func commandsIn(server *sim.Server, d time.Duration) [][]string {
	server.Record()
	time.Sleep(d)
	return server.Recorded()
}

// lookUpsIn counts those that a server gets in a time.
func lookUpsIn(server *sim.Server, d time.Duration) int {
	server.Record()
	time.Sleep(d)
	return timesRun(server, "stats")
}

func TestUnusedClientSendsNothingAndRunsNoGoroutine(t *testing.T) {
	uses := map[string]func(*scene, *sim.Client){
		"lock":        func(s *scene, c *sim.Client) { s.unlock(s.lock(c, job)) },
		"best effort": func(s *scene, c *sim.Client) { s.unlock(s.lock(c, job, redlock.BestEffort())) },
		"wait": func(s *scene, c *sim.Client) {
			s.server(0).Set(job, time.Second)
			s.unlock(s.lock(c, job))
		},
		"watch": func(s *scene, c *sim.Client) {
			for _, err := range c.Watch(s.context(), job) {
				require.NoError(s.t, err)
				break
			}
		},
	}
	for topology, config := range map[string]sim.Config{
		"lone": {Masters: 1, MaxTTL: defaultMaxTTL}, "replicated": loneWithReplicas, "sentinels": underSentinels,
	} {
		for name, use := range uses {
			t.Run(topology+"/"+name, func(t *testing.T) {
				runSceneIn(t, config, func(t *testing.T, s *scene) {
					c := s.client()
					for range 2 { // it wakes, and sleeps again
						use(s, c)
						time.Sleep(asleepAfter)
						require.Empty(t, clientGoroutines())
						require.Empty(t, commandsIn(s.server(0), 2*time.Minute))
					}
				})
			})
		}
	}
}

func TestUnusedClientSleepsThoughItsMasterIsDown(t *testing.T) {
	runScene(t, 1, defaultMaxTTL, func(t *testing.T, s *scene) {
		c := s.client()
		s.unlock(s.lock(c, job))
		c.Links()[0].Sever()
		time.Sleep(asleepAfter)
		require.Empty(t, clientGoroutines())

		c.Heal()
		time.Sleep(time.Minute)
		require.NoError(t, s.try(c, job), "a fault from before the sleep says nothing now")
	})
}

func TestWatchKeepsItsSubscription(t *testing.T) {
	runScene(t, 1, defaultMaxTTL, func(t *testing.T, s *scene) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		watcher, holders := s.client(), make(chan int, 2)
		go func() {
			for info, err := range watcher.Watch(ctx, job) {
				assert.NoError(t, err)
				holders <- len(info.Holders)
			}
		}()
		require.Zero(t, <-holders)
		time.Sleep(2*asleepAfter + time.Second)
		s.lock(s.client(), job, redlock.Announced())
		require.Len(t, holders, 1)
	})
}

// The clock is set back by less than drift could explain after so long, so nobody sees a step.
func TestClientThatHasSleptTakesNoTokenFromItsOldClockSample(t *testing.T) {
	runScene(t, 1, defaultMaxTTL, func(t *testing.T, s *scene) {
		c := s.client()
		time.Sleep(2 * time.Hour)
		s.server(0).StepClock(-30 * time.Second)
		earlier := s.lock(c, job)
		s.unlock(earlier)
		c.Close()

		s.server(0).Restart()
		require.Greater(t, s.lock(s.client(), job).Token(), earlier.Token())
	})
}

func TestClientThatHasSleptStillSeesAStep(t *testing.T) {
	runScene(t, 1, defaultMaxTTL, func(t *testing.T, s *scene) {
		sleeper := s.client()
		time.Sleep(2 * asleepAfter)
		holder := s.client()
		lease := s.lock(holder, job)
		holder.Reach()
		s.server(0).StepClock(time.Minute)
		s.challenge(sleeper, lease).requireWinsAlone()
	})
}

func TestClientThatHasSleptFollowsItsAddress(t *testing.T) {
	runScene(t, 1, defaultMaxTTL, func(t *testing.T, s *scene) {
		sleeper := s.client()
		time.Sleep(2 * asleepAfter)
		s.Masters()[0].MoveTo(s.NewServer(), nil)
		lease := s.lock(s.client(), job, redlock.ManualRenewal())
		s.challenge(sleeper, lease).requireWinsAlone()
	})
}

func TestLongBestEffortLeaseSendsNothing(t *testing.T) {
	runScene(t, 1, defaultMaxTTL, func(t *testing.T, s *scene) {
		lease := s.lock(s.client(), job, redlock.BestEffort(), redlock.TTL(time.Hour), redlock.ManualRenewal())
		time.Sleep(asleepAfter)
		require.Empty(t, commandsIn(s.server(0), 50*time.Minute))
		require.NoError(t, lease.Extend(s.context()))
		s.unlock(lease)
		require.False(t, s.server(0).Has(job))
	})
}

func TestEveryLeaseKeepsTwoThirdsInReserve(t *testing.T) {
	const reserve = defaultMaxTTL*2/3 - 150*time.Millisecond // less drift, and a round trip
	for _, apart := range []int{1400, 1700, 2000, 2500, 2700, 3000} {
		runScene(t, 1, defaultMaxTTL, func(t *testing.T, s *scene) {
			c := s.client()
			leases := []*redlock.Lease{s.lock(c, job)}
			time.Sleep(time.Duration(apart) * time.Millisecond)
			leases = append(leases, s.lock(c, "other"))
			// Look-ups are kept fresh for the first minute in any case.
			for end := time.Now().Add(2 * asleepAfter); time.Now().Before(end); time.Sleep(5 * moment) {
				for _, lease := range leases {
					require.Greater(t, time.Until(lease.Until()), reserve, "%d ms apart", apart)
				}
			}
		})
	}
}

// timeToLock returns how long a free name takes to lock.
func (s *scene) timeToLock(c *sim.Client) time.Duration {
	began := time.Now()
	call := s.start(c, job)
	s.unlock(call.won())
	return call.ended.Sub(began)
}

func TestLockAfterAPauseTakesOneTrip(t *testing.T) {
	const trip = 40 * time.Millisecond
	for _, config := range []sim.Config{{Masters: 1, MaxTTL: defaultMaxTTL}, loneWithReplicas} {
		runSceneIn(t, config, func(t *testing.T, s *scene) {
			c := s.client()
			c.Links()[0].Delay(trip / 2)
			s.timeToLock(c)
			for _, pause := range []time.Duration{3 * time.Second, 7 * time.Second, 23 * time.Second, time.Minute} {
				time.Sleep(pause)
				require.Less(t, s.timeToLock(c), trip*3/2, "after %v", pause)
			}
		})
	}
}

func TestLookUpsAreNotKeptFreshOnACrowdedServer(t *testing.T) {
	const clients = 150
	runScene(t, 1, defaultMaxTTL, func(t *testing.T, s *scene) {
		for range clients {
			s.unlock(s.start(s.client(), job).won())
		}
		time.Sleep(longestRest)
		require.LessOrEqual(t, lookUpsIn(s.server(0), 10*time.Second), 10*50)
	})
}

// The simulator's connections take no time to open.
func TestFirstLockTakesThreeTrips(t *testing.T) {
	const trip = 40 * time.Millisecond
	runScene(t, 1, defaultMaxTTL, func(t *testing.T, s *scene) {
		s.unlock(s.lock(s.client(), job)) // the server has the scripts
		c := s.NewClient("new")
		c.Links()[0].Delay(trip / 2)
		require.Less(t, s.timeToLock(c), trip*7/2)
	})
}
