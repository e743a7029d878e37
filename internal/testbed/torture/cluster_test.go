package torture

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

const clusterMasters = 3

var clusterLayout = ledger.Layout{Cluster: true}

// sharded is the topology of a Redis Cluster with a replica for each master.
type sharded struct {
	*replicated
	cluster *testbed.Cluster
}

func startCluster(t *testing.T) topology { return newSharded(t, maxTTL) }

func newSharded(t *testing.T, stored time.Duration) sharded {
	// On a loaded machine, a shorter timeout fails healthy nodes over in the middle of a migration.
	c := bedtest.Cluster(t, clusterMasters, 1, testbed.WithArgs("--cluster-node-timeout", "2000"))
	rig.AdmitCluster(t, stored, c)
	return sharded{newReplicated(cluster{c}), c}
}

func (c sharded) faults() []fault {
	return append(c.replicated.faults(), fault{"move a slot", c.moveSlot}, fault{"move a slot", c.moveSlot})
}

// moveSlot moves the locks of one tag, and often their ledger ahead of their keys.
func (c sharded) moveSlot(ctx context.Context, s strike) error {
	tag := pick(s.dice, tags...)
	from, err := c.Owner(ctx, tag)
	if err != nil {
		return err
	}
	others := slices.DeleteFunc(slices.Clone(c.cluster.Nodes), func(node *testbed.Member) bool {
		role, _ := testbed.Info(ctx, node, "replication", "role")
		return node == from || role != "master"
	})
	if len(others) == 0 {
		return errors.New("no other master answers")
	}
	slot := clusterLayout.Shard(tag)
	s.aim()
	migration, err := c.cluster.BeginMigration(ctx, slot, pick(s.dice, others...))
	if err == nil && s.oneIn(2) {
		sleep(ctx, s.upTo(maxTTL))
		err = migration.MoveKeys(ctx, clusterLayout.Ledger(slot))
		sleep(ctx, s.upTo(maxTTL))
	}
	if err != nil {
		return err
	}
	return migration.Finish(ctx)
}

// checkClean looks at keys only. An idle client sweeps one slot of each node at most
// twice a second, so an expired field may stay for hours.
func (c sharded) checkClean(ctx context.Context) error {
	for _, node := range c.cluster.Nodes {
		if _, err := onlyLedgers(ctx, node); err != nil {
			return err
		}
	}
	return nil
}

type cluster struct{ *testbed.Cluster }

func (c cluster) url() string {
	return "redis+cluster://" + strings.Join(testbed.FrontAddrs(c.Nodes[:clusterMasters]), ",")
}

func (c cluster) borrow(host *testbed.Member, opts []redlock.Option) (*redlock.Client, io.Closer, error) {
	lent := redis.NewClusterClient(&redis.ClusterOptions{Addrs: testbed.FrontAddrs(c.Nodes), Dialer: host.Dial})
	client, err := redlock.New([]redis.UniversalClient{lent}, opts...)
	return client, lent, err
}

// followers is empty, as a master needs its one replica and both the other masters to be replaced.
func (cluster) followers(dice, *testbed.Member) []*testbed.Member { return nil }
