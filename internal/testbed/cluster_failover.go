package testbed

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// AwaitSettled waits until every node is up and unsuspected, all agree on who
// follows whom, and the replicas are in sync.
func (c *Cluster) AwaitSettled(ctx context.Context) error {
	return Await(ctx, func() error {
		first, err := c.leaders(ctx, c.Nodes[0])
		if err != nil {
			return err
		}
		for _, node := range c.Nodes {
			if view, err := c.leaders(ctx, node); err != nil {
				return err
			} else if !maps.Equal(view, first) {
				return fmt.Errorf("%s and %s disagree on the replicas", node.Addr(), c.Nodes[0].Addr())
			}
			if master := first[node]; master != nil {
				if err := node.follows(ctx, master); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// leaders maps each replica to its master, if observer sees a healthy Cluster.
func (c *Cluster) leaders(ctx context.Context, observer *Member) (map[*Member]*Member, error) {
	view, err := observer.Admin().ClusterNodes(ctx).Result()
	if err != nil {
		return nil, err
	}
	if strings.Contains(view, "fail") || strings.Contains(view, "disconnected") || observer.clusterUp(ctx) != nil {
		return nil, fmt.Errorf("%s misses a node or a slot:\n%s", observer.Addr(), view)
	}
	byID, masterIDs := map[string]*Member{}, map[*Member]string{}
	for line := range strings.Lines(view) {
		fields := strings.Fields(line) // id, address@bus, flags, master's id, ...
		addr, _, _ := strings.Cut(fields[1], "@")
		node, err := announcedAt(c.Nodes, addr)
		if err != nil {
			return nil, err
		}
		byID[fields[0]], masterIDs[node] = node, fields[3]
	}
	leaders := map[*Member]*Member{}
	for node, id := range masterIDs {
		leaders[node] = byID[id]
	}
	return leaders, nil
}

// Replica returns a node that is in sync with master.
func (c *Cluster) Replica(ctx context.Context, master *Member) (*Member, error) {
	return awaitReplica(ctx, c.Nodes, master)
}

// Failover has a replica of master take over by CLUSTER FAILOVER, and waits until it has.
func (c *Cluster) Failover(ctx context.Context, master *Member) error {
	const attempt = 5 * time.Second // after which Redis drops a manual failover
	replica, err := c.Replica(ctx, master)
	if err != nil {
		return err
	}
	return Await(ctx, func() error {
		// A repeat is refused if the last attempt succeeded just too late.
		if err := replica.cluster(ctx, "FAILOVER"); err != nil && !redis.HasErrorPrefix(err, "You should send") {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, attempt)
		defer cancel()
		return awaitInfo(ctx, replica, "replication", "role", "master")
	})
}

// Seize has a replica take over without its master's consent, and waits until it
// serves. The mode is FORCE, which holds an election, or TAKEOVER, which does not.
func (c *Cluster) Seize(ctx context.Context, replica *Member, mode string) error {
	if err := replica.cluster(ctx, "FAILOVER", mode); err != nil {
		return err
	}
	if err := awaitInfo(ctx, replica, "replication", "role", "master"); err != nil {
		return err
	}
	return Await(ctx, func() error { return replica.clusterUp(ctx) })
}
