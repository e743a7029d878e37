package redlock_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

const (
	job       = "job"
	ledgerKey = "quorate:v1:{0}"

	// shortTTL is for tests that wait for an expiry or a quarantine.
	shortTTL = time.Second
	// longTTL outlasts rig.Patience, so no wait in a test is ended by an expiry.
	longTTL = 2 * time.Minute
)

// How an operation on one name begins on the wire. Upper case takes no shortcut.
const (
	opAcquire     = "a001"
	opRenew       = "n001"
	opRelease     = "r001"
	opFullRelease = "R001"
	opRaise       = "T001"
	opStamp       = "Q000"
	opAdmit       = "E000"
)

// onWire returns the text that springs a trap on an operation.
func onWire(op string) string { return "\r\n" + op }

var (
	// patient keeps a round from timing out before the test does.
	patient = redlock.WithRoundTimeout(longTTL)
	// wideDrift leaves a quarter of the TTL between the end of validity and expiry.
	wideDrift = redlock.WithDriftFactor(0.25)
	// recording makes a server keep its commands, for timesRun.
	recording = testbed.WithArgs("--slowlog-log-slower-than", "0", "--slowlog-max-len", "100000")
)

func mustLock(t *testing.T, c *redlock.Client, name string, opts ...redlock.LockOption) *redlock.Lease {
	t.Helper()
	lease, err := c.Lock(rig.Context(t), name, opts...)
	require.NoError(t, err)
	return lease
}

// tryErr returns the error of a TryLock. A lease that it wins is kept.
func tryErr(t *testing.T, c *redlock.Client, name string, opts ...redlock.LockOption) error {
	_, err := c.TryLock(rig.Context(t), name, opts...)
	return err
}

// nextToken locks and unlocks the job, and returns the token that it had.
func nextToken(t *testing.T, c *redlock.Client) int64 {
	t.Helper()
	lease := mustLock(t, c, job)
	require.NoError(t, lease.Unlock(rig.Context(t)))
	return lease.Token()
}

// requireVerdict checks that err matches the wanted errors, and no other verdict or
// context error.
func requireVerdict(t *testing.T, err error, want ...error) {
	t.Helper()
	require.Error(t, err)
	for _, verdict := range []error{
		redlock.ErrHeld, redlock.ErrNoQuorum, redlock.ErrLost, redlock.ErrClosed, redlock.ErrConfig,
		context.Canceled, context.DeadlineExceeded,
	} {
		require.Equal(t, slices.Contains(want, verdict), errors.Is(err, verdict), "whether %q matches %q", err, verdict)
	}
}

// requireQuarantine checks that err blames a quarantine, and returns what is left of it.
func requireQuarantine(t *testing.T, err error) time.Duration {
	t.Helper()
	requireVerdict(t, err, redlock.ErrNoQuorum)
	quarantine, ok := errors.AsType[*redlock.QuarantineError](err)
	require.True(t, ok, "no quarantine in %q", err)
	return quarantine.Left
}

func pollUntil(t *testing.T, what string, done func() bool) {
	t.Helper()
	for end := time.Now().Add(rig.Patience); !done(); time.Sleep(5 * time.Millisecond) {
		require.True(t, time.Now().Before(end), "gave up waiting until %s", what)
	}
}

func receiveFrom[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(rig.Patience):
		require.FailNow(t, "gave up waiting on a channel")
	}
	return value
}

func inBackground(call func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- call() }()
	return result
}

// abandonedLock starts a Lock, and returns a function that cancels it and gives its error.
func abandonedLock(t *testing.T, c *redlock.Client) (abandon func() error) {
	ctx, cancel := context.WithCancel(t.Context())
	result := inBackground(func() error {
		_, err := c.Lock(ctx, job)
		return err
	})
	return func() error {
		cancel()
		return receiveFrom(t, result)
	}
}

// connected returns the client once it has loaded the script and read the clocks.
func connected(t *testing.T, c *redlock.Client) *redlock.Client {
	t.Helper()
	require.NoError(t, c.Ready(rig.Context(t)))
	return c
}

// linked returns a connected client with a proxy to each master.
func linked(t *testing.T, r *rig.Rig, opts ...redlock.Option) (*redlock.Client, []*testbed.Proxy) {
	t.Helper()
	c, links := r.Proxied(opts...)
	return connected(t, c), links
}

// reaching returns a client of all masters that can reach only some of them.
func reaching(t *testing.T, r *rig.Rig, reachable ...int) (*redlock.Client, []*testbed.Proxy) {
	links := bedtest.Proxies(t, r.Masters)
	for i, link := range links {
		if !slices.Contains(reachable, i) {
			link.Cut()
		}
	}
	return rig.Dial(t, testbed.Addrs(links), r.MaxTTL), links
}

// borrowing returns a client made by New from go-redis clients with default options.
func borrowing(t *testing.T, r *rig.Rig, opts ...redlock.Option) (*redlock.Client, []redis.UniversalClient) {
	t.Helper()
	var clients []redis.UniversalClient
	for _, addr := range r.Addrs() {
		client := redis.NewClient(&redis.Options{Addr: addr})
		t.Cleanup(func() { _ = client.Close() })
		clients = append(clients, client)
	}
	c, err := redlock.New(clients, append(opts, redlock.WithMaxTTL(r.MaxTTL), redlock.WithLogger(slog.New(slog.DiscardHandler)))...)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, c.Close()) })
	return c, clients
}

func killMasters(t *testing.T, masters ...*testbed.Process) {
	t.Helper()
	for _, m := range masters {
		require.NoError(t, m.Kill())
	}
}

// onMasters runs a command on each master.
func onMasters(t *testing.T, masters []*testbed.Process, command ...any) {
	t.Helper()
	for _, m := range masters {
		require.NoError(t, m.Admin().Do(t.Context(), command...).Err())
	}
}

// ledgerField returns a field of a master's ledger, or "" if it is absent.
func ledgerField(t *testing.T, m *testbed.Process, field string) string {
	t.Helper()
	value, err := m.Admin().HGet(t.Context(), ledgerKey, field).Result()
	if !errors.Is(err, redis.Nil) {
		require.NoError(t, err)
	}
	return value
}

func storedQuarantine(t *testing.T, m *testbed.Process) string {
	t.Helper()
	return ledgerField(t, m, "quorate:v1:quarantine")
}

func hasKey(t *testing.T, m *testbed.Process, key string) bool {
	t.Helper()
	n, err := m.Admin().Exists(t.Context(), key).Result()
	require.NoError(t, err)
	return n == 1
}

// untilTaken waits until the job's plain key is on all these masters.
func untilTaken(t *testing.T, masters ...*testbed.Process) {
	t.Helper()
	for _, m := range masters {
		pollUntil(t, "the key is there", func() bool { return hasKey(t, m, job) })
	}
}

// untilFree waits until the job's plain key is on none of these masters.
func untilFree(t *testing.T, masters ...*testbed.Process) {
	t.Helper()
	for _, m := range masters {
		pollUntil(t, "the key is gone", func() bool { return !hasKey(t, m, job) })
	}
}

func untilAllVote(t *testing.T, c *redlock.Client) {
	t.Helper()
	pollUntil(t, "every master votes", func() bool {
		status, err := c.Status(t.Context())
		require.NoError(t, err)
		return status.Voting == len(status.Masters)
	})
}

// untilRenewed waits until the lease has outlived all the validity that it has now.
func untilRenewed(t *testing.T, lease *redlock.Lease) {
	t.Helper()
	end := lease.Until()
	pollUntil(t, "the old validity has passed", func() bool { return time.Now().After(end) })
	require.NoError(t, lease.Err())
}

// timesRun returns how often a recording master has run an operation.
func timesRun(t *testing.T, m *testbed.Process, op string) (times int) {
	t.Helper()
	entries, err := m.Admin().SlowLogGet(t.Context(), -1).Result()
	require.NoError(t, err)
	for _, entry := range entries {
		if slices.ContainsFunc(entry.Args, func(arg string) bool { return strings.HasPrefix(arg, op) }) {
			times++
		}
	}
	return times
}

// deliverLate lets a trapped operation through, and waits until the master has run it.
func deliverLate(t *testing.T, trap *testbed.Trap, m *testbed.Process, op string) {
	t.Helper()
	before := timesRun(t, m, op)
	trap.Release()
	pollUntil(t, "the straggler has run", func() bool { return timesRun(t, m, op) > before })
}

// logBook collects what a client logs.
type logBook struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBook) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBook) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func (b *logBook) option() redlock.Option {
	return redlock.WithLogger(slog.New(slog.NewTextHandler(b, &slog.HandlerOptions{Level: slog.LevelDebug})))
}

func (b *logBook) has(text string) bool { return strings.Contains(b.String(), text) }
