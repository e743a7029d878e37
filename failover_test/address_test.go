package failover

import (
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/rig"
)

// startPrimary starts a master behind an address that moves on failover, while
// open connections stay where they are.
func startPrimary(t *testing.T) *replicated {
	t.Helper()
	t.Parallel()
	old := bedtest.Master(t)
	replica, _ := bedtest.Replica(t, old)
	rig.Admit(t, "", shortTTL, old)
	address := bedtest.Proxy(t, old.Addr())
	return &replicated{t: t, url: address.Addr(), old: old, replica: replica, failOver: func() {
		require.NoError(t, testbed.Promote(t.Context(), replica))
		address.Retarget(replica.Addr())
	}}
}

func TestAddressFailover(t *testing.T) {
	t.Parallel()
	testOutages(t, startPrimary)
}

func TestAddressMovesFromAMasterThatIsAliveAndWell(t *testing.T) {
	r := startPrimary(t)
	r.ruleOutProof()
	holder := r.borrow(redis.NewClient(&redis.Options{Addr: r.url}))
	r.requireFollows(holder, r.requireSafeFailover(holder, r.failOver))
}

// This holder renews on the old master for as long as any can.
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

func TestAddressNeedsNoReplica(t *testing.T) {
	r := startPrimary(t)
	r.requireUndisturbed(r.replica.Kill)
}
