package redlock_test

import (
	"context"
	"log/slog"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

// borrowWith returns a client that borrows one made with these options.
func borrowWith(t *testing.T, options *redis.Options, opts ...redlock.Option) *redlock.Client {
	t.Helper()
	borrowed := redis.NewClient(options)
	t.Cleanup(func() { _ = borrowed.Close() })
	opts = append(opts, redlock.WithMaxTTL(longTTL), redlock.WithLogger(slog.New(slog.DiscardHandler)))
	c, err := redlock.New([]redis.UniversalClient{borrowed}, opts...)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, c.Close()) })
	return c
}

// A round trip fits well into the round timeout, and all that a new client needs does not.
func TestConnectingDoesNotUseUpATry(t *testing.T) {
	t.Parallel()
	const distance = 400 * time.Millisecond
	for name, dial := range map[string]func(t *testing.T) *redlock.Client{
		"plain": func(t *testing.T) *redlock.Client {
			c, links := rig.New(t, 1, longTTL).Proxied()
			links[0].Delay(distance)
			return c
		},
		"borrowed": func(t *testing.T) *redlock.Client {
			link := bedtest.Proxy(t, rig.New(t, 1, longTTL).Masters[0].Addr())
			link.Delay(distance)
			return borrowWith(t, &redis.Options{Addr: link.Addr()})
		},
		"Sentinel": func(t *testing.T) *redlock.Client {
			group := bedtest.SentinelGroup(t, 0)
			rig.Admit(t, "", longTTL, group.Servers[0])
			for _, member := range append(group.Servers, group.Sentinels...) {
				member.Front.Delay(distance / 2)
			}
			url := "redis+sentinel://" + group.Sentinels[0].Front.Addr() + "?master_name=" + testbed.SentinelMasterName
			return rig.Dial(t, []string{url}, longTTL)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := dial(t)
			require.NoError(t, tryErr(t, c, job))
			time.Sleep(4 * time.Second) // the look-up lapses
			_, err := c.Inspect(t.Context(), job)
			require.NoError(t, err)
		})
	}
}

func TestBorrowedClientWhoseDialHangsHoldsUpNoLane(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, longTTL)
	var dials atomic.Int32
	c := borrowWith(t, &redis.Options{
		Addr: r.Masters[0].Addr(), DialTimeout: longTTL,
		Dialer: func(ctx context.Context, network, addr string) (net.Conn, error) {
			// The lane and its first look-up dial side by side, so both are made to hang, as on a
			// route that drops packets. The borrowed client's own timeout would end that far too late.
			if dials.Add(1) <= 2 {
				<-ctx.Done()
			}
			return new(net.Dialer).DialContext(ctx, network, addr)
		},
	})
	mustLock(t, c, job)
}

func TestBorrowedClientWithAFullPoolHoldsUpNoLane(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, longTTL)
	borrowed := redis.NewClient(&redis.Options{Addr: r.Masters[0].Addr(), PoolSize: 1, PoolTimeout: longTTL, PipelinePoolSize: -1})
	defer borrowed.Close()
	taken := borrowed.Conn()
	defer taken.Close()
	require.NoError(t, taken.Ping(t.Context()).Err())
	c, err := redlock.New([]redis.UniversalClient{borrowed}, redlock.WithMaxTTL(longTTL), redlock.WithLogger(slog.New(slog.DiscardHandler)))
	require.NoError(t, err)
	defer c.Close()
	mustLock(t, c, job)
}

func connectionsReceived(t *testing.T, m *testbed.Process) int {
	return infoNumber(t, m, "stats", "total_connections_received")
}

func TestClientThatHasNotLockedOpensNoFurtherConnection(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, longTTL)
	before := connectionsReceived(t, r.Masters[0])
	require.NoError(t, r.Client(patient).Ready(rig.Context(t)))
	time.Sleep(4 * time.Second) // several heartbeats, and longer than a look-up counts
	require.LessOrEqual(t, connectionsReceived(t, r.Masters[0]), before+2, "the lane's, and a look-up if the call was slow")
}

func TestMasterWithoutReplicasVotesWhileItTakesNoNewConnection(t *testing.T) {
	t.Parallel()
	r := rig.New(t, 1, shortTTL)
	c, links := linked(t, r)
	lease := mustLock(t, c, job)
	nowhere := bedtest.Proxy(t, r.Masters[0].Addr())
	nowhere.Cut()
	links[0].Retarget(nowhere.Addr())
	for began := time.Now(); time.Since(began) < 4*time.Second; {
		untilRenewed(t, lease)
	}
	require.NoError(t, tryErr(t, c, "other"))
}
