package compat

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/compat/testdata/driver"
	"github.com/quorate/quorate/redlock"
)

// The names share a hash tag, as Together needs in a Redis Cluster.
const nameA, nameB, nameC = "{shop}a", "{shop}b", "{shop}c"

var (
	exclusive = driver.Request{Name: nameA}
	shared    = driver.Request{Name: nameA, Shared: true}
	permit    = driver.Request{Name: nameA, Permits: 2}
	// Each of these has nameA as its further name.
	togetherB = driver.Request{Name: nameB, Together: []string{nameA}}
	togetherC = driver.Request{Name: nameC, Together: []string{nameA}}
)

// Each of a conflict's rivals must wait while its holds stand.
var conflicts = []struct {
	name          string
	holds, rivals []driver.Request
}{
	{"exclusive", []driver.Request{exclusive}, []driver.Request{exclusive, shared, permit, togetherC}},
	{"shared", []driver.Request{shared}, []driver.Request{exclusive, permit, togetherC}},
	{"one permit", []driver.Request{permit}, []driver.Request{exclusive, shared, togetherC}},
	{"all permits", []driver.Request{permit, permit}, []driver.Request{permit}},
	{"together", []driver.Request{togetherB}, []driver.Request{exclusive, shared, permit, togetherC}},
}

func TestVersionsExcludeEachOther(t *testing.T) {
	t.Parallel()
	bothWays(t, func(t *testing.T, first, second version) {
		for _, n := range []int{1, 3} {
			t.Run(fmt.Sprint(n, " masters"), func(t *testing.T) {
				requireExclusion(t, first.deploy(t, n), first, second)
			})
		}
	})
}

// One Cluster serves both ways, as it takes seconds to start. It is not prepared, which
// would write a ledger for every slot; the first lock waits out its own slot's quarantine.
func TestVersionsExcludeEachOtherOnACluster(t *testing.T) {
	t.Parallel()
	requireReleased(t)
	cluster := bedtest.Cluster(t, 2, 0, testbed.WithArgs("--cluster-node-timeout", "30000"))
	url := "redis+cluster://" + strings.Join(testbed.FrontAddrs(cluster.Nodes), ",")
	config := driver.Config{Masters: []string{url}, MaxTTL: shortTTL}
	t.Run("released first", func(t *testing.T) { requireExclusion(t, config, released, current) })
	t.Run("current first", func(t *testing.T) { requireExclusion(t, config, current, released) })
}

func requireExclusion(t *testing.T, config driver.Config, first, second version) {
	for _, conflict := range conflicts {
		t.Run(conflict.name, func(t *testing.T) {
			holder, waiter := first.open(t, config), second.open(t, config)
			for _, rival := range conflict.rivals {
				var held []driver.Lease
				for _, request := range conflict.holds {
					held = append(held, holder.lock(request))
				}
				waiter.fails(redlock.ErrHeld, "TryLock", rival)

				served := waiter.beginLock(rival)
				holder.awaitInfo(nameA, len(held), 1)
				for _, lease := range held {
					holder.do("Unlock", lease)
				}
				won := served()
				require.Greater(t, won.Token, held[0].Token)
				waiter.do("Unlock", won)
			}
		})
	}
}

// The plain key alone would exclude. Only a version that reads the other's votes can join them.
func TestVersionsShareReadLocksAndSemaphores(t *testing.T) {
	t.Parallel()
	bothWays(t, func(t *testing.T, first, second version) {
		config := first.deploy(t, 3)
		one, other := first.open(t, config), second.open(t, config)

		one.lock(shared)
		one.lock(shared)
		other.lock(shared)
		one.awaitInfo(nameA, 3, 0)

		seat := driver.Request{Name: nameB, Permits: 3}
		leaving := one.lock(seat)
		one.lock(seat)
		other.lock(seat)
		one.fails(redlock.ErrHeld, "TryLock", seat)
		other.fails(redlock.ErrHeld, "TryLock", seat)
		one.do("Unlock", leaving)
		other.lock(seat)
		one.fails(redlock.ErrHeld, "TryLock", seat)
	})
}
