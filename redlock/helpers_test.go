package redlock_test

import (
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

var (
	// patient keeps a round from timing out before the test does.
	patient = redlock.WithRoundTimeout(longTTL)
	// wideDrift leaves a quarter of the TTL between the end of validity and expiry.
	wideDrift = redlock.WithDriftFactor(0.25)
	// recording makes a server keep its commands, for timesRun.
	recording = testbed.WithArgs("--slowlog-log-slower-than", "0", "--slowlog-max-len", "100000")
)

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
	return r.Through(links), links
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

func patientClients(r *rig.Rig, n int) (clients []*redlock.Client) {
	for range n {
		clients = append(clients, r.Client(patient))
	}
	return clients
}

func eachLink(links []*testbed.Proxy, do func(*testbed.Proxy)) {
	for _, link := range links {
		do(link)
	}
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
