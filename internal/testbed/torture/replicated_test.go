package torture

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/redlock"
)

// group is a master that fails over by itself: a Sentinel group or a Cluster.
type group interface {
	AddHost() *testbed.Member
	Partition(side ...*testbed.Member) error
	Rejoin()
	AwaitSettled(context.Context) error
	Replica(ctx context.Context, master *testbed.Member) (*testbed.Member, error)
	Failover(ctx context.Context, master *testbed.Member) error
	// Owner returns the server that has the locks with a hash tag.
	Owner(ctx context.Context, tag string) (*testbed.Member, error)

	url() string
	// borrow makes a client from a go-redis client that connects from host.
	borrow(host *testbed.Member, opts []redlock.Option) (*redlock.Client, io.Closer, error)
	// followers returns some members that master can lose with, leaving enough to replace it.
	followers(d dice, master *testbed.Member) []*testbed.Member
}

// replicated is what the topologies of one group share. Client 0 dials a URL and
// reaches both sides of any partition. The others have a host, which is on one side.
type replicated struct {
	group
	hosts   [clients]*testbed.Member
	restore []func() error // undoes the kills and freezes so far
}

func newReplicated(g group) *replicated {
	r := &replicated{group: g}
	for client := 1; client < clients; client++ {
		r.hosts[client] = g.AddHost()
	}
	return r
}

func (r *replicated) dial(ctx context.Context, client int, opts []redlock.Option) (*redlock.Client, io.Closer, error) {
	if host := r.hosts[client]; host != nil {
		return r.borrow(host, opts)
	}
	dialed, err := redlock.Dial(ctx, []string{r.url()}, opts...)
	return dialed, nil, err
}

func (r *replicated) forget(ctx context.Context) error {
	for _, tag := range tags {
		master, err := r.Owner(ctx, tag)
		if err != nil {
			return err
		}
		if err := testbed.Flush(ctx, master); err != nil {
			return err
		}
	}
	return nil
}

func (r *replicated) heal(ctx context.Context) error {
	r.Rejoin()
	var err error
	for _, restore := range r.restore {
		err = errors.Join(err, restore())
	}
	if r.restore = nil; err != nil {
		return err
	}
	return r.AwaitSettled(ctx)
}

// blow is something done to a master. It returns a client that can reach the successor.
type blow func(ctx context.Context, s strike, master *testbed.Member) (observer int, err error)

func (r *replicated) faults() []fault {
	return []fault{
		r.outage("partition", r.partition, whileLocking),
		r.outage("kill", r.killMaster, whileLocking),
		r.outage("freeze", r.freeze, whileLocking),
		r.outage("brief partition", r.partition, briefly),
		r.outage("brief kill", r.killMaster, briefly),
		r.outage("brief freeze", r.freeze, briefly),
		r.outage("manual failover", r.failOver, briefly),
		r.outage("restart empty", restartEmpty, briefly),
		r.outage("kill a replica", r.killReplica, whileLocking),
	}
}

// outage hits the master of some of the names, and returns when it is time to heal.
func (r *replicated) outage(name string, hit blow, last func(context.Context, strike, int) error) fault {
	return fault{name, func(ctx context.Context, s strike) error {
		master, err := r.Owner(ctx, pick(s.dice, tags...))
		if err != nil {
			return err
		}
		// A server that grants is not within 4 s of its promotion, so it may be restarted.
		if err := s.awaitLocking(ctx, 0); err != nil {
			return err
		}
		s.aim()
		observer, err := hit(ctx, s, master)
		if err != nil {
			return err
		}
		return last(ctx, s, observer)
	}}
}

// whileLocking lasts until the observer can lock, and then lets it compete with
// whoever still reaches an old master.
func whileLocking(ctx context.Context, s strike, observer int) error {
	err := s.awaitLocking(ctx, observer)
	sleep(ctx, 2*maxTTL+s.upTo(2*maxTTL))
	return err
}

// briefly ends before, during or just after a failover.
func briefly(ctx context.Context, s strike, _ int) error {
	sleep(ctx, s.upTo(4*time.Second))
	return nil
}

func (r *replicated) partition(_ context.Context, s strike, master *testbed.Member) (int, error) {
	inside := 1 + s.IntN(clients-1)
	outside := 1 + inside%(clients-1)
	return outside, r.Partition(slices.Concat(r.followers(s.dice, master), []*testbed.Member{master, r.hosts[inside]})...)
}

func (r *replicated) kill(victim *testbed.Member, memory testbed.Memory) error {
	r.restore = append(r.restore, func() error { return victim.Restart(memory) })
	return victim.Kill()
}

// killMaster takes no older snapshot, which could hold keys of a slot that has moved away.
func (r *replicated) killMaster(ctx context.Context, s strike, master *testbed.Member) (int, error) {
	if s.oneIn(2) {
		return 0, r.kill(master, testbed.Empty)
	}
	if err := testbed.Snapshot(ctx, master); err != nil {
		return 0, err
	}
	s.aim()
	return 0, r.kill(master, testbed.FromSnapshot)
}

func (r *replicated) freeze(_ context.Context, _ strike, master *testbed.Member) (int, error) {
	r.restore = append(r.restore, master.Resume)
	return 0, master.Pause()
}

func (r *replicated) failOver(ctx context.Context, _ strike, master *testbed.Member) (int, error) {
	return 0, r.Failover(ctx, master)
}

func restartEmpty(_ context.Context, _ strike, master *testbed.Member) (int, error) {
	return 0, master.Restart(testbed.Empty)
}

func (r *replicated) killReplica(ctx context.Context, _ strike, master *testbed.Member) (int, error) {
	replica, err := r.Replica(ctx, master)
	if err != nil {
		return 0, err
	}
	return 0, r.kill(replica, testbed.Empty)
}
