package master

import (
	"context"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/server"
)

// Borders returns those of some slots that lie next to one of another node.
func (m *Master) Borders(slots []int) (borders []int) {
	c, isCluster := m.topology.(*cluster)
	if !isCluster {
		return nil
	}
	for _, slot := range slots {
		before, after := max(slot-1, 0), min(slot+1, len(c.owners)-1)
		owner := c.owners[slot].Load()
		if owner != c.owners[before].Load() || owner != c.owners[after].Load() {
			borders = append(borders, slot)
		}
	}
	return borders
}

// Glance compares a Cluster's ledgers, at a small part of the cost of probing them. It only
// chooses which to probe: no vote rests on it. It is for one goroutine, which must close it.
type Glance struct {
	master  *Master
	clients map[string]*redis.Client // by address
}

// NewGlance does no I/O.
func (m *Master) NewGlance() *Glance { return &Glance{master: m, clients: map[string]*redis.Client{}} }

// Close closes its connections.
func (g *Glance) Close() {
	for _, client := range g.clients {
		_ = client.Close() // fails only the second time
	}
}

// Unlike returns the slots whose ledger may be in another state than that of the slot before. The first is not
// among them, unless it could not be read.
func (g *Glance) Unlike(ctx context.Context, slots []int) (unlike []int) {
	c, isCluster := g.master.topology.(*cluster)
	if !isCluster {
		return slots
	}
	lanes, reads := make([]*server.Lane, len(slots)), make([]*redis.SliceCmd, len(slots))
	pipes := map[*server.Lane]redis.Pipeliner{}
	for i, slot := range slots {
		l := c.owners[slot].Load()
		if l == nil || l.Silent() {
			return slots
		}
		if g.clients[l.Addr] == nil {
			g.clients[l.Addr] = c.connect(l.Addr)
		}
		if pipes[l] == nil {
			pipes[l] = g.clients[l.Addr].Pipeline()
		}
		key, fields := g.master.Layout.StandingFields(slot)
		lanes[i], reads[i] = l, pipes[l].HMGet(ctx, key, fields...)
	}
	for _, pipe := range pipes {
		_, _ = pipe.Exec(ctx) // a command that fails has no value
	}
	for i, read := range reads {
		before := max(i-1, 0)
		if len(read.Val()) == 0 || lanes[i] != lanes[before] || !slices.Equal(read.Val(), reads[before].Val()) {
			unlike = append(unlike, slots[i])
		}
	}
	return unlike
}
