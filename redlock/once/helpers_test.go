package once_test

import (
	"context"
	"errors"
	"flag"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
	"github.com/quorate/quorate/redlock/once"
)

const (
	key = "mail:2027-01-02"
	// longTTL is above rig.Patience, so no wait is ended by an expiry, or by a look that is merely due.
	longTTL  = time.Minute
	shortTTL = time.Second
)

var errBroken = errors.New("the mail server is down")

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "8") // the tests mostly wait; the command line may still override it
	m.Run()
}

// eachDeployment runs a test in both modes and on a Cluster.
func eachDeployment(t *testing.T, test func(t *testing.T, newClient func() *redlock.Client)) {
	t.Parallel()
	t.Run("strict", func(t *testing.T) {
		t.Parallel()
		masters := rig.New(t, 3, longTTL)
		test(t, func() *redlock.Client { return masters.Client() })
	})
	t.Run("best effort", func(t *testing.T) {
		t.Parallel()
		masters := rig.Fresh(t, 1, longTTL)
		test(t, func() *redlock.Client { return masters.Client(redlock.WithBestEffort()) })
	})
	t.Run("Cluster", func(t *testing.T) {
		t.Parallel()
		cluster := bedtest.Cluster(t, 2, 0, testbed.WithArgs("--cluster-node-timeout", "30000"))
		rig.AdmitCluster(t, longTTL, cluster)
		url := "redis+cluster://" + strings.Join(testbed.FrontAddrs(cluster.Nodes), ",")
		test(t, func() *redlock.Client { return rig.Dial(t, []string{url}, longTTL) })
	})
}

func succeed(context.Context) error { return nil }

// job runs until the test gives it a result.
type job struct {
	runs    atomic.Int32
	started chan struct{}
	results chan error
}

func newJob() *job { return &job{started: make(chan struct{}, 16), results: make(chan error, 1)} }

func (j *job) run(ctx context.Context) error {
	j.runs.Add(1)
	j.started <- struct{}{}
	select {
	case err := <-j.results:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (j *job) awaitStart(t testing.TB) {
	t.Helper()
	select {
	case <-j.started:
	case <-time.After(rig.Patience):
		t.Fatal("the job did not start")
	}
}

// call is a Do that runs in the background, for rig.Patience at most.
type call struct {
	done chan struct{} // closed once the rest is set
	ran  bool
	err  error
}

func start(t testing.TB, client *redlock.Client, job func(context.Context) error, opts ...once.Option) *call {
	c, ctx := &call{done: make(chan struct{})}, rig.Context(t)
	go func() {
		defer close(c.done)
		c.ran, c.err = once.Do(ctx, client, key, job, opts...)
	}()
	return c
}

func (c *call) hasReturned() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

func (c *call) wait() error {
	<-c.done
	return c.err
}

func (c *call) succeeds(t testing.TB) (ran bool) {
	t.Helper()
	require.NoError(t, c.wait())
	return c.ran
}

func awaitWaiters(t testing.TB, client *redlock.Client, n int) {
	t.Helper()
	require.Eventually(t, func() bool {
		info, _ := client.Inspect(t.Context(), key)
		return info.Waiters >= n
	}, rig.Patience, 5*time.Millisecond)
}

func holderOf(t testing.TB, client *redlock.Client) redlock.Holder {
	t.Helper()
	info, err := client.Inspect(t.Context(), key)
	require.NoError(t, err)
	require.Len(t, info.Holders, 1)
	return info.Holders[0]
}

func cut(links []*testbed.Proxy) {
	for _, link := range links {
		link.Cut()
	}
}

func heal(links []*testbed.Proxy) {
	for _, link := range links {
		link.Heal()
	}
}

// forget takes the record from masters, as a restart would, but with no quarantine to wait out.
func forget(t testing.TB, masters ...*testbed.Process) {
	t.Helper()
	for _, master := range masters {
		require.NoError(t, master.Admin().FlushAll(t.Context()).Err())
	}
	rig.Admit(t, "", longTTL, masters...)
}
