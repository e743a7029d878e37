package sim_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/sim"
	"github.com/quorate/quorate/redlock"
)

// These tests show that maintenance ends no lease.

var waysToForget = map[string]func(*sim.Server){"restart": (*sim.Server).Restart, "flush": (*sim.Server).Flush}

// everyKind has the options of a lease of each kind, by its name.
var everyKind = map[string][]redlock.LockOption{
	"exclusive": nil,
	"shared":    {redlock.Shared()},
	"permit":    {redlock.Permits(permits)},
	"together":  {redlock.Together("with it")},
	"at least":  {redlock.HoldAtLeast(time.Hour)},
	"manual":    {redlock.ManualRenewal()},
}

// requireLeasesOutlast holds a lease of each kind through some work on the masters, and
// until they all vote again.
func (s *scene) requireLeasesOutlast(work func()) {
	holder, leases := s.client(), map[string]*redlock.Lease{}
	for name, opts := range everyKind {
		leases[name] = s.lock(holder, name, opts...)
	}
	manual := leases["manual"]
	go func() {
		for sleep(manual.Context(), time.Second) {
			if time.Until(manual.Until()) < defaultMaxTTL*3/4 {
				_ = manual.Extend(manual.Context()) // the lease shows whether enough succeed
			}
		}
	}()
	time.Sleep(defaultMaxTTL/3 - 20*moment) // the least validity is left just before a renewal
	work()
	time.Sleep(defaultMaxTTL)
	require.NoError(s.t, holder.AwaitEveryMaster(time.Minute))

	rival := s.client()
	for name, lease := range leases {
		require.NoError(s.t, lease.Err(), name)
		require.ErrorIs(s.t, s.try(rival, name), redlock.ErrHeld, name)
		s.unlock(lease)
	}
	require.NoError(s.t, s.try(rival, "with it"))
}

func forEachAddress(t *testing.T, masters int, script func(*testing.T, *scene)) {
	for name, hostNames := range map[string]bool{"IP": false, "host name": true} {
		t.Run(name, func(t *testing.T) {
			runSceneIn(t, sim.Config{Masters: masters, MaxTTL: defaultMaxTTL, HostNames: hostNames}, script)
		})
	}
}

func TestLeasesAreKeptWhenEveryMasterForgets(t *testing.T) {
	for name, forget := range waysToForget {
		script := func(_ *testing.T, s *scene) {
			s.requireLeasesOutlast(func() {
				for _, master := range s.Masters() {
					forget(master.Server())
				}
			})
		}
		t.Run(name+" of one", func(t *testing.T) { forEachAddress(t, 1, script) })
		t.Run(name+" of three", func(t *testing.T) { forEachAddress(t, 3, script) })
		t.Run(name+" with replicas", func(t *testing.T) { runSceneIn(t, loneWithReplicas, script) })
	}
}

func TestLeasesAreKeptThroughARollingRestart(t *testing.T) {
	for masters, longest := range map[int]time.Duration{1: 3 * time.Second, 3: 5 * time.Second} {
		for _, down := range []time.Duration{2 * time.Second, longest} {
			t.Run(fmt.Sprintf("%d down for %v", masters, down), func(t *testing.T) {
				forEachAddress(t, masters, func(_ *testing.T, s *scene) {
					s.requireLeasesOutlast(func() {
						for _, master := range s.Masters() {
							master.Server().Stop()
							time.Sleep(down)
							master.Server().Restart()
						}
					})
				})
			})
		}
	}
}

func TestLeasesAreKeptWhenANewServerTakesTheAddress(t *testing.T) {
	forEachAddress(t, 1, func(_ *testing.T, s *scene) {
		next, old := s.NewServer(), s.server(0)
		s.requireLeasesOutlast(func() {
			s.Masters()[0].MoveTo(next, nil)
			old.Stop()
		})
	})
}

func TestLeasesAreKeptThroughAFailover(t *testing.T) {
	follows := func(s *scene) *sim.Server { return s.server(0).FailOver() }
	runsOn := func(s *scene) *sim.Server { return s.PromotedReplica(s.server(0).Snapshot()) }
	crashes := func(s *scene) *sim.Server {
		replicated := s.server(0).Snapshot()
		s.server(0).Stop()
		time.Sleep(2 * time.Second)
		return s.PromotedReplica(replicated)
	}
	for name, c := range map[string]struct {
		config sim.Config
		heir   func(*scene) *sim.Server
		proven bool
	}{
		"the old master follows":                 {loneWithReplicas, follows, true},
		"the old master runs on":                 {loneWithReplicas, runsOn, false},
		"the old master crashes":                 {loneWithReplicas, crashes, false},
		"the old master follows under Sentinels": {underSentinels, follows, true},
		"the old master runs on under Sentinels": {underSentinels, runsOn, true},
		"the old master crashes under Sentinels": {underSentinels, crashes, false},
	} {
		t.Run(name, func(t *testing.T) {
			runSceneIn(t, c.config, func(t *testing.T, s *scene) {
				s.requireLeasesOutlast(func() {
					s.Masters()[0].MoveTo(c.heir(s), nil)
					time.Sleep(defaultMaxTTL / 3)
					require.Equal(t, c.proven, s.server(0).Admitted())
				})
			})
		})
	}
}

func TestLossyFailoverIsNotProven(t *testing.T) {
	runSceneIn(t, loneWithReplicas, func(_ *testing.T, s *scene) {
		holder, rival, old := s.client(), s.client(), s.server(0)
		heir := s.PromotedReplica(old.Snapshot())
		lease := s.lock(holder, job)
		holder.Reach()
		old.Demote(heir)
		s.Masters()[0].MoveTo(heir, nil)
		s.challenge(rival, lease).requireWinsAlone()
	})
}

func TestShortLeaseIsKeptIfEveryMasterHasItsVote(t *testing.T) {
	const ttl = 600 * time.Millisecond
	for _, masters := range []int{1, 3} {
		t.Run(fmt.Sprint(masters), func(t *testing.T) {
			runScene(t, masters, defaultMaxTTL, func(t *testing.T, s *scene) {
				lease := s.lock(s.client(), job, redlock.TTL(ttl))
				for _, master := range s.Masters() {
					master.Server().Flush()
				}
				time.Sleep(3 * ttl)
				require.NoError(t, lease.Err())
			})
		})
	}
}

func TestLeaseIsKeptThroughARestartWithAShortMaxTTL(t *testing.T) {
	const maxTTL = 3 * time.Second
	runScene(t, 1, maxTTL, func(t *testing.T, s *scene) {
		lease := s.lock(s.client(), job)
		time.Sleep(maxTTL/3 - 5*moment) // the least validity is left just before a renewal
		s.server(0).Restart()
		time.Sleep(3 * maxTTL)
		require.NoError(t, lease.Err())
	})
}

func TestMastersOverASecondAwayGiveLeases(t *testing.T) {
	const maxTTL = 30 * time.Second // a round may queue behind a heartbeat and a look-up, and a win takes two
	for _, trip := range []time.Duration{1100 * time.Millisecond, 1400 * time.Millisecond, 2 * time.Second} {
		t.Run(trip.String(), func(t *testing.T) {
			runScene(t, 3, maxTTL, func(_ *testing.T, s *scene) {
				c := s.NewClient("far", redlock.WithRoundTimeout(3*trip))
				for _, link := range c.Links() {
					link.Delay(trip / 2)
				}
				lease := s.lock(c, job, redlock.TTL(maxTTL))
				time.Sleep(2 * maxTTL)
				s.unlock(lease)
			})
		})
	}
}
