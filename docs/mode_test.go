package docs_test

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
	"github.com/quorate/quorate/redlock/redlocktest"
)

// These tests run the settings of guides/mode.md on the deployments that they are meant for.

const password = "secret"

// settings are those of one deployment, with the test's own servers in place of the page's hosts.
type settings struct {
	t       *testing.T
	masters []string
	options []redlock.Option
}

// pointedAt takes pairs of a text in the page's addresses, and what stands in its place.
func pointedAt(t *testing.T, masters []string, options []redlock.Option, pairs ...string) settings {
	t.Helper()
	list := strings.Join(masters, " ")
	for i := 0; i < len(pairs); i += 2 {
		require.Contains(t, list, pairs[i], "a host of the page would be dialled")
	}
	list = strings.NewReplacer(pairs...).Replace(list)
	return settings{t, strings.Fields(list), append(options, redlock.WithLogger(slog.New(slog.DiscardHandler)))}
}

func (s settings) skipFirstQuarantine() { redlocktest.Prepare(s.t, s.masters, s.options...) }

func (s settings) dial() *redlock.Client {
	s.t.Helper()
	ctx, masters, options := s.t.Context(), s.masters, s.options
	client, err := redlock.Dial(ctx, masters, options...)
	require.NoError(s.t, err)
	s.t.Cleanup(func() { require.NoError(s.t, client.Close()) })
	return client
}

// requireLocksWithNoQuarantine has one new client take a name and another be refused it. The
// wait allows for a busy machine, and is shorter than any quarantine.
func (s settings) requireLocksWithNoQuarantine(name string, opts ...redlock.LockOption) {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), 8*time.Second)
	defer cancel()
	lease, err := s.dial().Lock(ctx, name, opts...)
	require.NoError(s.t, err)
	_, err = s.dial().TryLock(ctx, name, opts...)
	require.ErrorIs(s.t, err, redlock.ErrHeld)
	require.NoError(s.t, lease.Unlock(ctx))
}

// requireOnlyBestEffortLocks checks the state after a crash: strict locks pause, and others go on.
func (s settings) requireOnlyBestEffortLocks() {
	s.t.Helper()
	s.requireLocksWithNoQuarantine("fenced", redlock.BestEffort())
	_, err := s.dial().TryLock(s.t.Context(), "charge")
	require.ErrorIs(s.t, err, redlock.ErrNoQuorum)
}

func TestSettingsForALaptop(t *testing.T) {
	t.Parallel()
	masters := []string{"localhost:6379"}
	options := []redlock.Option{redlock.WithBestEffort()}

	server := bedtest.Master(t)
	s := pointedAt(t, masters, options, "localhost:6379", server.Addr())
	s.requireLocksWithNoQuarantine("job")
	require.NoError(t, server.Restart(testbed.Empty))
	s.requireLocksWithNoQuarantine("job")
}

func TestSettingsForAManagedPrimary(t *testing.T) {
	t.Parallel()
	masters := []string{"rediss://primary.example.com:6379"}
	options := []redlock.Option{redlock.WithPassword(password), redlock.WithBestEffort()}

	group := bedtest.Group(t, 1, testbed.WithTLS(), testbed.WithPassword(password))
	address := bedtest.Proxy(t, group.Primary.TLSAddr())
	trustingIt := append(options, redlock.WithTLS(group.Primary.TLSConfig()))
	s := pointedAt(t, masters, trustingIt, "primary.example.com:6379", address.Addr())
	s.requireLocksWithNoQuarantine("job")

	require.NoError(t, group.Primary.Kill())
	heir, err := group.Elect(t.Context())
	require.NoError(t, err)
	address.Retarget(heir.TLSAddr())
	trustingHeir := append(options, redlock.WithTLS(heir.TLSConfig()))
	pointedAt(t, masters, trustingHeir, "primary.example.com:6379", address.Addr()).requireLocksWithNoQuarantine("job")
}

func TestStrictSettingsForAManagedPrimary(t *testing.T) {
	t.Parallel()
	masters := []string{"rediss://primary.example.com:6379"}
	options := []redlock.Option{redlock.WithPassword(password), redlock.WithAddressLag(30 * time.Second)}

	group := bedtest.Group(t, 1, testbed.WithTLS(), testbed.WithPassword(password))
	options = append(options, redlock.WithTLS(group.Primary.TLSConfig()))
	s := pointedAt(t, masters, options, "primary.example.com:6379", group.Primary.TLSAddr())
	s.skipFirstQuarantine()
	s.requireLocksWithNoQuarantine("charge")
	require.NoError(t, group.Replicas[0].Kill())
	s.requireLocksWithNoQuarantine("charge")
}

func TestSettingsForSentinel(t *testing.T) {
	t.Parallel()
	masters := []string{"redis+sentinel://s1:26379,s2:26379,s3:26379?master_name=mymaster"}
	options := []redlock.Option{redlock.WithPassword(password)}

	group := bedtest.SentinelGroup(t, 1, testbed.WithPassword(password))
	sentinels := strings.Join(testbed.FrontAddrs(group.Sentinels), ",")
	s := pointedAt(t, masters, options, "s1:26379,s2:26379,s3:26379", sentinels, "mymaster", testbed.SentinelMasterName)
	s.skipFirstQuarantine()
	s.requireLocksWithNoQuarantine("charge")

	require.NoError(t, group.Servers[0].Kill())
	_, err := group.AwaitFailover(rig.Context(t), group.Servers[0])
	require.NoError(t, err)
	s.requireOnlyBestEffortLocks()
}

func TestSettingsForACluster(t *testing.T) {
	t.Parallel()
	masters := []string{"redis+cluster://n1:6379,n2:6379,n3:6379"}
	options := []redlock.Option{redlock.WithPassword(password), redlock.WithPrefix("{locks}:")}

	cluster := bedtest.Cluster(t, 3, 1, testbed.WithPassword(password))
	nodes := strings.Join(testbed.FrontAddrs(cluster.Nodes[:3]), ",")
	s := pointedAt(t, masters, options, "n1:6379,n2:6379,n3:6379", nodes)
	s.skipFirstQuarantine()
	s.requireLocksWithNoQuarantine("account:1", redlock.Together("account:2"))

	ctx := rig.Context(t)
	slot, err := cluster.Slot(ctx, "{locks}:")
	require.NoError(t, err)
	owner, err := cluster.Owner(ctx, "{locks}:")
	require.NoError(t, err)
	require.NoError(t, owner.Kill())
	_, err = cluster.AwaitFailover(ctx, slot, owner)
	require.NoError(t, err)
	s.requireOnlyBestEffortLocks()
}

func TestSettingsForThreeMasters(t *testing.T) {
	t.Parallel()
	masters := []string{"locks-1:6379", "locks-2:6379", "locks-3:6379"}
	options := []redlock.Option{redlock.WithPassword(password)}

	servers := bedtest.Masters(t, 3, testbed.WithPassword(password))
	s := pointedAt(t, masters, options,
		"locks-1:6379", servers[0].Addr(), "locks-2:6379", servers[1].Addr(), "locks-3:6379", servers[2].Addr())
	s.skipFirstQuarantine()
	s.requireLocksWithNoQuarantine("charge")
	require.NoError(t, servers[0].Kill())
	s.requireLocksWithNoQuarantine("charge")
	require.NoError(t, servers[0].Restart(testbed.Empty))
	s.requireLocksWithNoQuarantine("charge")
}
