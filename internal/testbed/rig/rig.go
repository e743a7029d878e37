// Package rig gives a test real masters that can vote at once, and clients for them.
package rig

import (
	"context"
	"log/slog"
	"net"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/fresh"
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/redlock"
)

// Patience bounds every wait that is expected to end.
const Patience = 30 * time.Second

// Rig is the masters of one test.
type Rig struct {
	Masters []*testbed.Process
	MaxTTL  time.Duration
	t       testing.TB
}

// New starts n masters that store maxTTL and have no quarantine to wait out.
func New(t testing.TB, n int, maxTTL time.Duration, opts ...testbed.Option) *Rig {
	t.Helper()
	r := Fresh(t, n, maxTTL, opts...)
	Admit(t, "", maxTTL, r.Masters...)
	return r
}

// Fresh starts n masters that no client has seen.
func Fresh(t testing.TB, n int, maxTTL time.Duration, opts ...testbed.Option) *Rig {
	t.Helper()
	return &Rig{Masters: bedtest.Masters(t, n, opts...), MaxTTL: maxTTL, t: t}
}

// Admit lets servers that the test has just started vote at once, under a prefix.
func Admit[N testbed.Node](t testing.TB, prefix string, maxTTL time.Duration, nodes ...N) {
	t.Helper()
	for _, node := range nodes {
		require.NoError(t, fresh.SkipQuarantine(t.Context(), node.Admin(), ledger.Layout{Prefix: prefix}, maxTTL))
	}
}

// Addrs returns the masters' addresses.
func (r *Rig) Addrs() []string { return testbed.Addrs(r.Masters) }

// Client returns a new client that reaches the masters directly.
func (r *Rig) Client(opts ...redlock.Option) *redlock.Client {
	r.t.Helper()
	return Dial(r.t, r.Addrs(), r.MaxTTL, opts...)
}

// Proxied returns a new client with a proxy of its own to each master.
func (r *Rig) Proxied(opts ...redlock.Option) (*redlock.Client, []*testbed.Proxy) {
	r.t.Helper()
	links := bedtest.Proxies(r.t, r.Masters)
	return Dial(r.t, testbed.Addrs(links), r.MaxTTL, opts...), links
}

// Through returns a new client that knows the masters by their own addresses, and reaches each
// through its link. Unlike a Proxied one, it can tell that a master which it has never reached
// is the one that other clients list.
func (r *Rig) Through(links []*testbed.Proxy, opts ...redlock.Option) *redlock.Client {
	r.t.Helper()
	var borrowed []redis.UniversalClient
	for i, addr := range r.Addrs() {
		dial := func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, links[i].Addr())
		}
		client := redis.NewClient(&redis.Options{Addr: addr, Dialer: dial, MaxRetries: -1, DialerRetries: 1})
		r.t.Cleanup(func() { _ = client.Close() })
		borrowed = append(borrowed, client)
	}
	defaults := []redlock.Option{redlock.WithMaxTTL(r.MaxTTL), redlock.WithLogger(slog.New(slog.DiscardHandler))}
	client, err := redlock.New(borrowed, append(defaults, opts...)...)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { require.NoError(r.t, client.Close()) })
	return client
}

// Dial returns a client that logs nothing, and is closed when the test ends.
func Dial(t testing.TB, urls []string, maxTTL time.Duration, opts ...redlock.Option) *redlock.Client {
	t.Helper()
	defaults := []redlock.Option{redlock.WithMaxTTL(maxTTL), redlock.WithLogger(slog.New(slog.DiscardHandler))}
	client, err := redlock.Dial(t.Context(), urls, append(defaults, opts...)...)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, client.Close()) })
	return client
}

// Context returns a context that ends after Patience, or with the test.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	t.Cleanup(cancel)
	return ctx
}
