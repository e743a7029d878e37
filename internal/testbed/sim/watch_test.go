package sim_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/sim"
	"github.com/quorate/quorate/redlock"
	"github.com/quorate/quorate/redlock/elect"
)

// follow returns a function that gives the last that a follower has heard of the leader.
func (s *scene) follow(c *sim.Client) (last func() string) {
	news, heard := make(chan string, 100), ""
	go func() {
		for leader, err := range elect.New(c.Client, job).Watch(s.t.Context()) {
			switch {
			case errors.Is(err, elect.ErrNoLeader):
				news <- "nobody"
			case errors.Is(err, redlock.ErrNoQuorum):
				news <- "unknown"
			case errors.Is(err, redlock.ErrClosed):
				news <- "closed"
			default:
				news <- leader.Label
			}
		}
	}()
	return func() string {
		time.Sleep(moment)
		for len(news) > 0 {
			next := <-news
			require.NotEqual(s.t, heard, next, "no change")
			heard = next
		}
		return heard
	}
}

func (s *scene) stand(c *sim.Client, id string) *elect.Elector {
	candidate := elect.New(c.Client, job, elect.WithID(id))
	go func() { _ = candidate.Run(s.t.Context(), nil) }() // until its client closes
	time.Sleep(moment)
	return candidate
}

func TestFollowerHearsOfEachLeaderAtOnceAndDoesNotPoll(t *testing.T) {
	runScene(t, 3, defaultMaxTTL, func(t *testing.T, s *scene) {
		follower, a, b := s.client(), s.client(), s.client()
		leader := s.follow(follower)
		require.Equal(t, "nobody", leader())
		first := s.stand(a, "a")
		s.stand(b, "b")
		require.Equal(t, "a", leader())

		s.server(0).Record()
		time.Sleep(3 * defaultMaxTTL)
		require.LessOrEqual(t, timesRun(s.server(0), "I001"), 5, "it looks only when the leader would have expired")
		first.Resign()
		require.Equal(t, "b", leader())
		b.Close()
		require.Equal(t, "a", leader())
		a.Close()
		require.Equal(t, "nobody", leader())
		follower.Close()
		require.Equal(t, "closed", leader())
	})
}

func TestFollowerHearsOfACrashAndOfAnOutage(t *testing.T) {
	runScene(t, 1, defaultMaxTTL, func(t *testing.T, s *scene) {
		follower, a := s.client(), s.client()
		s.stand(a, "a")
		leader := s.follow(follower)
		require.Equal(t, "a", leader())
		a.Reach()
		time.Sleep(defaultMaxTTL + shortestPoll)
		require.Equal(t, "nobody", leader())

		follower.Links()[0].Sever()
		time.Sleep(2 * defaultMaxTTL)
		require.Equal(t, "unknown", leader())
		s.stand(s.client(), "b")
		follower.Heal()
		time.Sleep(time.Second)
		require.Equal(t, "b", leader())
	})
}
