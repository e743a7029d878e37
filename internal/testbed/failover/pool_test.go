package failover

import (
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/rig"
)

// The application is using the pool's connection as the address moves, so Quorate's next call dials the heir.
// When that connection comes back, the pool leads to both primaries.
func TestHolderLeavesABorrowedPoolThatReachesBothPrimaries(t *testing.T) {
	g := startGroup(t, 1, roomyTTL)
	old, proxy := g.Primary, bedtest.Proxy(t, g.Primary.Addr())
	borrowed := redis.NewClient(&redis.Options{Addr: proxy.Addr(), ReadTimeout: rig.Patience})
	holder := newOn(t, roomyTTL, borrowed)
	countGroup(t, holder, g)
	lease := lock(t, holder)

	popped := make(chan error, 1)
	go func() {
		pipe := borrowed.Pipeline()
		pipe.BLPop(t.Context(), rig.Patience, "work")
		_, err := pipe.Exec(t.Context())
		popped <- err
	}()
	awaitPaced(t, "the application waits", func() bool { return strings.Contains(old.Admin().ClientList(t.Context()).Val(), "cmd=blpop") })
	proxy.Retarget(elect(t, g).Addr())
	awaitPaced(t, "the holder has met the heir", func() bool { return masterStatus(t, holder).QuarantineLeft > 0 })
	require.NoError(t, old.Admin().LPush(t.Context(), "work", "done").Err())
	require.NoError(t, <-popped)

	scriptsOnOld := func() string {
		counts, err := testbed.Info(t.Context(), old, "commandstats", "cmdstat_evalsha")
		require.NoError(t, err)
		return counts
	}
	before := scriptsOnOld()
	requireRenewedSince(t, lease, time.Now())
	require.Equal(t, before, scriptsOnOld(), "the holder went back to the old primary")
}
