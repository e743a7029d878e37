package compat

import (
	"errors"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/compat/testdata/driver"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

// The released version calls no roll, and takes a host name to lag by 30 s. So an upgrade there
// first deploys clients that state this lag, and drops it once the released ones are gone.

const (
	releasedLag = 30 * time.Second
	// window is how long a deposed primary may go on voting, if no route is late.
	window = 4 * time.Second
)

// upgrading is the current version, while released clients may still run.
func upgrading(t *testing.T) io.ReadWriteCloser { return serve(t, redlock.WithAddressLag(releasedLag)) }

// byHostName is the configuration of a client for which the host name leads to this server.
func byHostName(server *testbed.Process) driver.Config {
	return driver.Config{Masters: []string{server.Addr()}, MaxTTL: groupTTL, HostName: "primary.test:6379"}
}

// startUpgrade returns a pair that has served both versions at once.
func startUpgrade(t *testing.T) *testbed.Group {
	t.Helper()
	g := bedtest.Group(t, 1)
	version(released).prepare(t, []string{g.Primary.Addr()}, groupTTL)
	old, upgraded := version(released).open(t, byHostName(g.Primary)), version(upgrading).open(t, byHostName(g.Primary))
	requireTokensAbove(t, 0, old, upgraded)
	old.close()
	upgraded.close()
	require.NoError(t, testbed.AwaitAnswers(t.Context(), g.Primary, 1))
	return g
}

// quarantineAfterPromotion promotes the replica, and has a client of this version start its
// quarantine. It returns bounds on the length of that.
func quarantineAfterPromotion(t *testing.T, g *testbed.Group, v version) (least, most time.Duration) {
	t.Helper()
	promoted := time.Now()
	heir, err := g.Elect(t.Context())
	require.NoError(t, err)
	rival, observer := v.open(t, byHostName(heir)), rig.Dial(t, []string{heir.Addr()}, groupTTL)
	require.NoError(t, testbed.Await(t.Context(), func() error {
		rival.fails(redlock.ErrNoQuorum, "TryLock", exclusive)
		status, err := observer.Status(t.Context())
		require.NoError(t, err)
		least = status.Masters[0].QuarantineLeft
		if least == 0 || status.Masters[0].Unmarked {
			return errors.New("no quarantine has begun")
		}
		return nil
	}))
	return least, least + time.Since(promoted)
}

// The holder's DNS may be late by the whole lag, and it takes a last lease at the end of that.
func TestDuringAnUpgradeEachVersionWaitsForTheLateDNSOfTheOther(t *testing.T) {
	t.Parallel()
	requireReleased(t)
	for name, versions := range map[string]struct{ holder, rival version }{
		"the released one holds": {released, upgrading},
		"the current one holds":  {upgrading, released},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := startUpgrade(t)
			versions.holder.open(t, byHostName(g.Primary)).lock(exclusive)
			versions.rival.open(t, byHostName(g.Primary)).fails(redlock.ErrHeld, "TryLock", exclusive)

			_, most := quarantineAfterPromotion(t, g, versions.rival)
			require.Greater(t, most, releasedLag+window+groupTTL)
		})
	}
}

func TestAfterAnUpgradeTheLagCountsUntilTheOperatorClearsIt(t *testing.T) {
	t.Parallel()
	requireReleased(t)
	dropLag := func(t *testing.T) (*testbed.Group, *client) {
		t.Parallel()
		g := startUpgrade(t)
		c := version(current).open(t, byHostName(g.Primary))
		c.cycle(nameA)
		return g, c
	}
	t.Run("before", func(t *testing.T) {
		g, c := dropLag(t)
		c.close()
		_, most := quarantineAfterPromotion(t, g, current)
		require.Greater(t, most, releasedLag+window+groupTTL)
	})
	t.Run("after", func(t *testing.T) {
		g, c := dropLag(t)
		require.NoError(t, rig.Dial(t, []string{g.Primary.Addr()}, groupTTL).SetServers(t.Context(), 2))
		require.Equal(t, redlock.Voting, c.status()[0].State, "the last step of the upgrade pauses locking")
		// A client that has seen the lag must not store it again at its next look-up.
		time.Sleep(window)
		c.cycle(nameA)
		c.close()
		require.NoError(t, testbed.AwaitAnswers(t.Context(), g.Primary, 1))

		least, most := quarantineAfterPromotion(t, g, current)
		require.Greater(t, most, window+groupTTL)
		require.Less(t, least, window+groupTTL+time.Second)
	})
}
