package compat

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/compat/testdata/driver"
	"github.com/quorate/quorate/internal/testbed/history"
	"github.com/quorate/quorate/redlock"
)

func TestHoldsDoNotOverlapAndTokensRiseUnderContention(t *testing.T) {
	t.Parallel()
	bothWays(t, func(t *testing.T, first, second version) {
		config := first.deploy(t, 3)
		clients := map[string]*client{"first": first.open(t, config), "second": second.open(t, config)}
		var recorder history.Recorder
		var workers errgroup.Group
		for name, c := range clients {
			// Two exclusive workers in one client also pass the lock to each other.
			for _, request := range []driver.Request{exclusive, exclusive, shared, permit, permit, togetherB} {
				workers.Go(func() error { return contend(c, name, request, &recorder) })
			}
		}
		require.NoError(t, workers.Wait())
		require.NoError(t, history.Check(recorder.Holds()))
	})
}

// contend takes a lock several times. It reads this process's clock after the grant and
// before the release, so each recorded hold lies within the real one.
func contend(c *client, clientName string, request driver.Request, recorder *history.Recorder) error {
	hold := history.Hold{Client: clientName, Names: append([]string{request.Name}, request.Together...), Limit: request.Permits}
	switch {
	case request.Shared:
		hold.Kind = history.Shared
	case request.Permits > 0:
		hold.Kind = history.Permit
	}
	for range 10 {
		hold.Began = time.Now()
		lease, err := call[driver.Lease](c, "Lock", request)
		if err != nil {
			return err
		}
		hold.Won, hold.Token = time.Now(), lease.Token
		time.Sleep(time.Millisecond)
		hold.Ended = time.Now()
		recorder.Add(hold)
		if err := c.try("Unlock", lease); err != nil {
			return err
		}
	}
	return nil
}

func TestTokenMarksBindBoth(t *testing.T) {
	t.Parallel()
	bothWays(t, func(t *testing.T, first, second version) {
		masters := bedtest.Masters(t, 1, testbed.WithSteppableClock())
		config := first.prepare(t, testbed.Addrs(masters), longTTL)
		token := tokenAheadOfTheClocks(t, first, config, masters)
		requireTokensAbove(t, token, second.open(t, config), first.open(t, config))
	})
}

func TestOneEndsTheQuarantineThatTheOtherStarted(t *testing.T) {
	t.Parallel()
	bothWays(t, func(t *testing.T, first, second version) {
		t.Run("a lone master", func(t *testing.T) {
			t.Parallel()
			masters := bedtest.Masters(t, 1)
			config := first.prepare(t, testbed.Addrs(masters), shortTTL)
			before := first.open(t, config)
			token := before.cycle(nameA)
			before.close()

			restart(t, config, masters, first, second)
			requireTokensAbove(t, token, second.open(t, config), first.open(t, config))
		})
		t.Run("two of three masters", func(t *testing.T) {
			t.Parallel()
			masters := bedtest.Masters(t, 3, testbed.WithSteppableClock())
			config := first.prepare(t, testbed.Addrs(masters), shortTTL)
			token := tokenAheadOfTheClocks(t, first, config, masters)

			restart(t, config, masters[:2], first, second)
			// Now only what the admission copied from this master keeps tokens rising.
			require.NoError(t, masters[2].Kill())
			requireTokensAbove(t, token, first.open(t, config), second.open(t, config))
		})
	})
}

// tokenAheadOfTheClocks has v win a token on every master while their clocks are an hour
// fast. Once they are right again, a higher token can come only from the stored marks.
func tokenAheadOfTheClocks(t *testing.T, v version, config driver.Config, masters []*testbed.Process) int64 {
	step := func(d time.Duration) {
		for _, master := range masters {
			require.NoError(t, master.StepClock(d))
		}
	}
	step(time.Hour)
	c := v.open(t, config)
	var lease driver.Lease
	require.NoError(t, testbed.Await(t.Context(), func() error {
		lease = c.lock(exclusive)
		defer c.do("Unlock", lease)
		voters := c.awaitInfo(nameA, 1, 0).Holders[0].Masters
		if len(voters) < len(masters) {
			return fmt.Errorf("only %v have the vote", voters)
		}
		return nil
	}))
	c.close()
	step(-time.Hour)
	require.Greater(t, lease.Token, time.Now().Add(time.Hour/2).UnixMicro())
	return lease.Token
}

// restart empties the first masters of config. One version starts their quarantine and
// leaves; the other must recognize it, wait it out and end it.
func restart(t *testing.T, config driver.Config, masters []*testbed.Process, starts, ends version) {
	for _, master := range masters {
		require.NoError(t, master.Restart(testbed.Empty))
	}
	restarted := time.Now()
	starter, ender := starts.open(t, config), ends.open(t, config)
	require.NoError(t, testbed.Await(t.Context(), func() error {
		starter.fails(redlock.ErrNoQuorum, "TryLock", exclusive)
		for i, master := range starter.status()[:len(masters)] {
			if master.Unmarked {
				return fmt.Errorf("the quarantine of master %d has not begun", i)
			}
		}
		return nil
	}))
	starter.close()

	for _, master := range ender.status()[:len(masters)] {
		require.Equal(t, driver.MasterStatus{State: redlock.Quarantined, MaxTTL: config.MaxTTL}, master)
	}
	ender.do("Ready", driver.None{})
	require.Greater(t, time.Since(restarted), config.MaxTTL, "the quarantine was cut short")
	ender.awaitAllVoting()
	ender.close()
}

// requireTokensAbove has the clients take turns, and each token exceed the one before.
func requireTokensAbove(t *testing.T, token int64, one, other *client) {
	t.Helper()
	for _, c := range []*client{one, other, one, other} {
		next := c.cycle(nameA)
		require.Greater(t, next, token)
		token = next
	}
}
