package failover

import (
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/rig"
)

// startPrimary starts a master with two replicas, behind an address that moves on failover,
// while open connections stay where they are.
func startPrimary(t *testing.T) *replicated {
	t.Helper()
	t.Parallel()
	group := bedtest.Group(t, 2)
	rig.Admit(t, "", shortTTL, group.Primary)
	address := bedtest.Proxy(t, group.Primary.Addr())
	r := &replicated{t: t, url: address.Addr(), old: group.Primary, replica: group.Replicas[0], cutReplica: group.Links[0].Cut}
	r.failOver = func() {
		heir, err := group.Elect(t.Context())
		require.NoError(t, err)
		address.Retarget(heir.Addr())
	}
	r.countServers(3)
	return r
}

func TestAddressFailover(t *testing.T) {
	t.Parallel()
	testOutages(t, startPrimary)
}

func TestAddressMovesFromAMasterThatIsAliveAndWell(t *testing.T) {
	r := startPrimary(t)
	holder := r.borrow(redis.NewClient(&redis.Options{Addr: r.url}))
	r.requireFollows(holder, r.requireSafeFailover(holder, r.failOver))
}

func TestAddressMovesAndTheHolderGetsNoNewConnection(t *testing.T) {
	r := startPrimary(t)
	link, nowhere := bedtest.Proxy(t, r.url), bedtest.Proxy(t, r.url)
	nowhere.Cut()
	holder := rig.Dial(t, []string{link.Addr()}, shortTTL)
	r.requireSafeFailover(holder, func() {
		link.Retarget(nowhere.Addr())
		r.failOver()
	})
	r.requireShutOut(holder)
}

func TestAddressMovesAndTheOldMasterKeepsItsConnectionsAsAReplica(t *testing.T) {
	r := startPrimary(t)
	holder := r.client()
	require.NoError(t, lock(t, holder).Unlock(t.Context()))
	r.failOver()
	require.NoError(t, testbed.ReplicaOf(t.Context(), r.old, r.replica))
	r.requireFollows(holder, lock(t, r.client()))
}

func TestAddressNeedsOneOfTwoReplicas(t *testing.T) {
	r := startPrimary(t)
	r.requireUndisturbed(r.replica.Kill)
}
