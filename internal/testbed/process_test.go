package testbed_test

import (
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func awaitInfo(t *testing.T, n testbed.Node, section, field, want string) {
	t.Helper()
	require.NoError(t, testbed.Await(t.Context(), func() error {
		if got, err := testbed.Info(t.Context(), n, section, field); got != want {
			return fmt.Errorf("%s is %q (%w)", field, got, err)
		}
		return nil
	}))
}

func TestRestartsKeepTheAddressAndTheChosenMemory(t *testing.T) {
	t.Parallel()
	n := bedtest.Master(t)
	addr := n.Addr()
	dial(t, addr).ask("INCR n", ":1")
	require.NoError(t, testbed.Snapshot(t.Context(), n))
	dial(t, addr).ask("INCR n", ":2")

	require.NoError(t, n.Kill())
	require.NoError(t, n.Kill())
	_, err := net.Dial("tcp", addr)
	require.Error(t, err)
	_, err = net.ListenPacket("udp", addr)
	require.Error(t, err, "the port stays reserved")

	require.NoError(t, n.Restart(testbed.FromSnapshot))
	dial(t, addr).ask("INCR n", ":2")
	require.NoError(t, n.Restart(testbed.Empty))
	dial(t, addr).ask("INCR n", ":1")
	require.NoError(t, testbed.Flush(t.Context(), n))
	dial(t, addr).ask("INCR n", ":1")
	require.NoError(t, n.Close())
	require.Error(t, n.Restart(testbed.Empty))
}

func TestPause(t *testing.T) {
	t.Parallel()
	n := bedtest.Master(t)
	skipIfUnsupported(t, n.Pause())
	w := dial(t, n.Addr())
	w.send("PING")
	w.requireSilence()
	require.NoError(t, n.Resume())
	w.expect("+PONG")
}

func TestFailedStartShowsTheServersReason(t *testing.T) {
	t.Parallel()
	_, err := testbed.StartN(2, testbed.WithArgs("--no-such-setting", "1"))
	require.ErrorContains(t, err, "no-such-setting")
}

func TestListenersAndUsers(t *testing.T) {
	t.Parallel()
	n := bedtest.Master(t, testbed.WithTLS(), testbed.WithUnixSocket(), testbed.WithPassword("admin"),
		testbed.WithUser("app", "secret", "~app:*", "+@all"))
	dial(t, n.Addr()).ask("PING", "-NOAUTH")
	for _, opts := range []*redis.Options{
		{Addr: n.TLSAddr(), TLSConfig: n.TLSConfig()},
		{Network: "unix", Addr: n.SocketPath()},
	} {
		opts.Username, opts.Password = "app", "secret"
		client := redis.NewClient(opts)
		require.NoError(t, client.Incr(t.Context(), "app:n").Err())
		require.ErrorContains(t, client.Incr(t.Context(), "other").Err(), "NOPERM")
		require.NoError(t, client.Close())
	}
}

func TestStepClock(t *testing.T) {
	t.Parallel()
	n, err := testbed.Start(testbed.WithSteppableClock())
	skipIfUnsupported(t, err)
	defer n.Close()
	var offset time.Duration
	for _, step := range []time.Duration{time.Hour, -3 * time.Hour, 1500 * time.Millisecond} {
		require.NoError(t, n.Admin().Time(t.Context()).Err()) // a server may reuse this reading
		require.NoError(t, n.StepClock(step))
		offset += step
		before := time.Now().Add(-time.Millisecond)
		now := n.Admin().Time(t.Context()).Val()
		require.WithinRange(t, now.Add(-offset), before, time.Now().Add(time.Millisecond))
	}
}

func TestCutOffReplicaMissesWrites(t *testing.T) {
	t.Parallel()
	primary := bedtest.Master(t)
	replica, link := bedtest.Replica(t, primary)
	w := dial(t, primary.Addr())
	w.ask("INCR n", ":1")
	require.NoError(t, testbed.AwaitReplicated(t.Context(), primary, replica))
	link.Cut()
	w.ask("INCRBY n 10", ":11")
	require.NoError(t, testbed.Promote(t.Context(), replica))
	dial(t, replica.Addr()).ask("INCR n", ":2")
}
