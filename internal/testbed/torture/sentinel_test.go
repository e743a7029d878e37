package torture

import (
	"context"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

// watched is the topology of a master with two replicas and three Sentinels.
type watched struct {
	*replicated
	sentinels []*testbed.Member
}

func startSentinelGroup(t *testing.T) topology { return newWatched(t, maxTTL) }

func newWatched(t *testing.T, stored time.Duration) watched {
	g := bedtest.SentinelGroup(t, 2)
	rig.Admit(t, "", stored, g.Servers[0])
	return watched{newReplicated(sentinelGroup{g}), g.Sentinels}
}

func (w watched) faults() []fault {
	return append(w.replicated.faults(),
		w.outage("kill a Sentinel", w.killSentinel, whileLocking),
		w.outage("kill a Sentinel and the master", w.killSentinelAndMaster, whileLocking))
}

func (w watched) killSentinel(_ context.Context, s strike, _ *testbed.Member) (int, error) {
	return 0, w.kill(pick(s.dice, w.sentinels...), testbed.Empty) // it keeps its configuration
}

func (w watched) killSentinelAndMaster(ctx context.Context, s strike, master *testbed.Member) (int, error) {
	if _, err := w.killSentinel(ctx, s, master); err != nil {
		return 0, err
	}
	return w.killMaster(ctx, s, master)
}

func (w watched) checkClean(ctx context.Context) error {
	master, err := w.Owner(ctx, "")
	if err != nil {
		return err
	}
	return checkSwept(ctx, master)
}

type sentinelGroup struct{ *testbed.SentinelGroup }

func (g sentinelGroup) Owner(ctx context.Context, _ string) (master *testbed.Member, err error) {
	err = testbed.Await(ctx, func() error {
		master, err = g.Master(ctx)
		return err
	})
	return master, err
}

func (g sentinelGroup) url() string {
	return "redis+sentinel://" + strings.Join(testbed.FrontAddrs(g.Sentinels), ",") + "?master_name=" + testbed.SentinelMasterName
}

func (g sentinelGroup) borrow(host *testbed.Member, opts []redlock.Option) (*redlock.Client, io.Closer, error) {
	options := &redis.FailoverOptions{
		MasterName: testbed.SentinelMasterName, SentinelAddrs: testbed.FrontAddrs(g.Sentinels), Dialer: host.Dial,
	}
	lent := redis.NewFailoverClient(options)
	c, err := redlock.New([]redis.UniversalClient{lent}, append(opts, redlock.WithSentinels(lent, options))...)
	return c, lent, err
}

// followers always has a Sentinel, which goes on naming the old master.
func (g sentinelGroup) followers(d dice, master *testbed.Member) []*testbed.Member {
	return []*testbed.Member{pick(d, g.Sentinels...), pick(d, master, pick(d, g.Servers...))}
}
