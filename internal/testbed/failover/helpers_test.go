package failover

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/container"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

const (
	lockName = "job"
	// shortTTL is the MaxTTL of tests that wait for leases and quarantines to end.
	shortTTL = 3 * time.Second
	// longTTL outlasts any test, so a lease stays valid however slow Docker is.
	longTTL = 10 * time.Minute
)

// deployment is one test's masters, each in a container.
type deployment struct {
	t       *testing.T
	bed     *container.Bed
	masters []*container.Node
	maxTTL  time.Duration
}

// deploy starts n masters that can vote at once, and marks the test as parallel.
func deploy(t *testing.T, n int, maxTTL time.Duration) *deployment {
	t.Helper()
	t.Parallel()
	bed := container.Require(t)
	d := &deployment{t: t, bed: bed, masters: bed.Masters(n), maxTTL: maxTTL}
	rig.Admit(t, "", maxTTL, d.masters...)
	// The ledgers learn who all the masters are, as later clients may reach only some, by other addresses.
	founder := d.client()
	require.NoError(t, founder.Ready(rig.Context(t)))
	require.NoError(t, founder.Close())
	return d
}

// client returns a new client, which knows nothing of earlier faults.
func (d *deployment) client(opts ...redlock.Option) *redlock.Client {
	d.t.Helper()
	return d.clientAt(testbed.Addrs(d.masters), opts...)
}

func (d *deployment) clientAt(addrs []string, opts ...redlock.Option) *redlock.Client {
	d.t.Helper()
	return rig.Dial(d.t, addrs, d.maxTTL, append(opts, redlock.WithRoundTimeout(2*time.Second))...)
}

// proxiedClient returns a new client, and its own link to each master.
func (d *deployment) proxiedClient() (*redlock.Client, []*testbed.Proxy) {
	d.t.Helper()
	links := bedtest.Proxies(d.t, d.masters)
	return d.clientAt(testbed.Addrs(links)), links
}

// silence drops all traffic on the links, with no error to tell of it.
func silence(links []*testbed.Proxy) {
	for _, link := range links {
		link.Blackhole()
	}
}

// lockOnBareMajority takes the lock with votes from the first majority alone. If
// the first master forgets its vote, it and the rest are a majority for a rival.
func (d *deployment) lockOnBareMajority() *redlock.Lease {
	d.t.Helper()
	client, links := d.proxiedClient()
	silence(links[len(links)/2+1:])
	return lock(d.t, client)
}

// replicate gives a master a replica that has all its data.
func (d *deployment) replicate(primary *container.Node) *container.Node {
	d.t.Helper()
	replica := d.bed.Masters(1)[0]
	require.NoError(d.t, testbed.ReplicaOf(d.t.Context(), replica, primary))
	return replica
}

// each applies a fault to all nodes at once.
func each(t *testing.T, nodes []*container.Node, fault func(*container.Node) error) {
	t.Helper()
	errs := make([]error, len(nodes))
	var wg sync.WaitGroup
	for i, node := range nodes {
		wg.Go(func() { errs[i] = fault(node) })
	}
	wg.Wait()
	require.NoError(t, errors.Join(errs...))
}

func restartEmpty(node *container.Node) error { return node.Restart(testbed.Empty) }

func restartFromSnapshot(node *container.Node) error { return node.Restart(testbed.FromSnapshot) }

func lock(t *testing.T, client *redlock.Client, opts ...redlock.LockOption) *redlock.Lease {
	t.Helper()
	lease, err := client.Lock(rig.Context(t), lockName, opts...)
	require.NoError(t, err)
	return lease
}

// requireRefused tries the lock, and returns the error, which has this verdict.
func requireRefused(t *testing.T, client *redlock.Client, verdict error) error {
	t.Helper()
	_, err := client.TryLock(t.Context(), lockName)
	require.ErrorIs(t, err, verdict)
	return err
}

// requireOneHolder checks that a rival who reaches enough masters to win is kept
// out by a quarantine, while the holder's lease is valid.
func requireOneHolder(t *testing.T, holder *redlock.Lease, rival *redlock.Client) {
	t.Helper()
	_, err := rival.Lock(t.Context(), lockName, redlock.WaitAtMost(time.Second))
	require.NoError(t, holder.Err())
	require.Error(t, err, "two holders")
	awaitState(t, rival, redlock.Quarantined, 0)
}

// awaitState waits until a client sees the master with this index in a state.
func awaitState(t *testing.T, client *redlock.Client, want redlock.MasterState, index int) {
	t.Helper()
	require.NoError(t, testbed.Await(t.Context(), func() error {
		status, err := client.Status(t.Context())
		if err == nil && status.Masters[index].State != want {
			time.Sleep(50 * time.Millisecond) // spares the CPU
			err = fmt.Errorf("master %d is not %s: %+v", index, want, status.Masters[index])
		}
		return err
	}))
}

// awaitVotes waits until the holder's vote stands on n masters that can vote.
func awaitVotes(t *testing.T, client *redlock.Client, n int) {
	t.Helper()
	require.NoError(t, testbed.Await(t.Context(), func() error {
		info, err := client.Inspect(t.Context(), lockName)
		if err == nil && (len(info.Holders) != 1 || len(info.Holders[0].Masters) != n) {
			time.Sleep(50 * time.Millisecond) // spares the CPU
			err = fmt.Errorf("no holder has %d votes: %+v", n, info)
		}
		return err
	}))
}

// awaitLoss waits until a lease's context ends with ErrLost.
func awaitLoss(t *testing.T, lease *redlock.Lease) {
	t.Helper()
	select {
	case <-lease.Context().Done():
	case <-rig.Context(t).Done():
	}
	require.ErrorIs(t, context.Cause(lease.Context()), redlock.ErrLost)
}

// requireSuccession waits for the lock, and checks that the old lease had ended
// by then and has the lower token.
func requireSuccession(t *testing.T, old *redlock.Lease, rival *redlock.Client) *redlock.Lease {
	t.Helper()
	next := lock(t, rival)
	require.ErrorIs(t, old.Err(), redlock.ErrLost, "two holders")
	require.Greater(t, next.Token(), old.Token())
	return next
}
