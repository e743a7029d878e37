package compat

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/compat/testdata/driver"
	"github.com/quorate/quorate/redlock"
)

// groupTTL leaves a lease time for a slow look-up, and is short enough to be waited out.
const groupTTL = 5 * time.Second

// The heir lacks the holder's vote. The address moves for all at once, since the released
// version trusts it.
func TestVersionsExcludeEachOtherThroughAPromotion(t *testing.T) {
	t.Parallel()
	for name, event := range map[string]struct {
		replicas int
		crash    bool
	}{
		"the primary crashes":           {2, true},
		"the primary runs on":           {2, false},
		"the primary of a pair crashes": {1, true},
		"the primary of a pair runs on": {1, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			bothWays(t, func(t *testing.T, first, second version) {
				g := bedtest.Group(t, event.replicas)
				address := bedtest.Proxy(t, g.Primary.Addr())
				config := first.prepare(t, []string{address.Addr()}, groupTTL)
				holder, rival := first.open(t, config), second.open(t, config)
				requireTokensAbove(t, 0, holder, rival)
				require.NoError(t, testbed.AwaitAnswers(t.Context(), g.Primary, event.replicas))
				g.Links[0].Cut()
				held := holder.lock(exclusive)

				if event.crash {
					require.NoError(t, g.Primary.Kill())
				}
				heir, err := g.Elect(t.Context())
				require.NoError(t, err)
				address.Retarget(heir.Addr())
				requireSuccession(t, holder, held, second.open(t, config), rival)
			})
		})
	}
}

// Only the current version notices that its route is stale, so it has to be the holder.
func TestReleasedRivalWaitsForAHolderThatIsCutOffWithItsPrimary(t *testing.T) {
	t.Parallel()
	requireReleased(t)
	g := bedtest.Group(t, 2)
	config := version(released).prepare(t, []string{g.Primary.Addr()}, groupTTL)
	holder := version(current).open(t, config)
	held := holder.lock(exclusive)
	require.NoError(t, testbed.AwaitAnswers(t.Context(), g.Primary, 2))

	g.Isolate()
	heir, err := g.Elect(t.Context())
	require.NoError(t, err)
	config.Masters = []string{heir.Addr()}
	next := version(released).open(t, config).lock(exclusive)
	holder.fails(redlock.ErrLost, "Err", held)
	require.Greater(t, next.Token, held.Token)
}

// requireSuccession has rivals ask until the heir votes. The holder may have kept its lease or
// lost it, but no rival may win while it lasts.
func requireSuccession(t *testing.T, holder *client, held driver.Lease, newcomer, veteran *client) {
	require.NoError(t, testbed.Await(t.Context(), func() error {
		for _, rival := range []*client{newcomer, veteran} {
			if lease, err := call[driver.Lease](rival, "TryLock", exclusive); err == nil {
				holder.fails(redlock.ErrLost, "Err", held)
				require.Greater(t, lease.Token, held.Token)
				rival.do("Unlock", lease)
			}
		}
		time.Sleep(100 * time.Millisecond)
		if newcomer.status()[0].State != redlock.Voting {
			return errors.New("the heir does not vote")
		}
		return nil
	}))
	if newcomer.try("TryLock", exclusive) == nil {
		holder.fails(redlock.ErrLost, "Err", held)
		newcomer.close()
	}
	_ = holder.try("Unlock", held) // it is free either way
	requireTokensAbove(t, held.Token, veteran, holder)
}

// A version may keep fields in the ledger that the other does not know, such as what it has
// learned of the replicas. The other must neither take them for names, nor sweep them away.
func TestEachLeavesTheFieldsOfTheOtherAlone(t *testing.T) {
	t.Parallel()
	bothWays(t, func(t *testing.T, first, second version) {
		g := bedtest.Group(t, 1)
		fields := func() []string {
			names, err := g.Primary.Admin().HKeys(t.Context(), (&ledger.Layout{}).Ledger(0)).Result()
			require.NoError(t, err)
			return names
		}
		config := first.prepare(t, []string{g.Primary.Addr()}, longTTL)
		writer := first.open(t, config)
		token := writer.cycle(nameA)
		writer.close()
		stored := fields()

		// A client that holds a lease sweeps twice a second.
		reader := second.open(t, config)
		lease := reader.lock(driver.Request{Name: nameB})
		time.Sleep(2 * time.Second)
		require.Equal(t, []string{nameB}, ask[[]string](reader, "Names", driver.None{}))
		require.Equal(t, []driver.MasterStatus{{State: redlock.Voting, MaxTTL: longTTL}}, reader.status())
		reader.do("Unlock", lease)
		require.Subset(t, fields(), stored)
		requireTokensAbove(t, token, reader, first.open(t, config))
	})
}
