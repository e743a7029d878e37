package compat

import (
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/compat/testdata/driver"
	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/redlock"
)

// promotion is a primary that runs on, and its promoted replica. The released version wrote
// the ledger. Its quarantine outlasts every wait, so only a proof ends one.
type promotion struct {
	old, heir *testbed.Process
	// prover is a current client that knows the old primary at the address.
	prover  *client
	address *testbed.Proxy
}

func startPromotion(t *testing.T) promotion {
	t.Parallel()
	requireReleased(t)
	old := bedtest.Master(t)
	heir, _ := bedtest.Replica(t, old)
	version(released).prepare(t, []string{old.Addr()}, longTTL)
	require.NoError(t, testbed.AwaitReplicated(t.Context(), old, heir))
	require.NoError(t, testbed.Promote(t.Context(), heir))

	address, before := bedtest.Proxy(t, old.Addr()), connectionsTo(t, old)
	prover := openAt(t, current, address.Addr())
	prover.do("Ready", driver.None{})
	// A proof needs the connection of a look-up, which runs beside the call.
	require.NoError(t, testbed.Await(t.Context(), func() error {
		if connectionsTo(t, old) < before+2 {
			return errors.New("the client has not looked the address up")
		}
		return nil
	}))
	return promotion{old, heir, prover, address}
}

func openAt(t *testing.T, v version, addr string) *client {
	return v.open(t, driver.Config{Masters: []string{addr}, MaxTTL: longTTL})
}

func connectionsTo(t *testing.T, server testbed.Node) int {
	field, err := testbed.Info(t.Context(), server, "stats", "total_connections_received")
	require.NoError(t, err)
	count, err := strconv.Atoi(field)
	require.NoError(t, err)
	return count
}

// moveAddress returns once the prover has left the old primary.
func (p promotion) moveAddress(t *testing.T) {
	before := connectionsTo(t, p.heir)
	p.address.Retarget(p.heir.Addr())
	require.Eventually(t, func() bool {
		_ = p.prover.try("TryLock", exclusive) // it is held, and the call has the address looked up
		return connectionsTo(t, p.heir) > before
	}, time.Minute, 50*time.Millisecond)
}

func TestReleasedClientTakesPartInAProvenFailover(t *testing.T) {
	p := startPromotion(t)
	stayer := openAt(t, released, p.old.Addr())
	held := stayer.lock(driver.Request{Name: nameA, TTL: longTTL})
	token := stayer.cycle(nameB)
	p.moveAddress(t)

	p.prover.awaitAllVoting()
	mover := openAt(t, released, p.heir.Addr())
	mover.fails(redlock.ErrHeld, "TryLock", exclusive)
	require.Equal(t, held.Token, mover.awaitInfo(nameA, 1, 0).Holders[0].Token)
	for _, c := range []*client{mover, p.prover} {
		next := c.cycle(nameB)
		require.Greater(t, next, token)
		token = next
	}

	// It takes the retired ledger for one in quarantine.
	stayer.fails(redlock.ErrNoQuorum, "TryLock", driver.Request{Name: nameB})
	stayer.fails(redlock.ErrNoQuorum, "Extend", held)
	require.Equal(t, redlock.Quarantined, stayer.status()[0].State)
}

// Its stamp does not say whether the ledger had been flushed.
func TestStampOfAReleasedClientAllowsNoProof(t *testing.T) {
	p := startPromotion(t)
	openAt(t, released, p.old.Addr()).lock(driver.Request{Name: nameA, TTL: longTTL})
	first := openAt(t, released, p.heir.Addr())
	require.NoError(t, testbed.Await(t.Context(), func() error {
		first.fails(redlock.ErrNoQuorum, "TryLock", exclusive)
		if first.status()[0].Unmarked {
			return errors.New("the quarantine has not begun")
		}
		return nil
	}))

	p.moveAddress(t)
	for range 20 {
		require.Error(t, p.prover.try("TryLock", exclusive))
		require.Equal(t, redlock.Quarantined, first.status()[0].State)
		time.Sleep(100 * time.Millisecond)
	}
}
