package sim_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/sim"
	"github.com/quorate/quorate/redlock"
)

const (
	// beat is the time between the heartbeats of a master that has a fault.
	beat = 500 * time.Millisecond
	// longestRest is that between those of a healthy one.
	longestRest = 5 * time.Second
)

// beatsIn counts the probes and the sweeps that a server gets in a time.
func beatsIn(server *sim.Server, d time.Duration) (probes, sweeps int) {
	server.Record()
	time.Sleep(d)
	return timesRun(server, "P000"), timesRun(server, "W000")
}

func TestClientThatHoldsNothingBeatsSeldom(t *testing.T) {
	for name, keepBusy := range map[string]func(*scene, *sim.Client){
		"idle":          func(*scene, *sim.Client) {},
		"after a lease": func(s *scene, c *sim.Client) { s.unlock(s.lock(c, job)) },
		"waiting": func(s *scene, c *sim.Client) {
			s.server(0).Set(job, longTTL)
			s.start(c, job)
		},
	} {
		t.Run(name, func(t *testing.T) {
			runScene(t, 1, redlock.DefaultMaxTTL, func(t *testing.T, s *scene) {
				keepBusy(s, s.client())
				time.Sleep(2 * beat)
				probes, sweeps := beatsIn(s.server(0), 5*longestRest)
				require.InDelta(t, 6, probes, 1)
				require.Equal(t, probes, sweeps)
			})
		})
	}
}

func TestRenewalsStandInForBeatsWhereOthersSweep(t *testing.T) {
	const holders, watch = 40, 30 * time.Second
	runScene(t, 1, redlock.DefaultMaxTTL, func(t *testing.T, s *scene) {
		for i := range holders {
			s.lock(s.client(), numbered(i))
		}
		time.Sleep(2 * beat)
		probes, sweeps := beatsIn(s.server(0), watch)
		require.Positive(t, sweeps)
		require.Less(t, probes, holders)
	})
}

func TestMasterThatDoesNotAnswerIsAskedLessAndLess(t *testing.T) {
	runScene(t, 1, redlock.DefaultMaxTTL, func(t *testing.T, s *scene) {
		s.client()
		var scripts int
		s.Intercept(func(sim.Script) sim.Fate {
			scripts++
			return sim.Fate{Lost: true}
		})
		time.Sleep(6 * longestRest)
		s.Intercept(nil)
		require.Positive(t, scripts)
		require.LessOrEqual(t, scripts, 2*12, "each beat is sent twice")
	})
}

func TestFaultEndsTheRestOfThatMastersHeartbeat(t *testing.T) {
	for name, notice := range map[string]func(*scene, *sim.Client){
		"seen by a round":       func(s *scene, c *sim.Client) { s.unlock(s.lock(c, job)) },
		"seen by the heartbeat": func(*scene, *sim.Client) { time.Sleep(longestRest) },
	} {
		t.Run(name, func(t *testing.T) {
			runScene(t, 3, longTTL, func(t *testing.T, s *scene) {
				c := s.client()
				time.Sleep(2*beat + beat/2)
				s.server(0).StepClock(time.Hour)
				notice(s, c)
				s.server(1).Record()
				probes, _ := beatsIn(s.server(0), 4*beat)
				require.InDelta(t, 4, probes, 1)
				require.LessOrEqual(t, timesRun(s.server(1), "P000"), 1)
			})
		})
	}
}
