// Package bedtest wraps package testbed for tests: each helper fails the test on
// an error, and closes what it started when the test ends.
package bedtest

import (
	"io"
	"testing"

	"github.com/quorate/quorate/internal/testbed"
)

// Master starts one server.
func Master(t testing.TB, opts ...testbed.Option) *testbed.Process {
	t.Helper()
	return Masters(t, 1, opts...)[0]
}

// Masters starts n independent servers.
func Masters(t testing.TB, n int, opts ...testbed.Option) []*testbed.Process {
	t.Helper()
	nodes, err := testbed.StartN(n, opts...)
	own(t, err, nodes...)
	return nodes
}

// Proxy starts a proxy to addr.
func Proxy(t testing.TB, addr string) *testbed.Proxy {
	t.Helper()
	proxy, err := testbed.NewProxy(addr)
	own(t, err, proxy)
	return proxy
}

// Proxies starts a proxy to each node: the links of one client.
func Proxies[N testbed.Node](t testing.TB, nodes []N) []*testbed.Proxy {
	t.Helper()
	proxies := make([]*testbed.Proxy, len(nodes))
	for i, node := range nodes {
		proxies[i] = Proxy(t, node.Addr())
	}
	return proxies
}

// Replica starts a server that follows primary, and returns it in sync, with the
// link that it replicates through.
func Replica(t testing.TB, primary testbed.Node, opts ...testbed.Option) (*testbed.Process, *testbed.Proxy) {
	t.Helper()
	replica, link := Master(t, opts...), Proxy(t, primary.Addr())
	must(t, testbed.ReplicaOf(t.Context(), replica, link))
	must(t, testbed.AwaitReplicated(t.Context(), primary, replica))
	return replica, link
}

// Group starts a primary and its replicas.
func Group(t testing.TB, replicas int, opts ...testbed.Option) *testbed.Group {
	t.Helper()
	group, err := testbed.StartGroup(t.Context(), replicas, opts...)
	own(t, err, group)
	return group
}

// SentinelGroup starts a master, its replicas and three Sentinels.
func SentinelGroup(t testing.TB, replicas int, opts ...testbed.Option) *testbed.SentinelGroup {
	t.Helper()
	group, err := testbed.StartSentinelGroup(t.Context(), replicas, opts...)
	own(t, err, group)
	return group
}

// Cluster starts a Redis Cluster with that many replicas for each master.
func Cluster(t testing.TB, masters, replicas int, opts ...testbed.Option) *testbed.Cluster {
	t.Helper()
	cluster, err := testbed.StartCluster(t.Context(), masters, replicas, opts...)
	own(t, err, cluster)
	return cluster
}

// Addrs lists the addresses of nodes or proxies.
func Addrs[T interface{ Addr() string }](items []T) []string { return testbed.Addrs(items) }

func own[T io.Closer](t testing.TB, err error, items ...T) {
	t.Helper()
	must(t, err)
	t.Cleanup(func() {
		if err := testbed.CloseAll(items); err != nil {
			t.Errorf("testbed clean-up: %v", err)
		}
	})
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("testbed: %v", err)
	}
}
