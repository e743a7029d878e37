package sim_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/sim"
	"github.com/quorate/quorate/redlock"
	"github.com/quorate/quorate/redlock/once"
)

func succeed(context.Context) error { return nil }

// beginOnce calls once.Do in the background, and returns after a moment.
func beginOnce(ctx context.Context, c *sim.Client, work func(context.Context) error, opts ...once.Option) <-chan error {
	return begin(func() error {
		_, err := once.Do(ctx, c.Client, job, work, opts...)
		return err
	})
}

func (s *scene) requireFinished() {
	s.t.Helper()
	ran, err := once.Do(s.context(), s.client().Client, job, succeed, once.WaitAtMost(0))
	require.NoError(s.t, err)
	require.False(s.t, ran)
}

func TestOnceStopsWaitingIfTheRevocationOfARecordIsForgotten(t *testing.T) {
	runScene(t, 3, defaultMaxTTL, func(t *testing.T, s *scene) {
		require.NoError(t, <-beginOnce(s.context(), s.client(), succeed))
		operator := s.client()
		s.Intercept(func(script sim.Script) sim.Fate {
			return sim.Fate{Lost: script.Verbs == "V" && script.Master != operator.Masters()[0]}
		})
		_, err := operator.Revoke(s.context(), job)
		require.ErrorIs(t, err, redlock.ErrNoQuorum)

		ran, err := once.Do(s.context(), s.client().Client, job, succeed)
		require.NoError(t, err)
		require.False(t, ran)
	})
}

func TestOnceRecordsASuccessAfterAnOutageThatItsLeaseOutlasts(t *testing.T) {
	runScene(t, 1, time.Second, func(t *testing.T, s *scene) {
		c := s.client(redlock.WithBestEffort())
		done := beginOnce(s.context(), c, func(context.Context) error { c.Reach(); return nil }, once.TTL(time.Hour))
		time.Sleep(10 * time.Second)
		c.Heal()
		require.NoError(t, <-done)
		s.requireFinished()
	})
}

func TestOnceGivesUpTheRecordSoonAfterItsCallerOrClientStops(t *testing.T) {
	stops := map[string]func(*sim.Client, context.CancelFunc){
		"caller": func(_ *sim.Client, cancel context.CancelFunc) { cancel() },
		"client": func(c *sim.Client, _ context.CancelFunc) { c.Close() },
	}
	for name, stop := range stops {
		t.Run(name, func(t *testing.T) {
			runScene(t, 1, time.Second, func(t *testing.T, s *scene) {
				c := s.client(redlock.WithBestEffort())
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				done := beginOnce(ctx, c, func(context.Context) error { c.Reach(); return nil }, once.TTL(time.Hour))
				began := time.Now()
				stop(c, cancel)
				require.ErrorIs(t, <-done, once.ErrNotRecorded)
				require.Less(t, time.Since(began), 3*time.Second)
			})
		})
	}
}
