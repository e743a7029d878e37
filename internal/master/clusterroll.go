package master

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/faults"
	"github.com/quorate/quorate/internal/safety"
	"github.com/quorate/quorate/internal/server"
)

// A Cluster of one shard has no other primary to say that its primary was deposed. So there, as at a plain
// address, a node counts as the primary only if it passes a roll call.

// CallsRoll reports whether the Cluster has one shard, and no lag is stated.
func (c *cluster) CallsRoll() bool { return c.keepsRecord() && c.master.Lag == 0 }

func (c *cluster) keepsRecord() bool { return c.oneShard.Load() }

// claimants returns the views of the nodes that take themselves for the only primary. That of the node which
// was confirmed last comes first.
func (c *cluster) claimants(m *clusterMap) (views []clusterView) {
	confirmed := c.latest.Load().view.self
	for _, id := range slices.Sorted(maps.Keys(m.views)) {
		switch view := m.views[id]; {
		case view.masterIDs != id:
		case id == confirmed:
			views = slices.Insert(views, 0, view)
		default:
			views = append(views, view)
		}
	}
	return views
}

// hasNewClaimant reports whether a node has answered as the primary that did not fail the last look-up. There
// is then no need to wait for more answers before its roll is called.
func (c *cluster) hasNewClaimant(soFar *clusterMap) bool {
	failed := c.latest.Load().rejected
	return slices.ContainsFunc(c.claimants(soFar), func(view clusterView) bool { return !slices.Contains(failed, view.self) })
}

// confirmOneShard finishes the look-up of a Cluster with one primary.
func (c *cluster) confirmOneShard(m *clusterMap) {
	m.err = faults.Faultf(faults.CauseUnconfirmed, "the Cluster's master does not answer")
	for _, view := range c.claimants(m) {
		m.roll, m.err = c.confirmClaimant(view)
		if m.err == nil {
			m.view, m.confirmed, m.addrs, m.final = view, view.ranges, view.masters, true
			return
		}
		m.rejected = append(m.rejected, view.self)
	}
}

func (c *cluster) confirmClaimant(view clusterView) (safety.LookUp, error) {
	m := c.master
	if m.BestEffort {
		return safety.LookUp{}, nil
	}
	if m.Lag > 0 && !c.seedsName(view.self) {
		return safety.LookUp{}, faults.Faultf(faults.CauseUnconfirmed, "with a stated lag, each address of a one-shard Cluster's URL "+
			"that answers must name its master: give a host name that follows the master, or the address of every node")
	}
	found, err := m.CallRoll(server.LinkTo(m.Ctx, c.peers.client(view.masters[view.self])))
	if err == nil && found.Server.RunID != view.runID {
		return found, safety.ErrDeposed
	}
	return found, err
}

// seedsName reports whether every seed that answers names this node as the primary. With a stated lag there is
// no roll call, and the user's promise is about those addresses only. A deposed node that is still reached at
// its own address would otherwise be confirmed for ever. It asks on new connections, since an old one does not
// follow an address that moves.
func (c *cluster) seedsName(master string) bool {
	seeds := &peers{master: c.master, connect: c.connect, clients: map[string]*peer{}}
	defer seeds.forget(0)
	ask := func(ctx context.Context, client *redis.Client, addr string) (clusterView, []string, error) {
		view, err := c.readView(ctx, client, addr)
		return view, nil, err
	}
	// Its failure adds nothing to "no seed names the primary".
	views, _ := askPeers(seeds, c.seeds, ask, func(views map[string]clusterView) time.Duration {
		if len(views) == 0 {
			return server.Forever
		}
		return stragglerGrace
	})
	for _, view := range views {
		if view.masterIDs != master {
			return false
		}
	}
	return len(views) > 0
}
