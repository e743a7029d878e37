package testbed

import (
	"context"
	"fmt"
)

// A Migration is a slot on its way between two masters. Until Finish, the source
// answers ASK for the keys that it lacks.
type Migration struct {
	cluster  *Cluster
	slot     int
	from, to *Member
	toID     string
}

// MoveSlot moves a slot and its keys to another master.
func (c *Cluster) MoveSlot(ctx context.Context, slot int, to *Member) error {
	m, err := c.BeginMigration(ctx, slot, to)
	if err != nil {
		return err
	}
	return m.Finish(ctx)
}

// BeginMigration marks a slot as migrating, and moves no key.
func (c *Cluster) BeginMigration(ctx context.Context, slot int, to *Member) (*Migration, error) {
	from, err := c.slotOwner(ctx, slot, c.Nodes)
	if err != nil {
		return nil, err
	}
	fromID, err := from.clusterID(ctx)
	if err != nil {
		return nil, err
	}
	m := &Migration{cluster: c, slot: slot, from: from, to: to}
	if m.toID, err = to.clusterID(ctx); err != nil {
		return nil, err
	}
	if err := to.cluster(ctx, "SETSLOT", slot, "IMPORTING", fromID); err != nil {
		return nil, err
	}
	return m, from.cluster(ctx, "SETSLOT", slot, "MIGRATING", m.toID)
}

// MoveKeys moves the given keys of the slot.
func (m *Migration) MoveKeys(ctx context.Context, keys ...string) error {
	args := []any{"MIGRATE", loopback, m.to.ports[0].String(), "", 0, patience.Milliseconds()}
	if password := m.to.Admin().Options().Password; password != "" {
		args = append(args, "AUTH", password)
	}
	args = append(args, "KEYS")
	for _, key := range keys {
		args = append(args, key)
	}
	return m.from.Admin().Do(ctx, args...).Err()
}

// Finish moves the remaining keys, hands the slot over, and waits until every node knows.
func (m *Migration) Finish(ctx context.Context) error {
	const batch = 1000
	for {
		keys, err := m.from.Admin().ClusterGetKeysInSlot(ctx, m.slot, batch).Result()
		if err != nil {
			return err
		}
		if len(keys) == 0 {
			break
		}
		if err := m.MoveKeys(ctx, keys...); err != nil {
			return err
		}
	}
	if err := m.to.cluster(ctx, "SETSLOT", m.slot, "NODE", m.toID); err != nil {
		return err
	}
	// The source learns by gossip too, and is a replica by now if that was its last slot.
	_ = m.from.cluster(ctx, "SETSLOT", m.slot, "NODE", m.toID)
	return m.cluster.AwaitOwner(ctx, m.slot, m.to)
}

// AssignSlot gives a slot to a master without its keys, and without a word to its
// owner, as redis-cli --cluster fix does. It does not wait for the other nodes.
func (c *Cluster) AssignSlot(ctx context.Context, slot int, to *Member) error {
	id, err := to.clusterID(ctx)
	if err != nil {
		return err
	}
	if err := to.cluster(ctx, "BUMPEPOCH"); err != nil {
		return err
	}
	return to.cluster(ctx, "SETSLOT", slot, "NODE", id)
}

// AwaitOwner waits until every node places a slot on owner.
func (c *Cluster) AwaitOwner(ctx context.Context, slot int, owner *Member) error {
	return c.awaitAll(ctx, func(node *Member) error {
		named, err := c.slotOwner(ctx, slot, []*Member{node})
		if err == nil && named != owner {
			err = fmt.Errorf("%s still places slot %d on %s", node.Addr(), slot, named.Addr())
		}
		return err
	})
}
