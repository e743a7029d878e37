package testbed_test

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
)

// A wire is a bare connection to Redis, with no retries to hide a fault.
type wire struct {
	t *testing.T
	net.Conn
	replies *bufio.Reader
}

func newWire(t *testing.T, conn net.Conn) wire { return wire{t, conn, bufio.NewReader(conn)} }

func dial(t *testing.T, addr string) wire {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return newWire(t, conn)
}

func (w wire) send(command string) { _, _ = fmt.Fprint(w, command, "\r\n") }

func (w wire) read(wait time.Duration) (string, error) {
	require.NoError(w.t, w.SetReadDeadline(time.Now().Add(wait)))
	return w.replies.ReadString('\n')
}

func (w wire) expect(want string) {
	w.t.Helper()
	got, err := w.read(time.Minute)
	require.NoError(w.t, err)
	require.Equal(w.t, want, strings.Fields(got)[0])
}

func (w wire) ask(command, want string) {
	w.t.Helper()
	w.send(command)
	w.expect(want)
}

func (w wire) requireSilence() {
	w.t.Helper()
	_, err := w.read(50 * time.Millisecond)
	require.ErrorIs(w.t, err, os.ErrDeadlineExceeded)
}

func (w wire) requireClosed() {
	w.t.Helper()
	_, err := w.read(time.Minute)
	require.Error(w.t, err)
	require.NotErrorIs(w.t, err, os.ErrDeadlineExceeded)
}

func proxied(t *testing.T) (*testbed.Process, *testbed.Proxy, wire) {
	t.Parallel()
	n := bedtest.Master(t)
	p := bedtest.Proxy(t, n.Addr())
	w := dial(t, p.Addr())
	w.ask("PING", "+PONG")
	return n, p, w
}

func awaitCount(t *testing.T, n testbed.Node, want string) {
	t.Helper()
	require.NoError(t, testbed.Await(t.Context(), func() error {
		if got := n.Admin().Get(t.Context(), "n").Val(); got != want {
			return fmt.Errorf("n is %q, want %q", got, want)
		}
		return nil
	}))
}

func TestCutLosesHeldRequestsAndRefuses(t *testing.T) {
	_, p, w := proxied(t)
	trap := p.HoldRequest("INCR")
	w.send("INCR n")
	<-trap.Sprung()
	p.Cut()
	w.requireClosed()
	if conn, err := net.Dial("tcp", p.Addr()); err == nil { // the reset may beat the dial
		defer conn.Close()
		newWire(t, conn).requireClosed()
	}
	p.Heal()
	dial(t, p.Addr()).ask("INCR n", ":1")
}

func TestBlackholeHidesEvenADeadServer(t *testing.T) {
	n, p, old := proxied(t)
	p.Blackhole()
	require.NoError(t, n.Kill())
	fresh := dial(t, p.Addr())
	fresh.send("PING")
	fresh.requireSilence()
	old.requireSilence()
	require.NoError(t, n.Restart(testbed.Empty))
	p.Heal()
	fresh.expect("+PONG")
	old.requireClosed()
}

func TestDelayHoldsEveryRoundTripAndKeepsOrder(t *testing.T) {
	_, p, w := proxied(t)
	for _, delay := range []time.Duration{time.Millisecond, 30 * time.Millisecond} {
		p.Delay(delay)
		began := time.Now()
		w.ask("PING", "+PONG")
		require.GreaterOrEqual(t, time.Since(began), delay)
	}
	const pipelined = 1000
	for range pipelined {
		w.send("INCR n")
	}
	for i := range pipelined {
		w.expect(fmt.Sprint(":", i+1))
	}
}

func TestDropReplies(t *testing.T) {
	n, p, w := proxied(t)
	p.DropReplies()
	w.send("INCR n")
	w.requireClosed()
	awaitCount(t, n, "1")
}

func TestDropReplyToSpringsOnceEvenAcrossReads(t *testing.T) {
	n, p, w := proxied(t)
	trap := p.DropReplyTo("INCR")
	_, err := fmt.Fprint(w, "PING\r\nIN")
	require.NoError(t, err)
	w.expect("+PONG")
	w.send("CR n")
	<-trap.Sprung()
	w.requireClosed()
	awaitCount(t, n, "1")
	dial(t, p.Addr()).ask("INCR n", ":2")
}

func TestHeldRequestOutlivesItsClient(t *testing.T) {
	n, p, w := proxied(t)
	p.HoldRequests()
	w.send("INCR n")
	w.requireSilence()
	require.NoError(t, w.Close())
	dial(t, n.Addr()).ask("EXISTS n", ":0")
	p.Release()
	awaitCount(t, n, "1")
}

func TestStragglerIsOvertaken(t *testing.T) {
	n, p, w := proxied(t)
	trap := p.HoldRequest("INCR")
	w.send("INCRBY n 10")
	<-trap.Sprung()
	require.NoError(t, w.Close())
	dial(t, p.Addr()).ask("INCR n", ":1")
	trap.Release()
	awaitCount(t, n, "11")
}

func TestHeldRepliesArriveLate(t *testing.T) {
	n, p, w := proxied(t)
	for i, hold := range []func(){p.HoldReplies, func() { p.HoldReplyTo("INCR") }} {
		hold()
		w.send("INCR n")
		awaitCount(t, n, fmt.Sprint(i+1))
		w.requireSilence()
		p.Release()
		w.expect(fmt.Sprint(":", i+1))
	}
}

func TestRetargetLeavesOpenConnections(t *testing.T) {
	_, p, old := proxied(t)
	old.ask("INCR n", ":1")
	p.Retarget(bedtest.Master(t).Addr())
	dial(t, p.Addr()).ask("INCR n", ":1")
	old.ask("INCR n", ":2")
}

func BenchmarkRoundTrip(b *testing.B) {
	p := bedtest.Proxy(b, bedtest.Master(b).Addr())
	client := testbed.NewAdmin(p.Addr(), "")
	defer client.Close()
	for _, delay := range []time.Duration{0, time.Millisecond} {
		b.Run(fmt.Sprint("delay=", delay), func(b *testing.B) {
			p.Delay(delay)
			for b.Loop() {
				require.NoError(b, client.Ping(b.Context()).Err())
			}
		})
	}
}
