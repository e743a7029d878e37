package testbed

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
)

const slotCount = 16384

// A Cluster is a Redis Cluster with a node timeout of one second. Its methods
// that change the membership or move slots are for one goroutine at a time, and
// need every node to be up.
type Cluster struct {
	topology
	// Nodes holds the first masters, then their replicas, then added nodes.
	Nodes []*Member

	opts []Option
}

// StartCluster spreads the slots evenly over masters, gives each that many
// replicas, and returns once every node agrees and the replicas are in sync.
func StartCluster(ctx context.Context, masters, replicas int, opts ...Option) (*Cluster, error) {
	if masters < 1 || replicas < 0 {
		return nil, fmt.Errorf("a cluster cannot have %d masters with %d replicas each", masters, replicas)
	}
	c := &Cluster{opts: opts}
	if err := c.start(ctx, masters, replicas); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context, masters, replicas int) (err error) {
	if c.Nodes, err = StartAll(masters*(1+replicas), c.startNode); err != nil {
		return err
	}
	for i, node := range c.Nodes {
		// Distinct epochs spare the nodes from settling collisions first.
		err = node.cluster(ctx, "SET-CONFIG-EPOCH", i+1)
		if err == nil && i < masters {
			err = node.cluster(ctx, "ADDSLOTSRANGE", i*slotCount/masters, (i+1)*slotCount/masters-1)
		}
		if err != nil {
			return err
		}
	}
	if err := c.introduce(ctx, c.Nodes[1:]...); err != nil {
		return err
	}
	for i, replica := range c.Nodes[masters:] {
		if err := c.Replicate(ctx, replica, c.Nodes[i%masters]); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) startNode() (*Member, error) {
	return c.startMember(func(m *Member) (_ []Option, err error) {
		if m.busPort, err = ReservePort(); err != nil {
			return nil, err
		}
		bus, err := m.addProxy(m.busPort.Addr())
		if err != nil {
			return nil, err
		}
		opts := c.opts
		if newSettings(opts).issuer != nil {
			opts = append(slices.Clip(opts), WithArgs("--tls-cluster", "yes", "--cluster-announce-tls-port", m.Front.port.String()))
		}
		return append([]Option{WithArgs(
			"--cluster-enabled", "yes", "--cluster-node-timeout", "1000", "--cluster-port", m.busPort.String(),
			"--cluster-announce-ip", loopback, "--cluster-announce-port", m.Front.port.String(),
			"--cluster-announce-bus-port", bus.port.String(),
		)}, opts...), nil
	})
}

// introduce has the newcomers meet every node, and waits until all agree.
func (c *Cluster) introduce(ctx context.Context, newcomers ...*Member) error {
	for _, newcomer := range newcomers {
		for _, node := range c.Nodes[:slices.Index(c.Nodes, newcomer)] {
			if err := newcomer.cluster(ctx, "MEET", loopback, node.Front.port.String(), node.proxies[1].port.String()); err != nil {
				return err
			}
		}
	}
	return c.awaitAll(ctx, func(node *Member) error {
		view, err := node.Admin().ClusterNodes(ctx).Result()
		if err != nil {
			return err
		}
		if strings.Count(view, "\n") != len(c.Nodes) || strings.Contains(view, "handshake") {
			return fmt.Errorf("%s knows only:\n%s", node.Addr(), view)
		}
		return node.clusterUp(ctx)
	})
}

func (c *Cluster) awaitAll(ctx context.Context, try func(*Member) error) error {
	for _, node := range c.Nodes {
		if err := Await(ctx, func() error { return try(node) }); err != nil {
			return err
		}
	}
	return nil
}

// AddNode joins a master with no slots.
func (c *Cluster) AddNode(ctx context.Context) (*Member, error) {
	node, err := c.startNode()
	if err != nil {
		return nil, err
	}
	c.Nodes = append(c.Nodes, node)
	return node, c.introduce(ctx, node)
}

// Replicate makes a node with no slots follow master, and waits until it could take over.
func (c *Cluster) Replicate(ctx context.Context, replica, master *Member) error {
	id, err := master.clusterID(ctx)
	if err != nil {
		return err
	}
	if err := replica.cluster(ctx, "REPLICATE", id); err != nil {
		return err
	}
	if err := awaitInfo(ctx, replica, "replication", "master_link_status", "up"); err != nil {
		return err
	}
	return c.awaitAll(ctx, func(node *Member) error {
		known, err := node.Admin().Do(ctx, "CLUSTER", "REPLICAS", id).StringSlice()
		if err == nil && !strings.Contains(strings.Join(known, "\n"), replica.Front.Addr()+"@") {
			err = fmt.Errorf("%s does not know the replica %s", node.Addr(), replica.Addr())
		}
		return err
	})
}

// RemoveNode stops a node that has no slots and no replicas, and has the others forget it.
func (c *Cluster) RemoveNode(ctx context.Context, node *Member) error {
	id, err := node.clusterID(ctx)
	if err != nil {
		return err
	}
	ranges, err := node.slotRanges(ctx)
	if err != nil {
		return err
	}
	for _, r := range ranges {
		if r.Nodes[0].ID == id {
			return fmt.Errorf("%s still serves slot %d", node.Addr(), r.Start)
		}
	}
	c.Nodes = c.Without(node).Nodes
	errs := []error{node.Close()}
	for _, other := range c.Nodes {
		errs = append(errs, other.cluster(ctx, "FORGET", id))
	}
	return errors.Join(errs...)
}

// Without returns the Cluster less one node, so that slots can be moved among the
// rest with no wait for it. It owns no node, and needs no Close.
func (c *Cluster) Without(node *Member) *Cluster {
	return &Cluster{Nodes: slices.DeleteFunc(slices.Clone(c.Nodes), func(m *Member) bool { return m == node })}
}

// Slot returns the slot of key, as the first node that answers computes it.
func (c *Cluster) Slot(ctx context.Context, key string) (slot int, err error) {
	for _, node := range c.Nodes {
		if slot, err = node.Admin().Do(ctx, "CLUSTER", "KEYSLOT", key).Int(); err == nil {
			break
		}
	}
	return slot, err
}

// Owner returns the master that serves key, according to the first node that
// answers. A paused node delays it until ctx ends.
func (c *Cluster) Owner(ctx context.Context, key string) (*Member, error) {
	slot, err := c.Slot(ctx, key)
	if err != nil {
		return nil, err
	}
	return c.slotOwner(ctx, slot, c.Nodes)
}

func (c *Cluster) slotOwner(ctx context.Context, slot int, observers []*Member) (*Member, error) {
	errs := []error{fmt.Errorf("no node names an owner of slot %d", slot)}
	for _, node := range observers {
		ranges, err := node.slotRanges(ctx)
		errs = append(errs, err)
		for _, r := range ranges {
			if r.Start <= slot && slot <= r.End {
				return announcedAt(c.Nodes, r.Nodes[0].Addr)
			}
		}
	}
	return nil, errors.Join(errs...)
}

// AwaitFailover waits until a master other than old serves slot, and returns it.
// It never asks old, which may be dead, paused or partitioned.
func (c *Cluster) AwaitFailover(ctx context.Context, slot int, old *Member) (*Member, error) {
	others := c.Without(old).Nodes
	return awaitSuccessor(ctx, old, func() (*Member, error) {
		owner, err := c.slotOwner(ctx, slot, others)
		if err != nil || owner == old {
			return owner, err
		}
		return owner, owner.clusterUp(ctx)
	})
}

func (m *Member) cluster(ctx context.Context, args ...any) error {
	if err := m.Admin().Do(ctx, append([]any{"CLUSTER"}, args...)...).Err(); err != nil {
		return fmt.Errorf("CLUSTER %v on %s: %w", args, m.Addr(), err)
	}
	return nil
}

func (m *Member) slotRanges(ctx context.Context) ([]redis.ClusterSlot, error) {
	return m.Admin().ClusterSlots(ctx).Result() //nolint:staticcheck // Cluster clients route by this view.
}

func (m *Member) clusterID(ctx context.Context) (string, error) {
	return m.Admin().Do(ctx, "CLUSTER", "MYID").Text()
}

func (m *Member) clusterUp(ctx context.Context) error {
	info, err := m.Admin().ClusterInfo(ctx).Result()
	if err == nil && !strings.Contains(info, "cluster_state:ok") {
		err = fmt.Errorf("the cluster is down on %s", m.Addr())
	}
	return err
}
