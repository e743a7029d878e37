package master

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/faults"
	"github.com/quorate/quorate/internal/safety"
	"github.com/quorate/quorate/internal/server"
	"github.com/quorate/quorate/quorum"
)

// stragglerGrace is how long a look-up waits for more answers, once it has enough.
const stragglerGrace = 100 * time.Millisecond

// readAndPublish makes one look-up.
func (c *cluster) readAndPublish() {
	if c.master.Ctx.Err() != nil {
		c.publish(&clusterMap{err: server.ErrStopped})
		return
	}
	addrs := c.masters
	// After a sleep, the primaries of that time may all have gone.
	if !c.enough || time.Since(c.latest.Load().began) > server.InUseFor {
		addrs = slices.Concat(c.masters, c.reserve)
	}
	found := c.readMap(addrs)
	c.enough = found.final && len(found.mastersViews()) > 0
	if found.size > 0 {
		c.masters = slices.Collect(maps.Values(found.view.masters))
		c.reserve = slices.AppendSeq(slices.Clone(c.seeds), maps.Values(found.view.others))
	}
	c.publish(found)
	server.Sleep(c.master.Ctx, lookUpPause)
}

func (c *cluster) readMap(addrs []string) *clusterMap {
	began, thorough := time.Now(), c.thorough.Swap(false)
	var refusals atomic.Int64
	answers, failure := askPeers(c.peers, addrs, countingRefusals(&refusals, c.askNode), func(answers map[string]clusterView) time.Duration {
		return c.patience(newClusterMap(answers), thorough)
	})
	m := newClusterMap(answers)
	m.began = began
	switch m.size {
	case 0:
		m.err = cmp.Or(failure, errUncovered)
	case 1:
		c.confirmOneShard(m)
	default:
		m.confirmByMajority()
	}
	if m.err != nil && faults.IsConfig(failure) && int(refusals.Load()) >= quorum.Majority(m.size) {
		m.err = c.master.Advise(failure)
	}
	// A connection stays with its node when the address passes to another.
	for id, addr := range m.view.masters {
		if view, answered := answers[addr]; answered && view.self != id {
			c.peers.disconnect(addr)
		}
	}
	return m
}

// patience says how long a look-up that has got so far waits for its next answer.
func (c *cluster) patience(soFar *clusterMap, thorough bool) time.Duration {
	switch {
	case soFar.size == 1 && c.hasNewClaimant(soFar):
		return 0
	case soFar.size == 1:
		return server.Forever
	case soFar.settled():
		return 0
	case soFar.agreeing() >= quorum.Majority(soFar.size) && !thorough:
		return stragglerGrace
	}
	return server.Forever
}

// askNode returns a node's view, and the addresses of the nodes that must be asked as well.
func (c *cluster) askNode(ctx context.Context, client *redis.Client, addr string) (view clusterView, next []string, err error) {
	view, err = c.readView(ctx, client, addr)
	if err != nil {
		return view, nil, err
	}
	next = slices.Collect(maps.Values(view.masters))
	if len(view.masters) == 1 {
		next = slices.AppendSeq(next, maps.Values(view.others))
	}
	return view, next, nil
}

// LookUp confirms a lane's server if every slot that the server would serve is confirmed as its own. To route
// by the map is not enough. The lane may still hold operations from an older map, and a deposed node that takes
// a slot for its own would grant them.
func (c *cluster) LookUp(l *server.Lane, id *safety.Identity, need server.Need) (safety.LookUp, error) {
	found := c.latest.Load() // the lanes share a recent one
	if found.err != nil || time.Since(found.began) >= safety.LookAgainAt/2 || need.Final && !found.final {
		found = c.nextMap(l, need.Final)
	}
	for found.err == nil && found.began.Before(need.After) {
		found = c.nextMap(l, need.Final)
	}
	// A map from before the node last changed its role says nothing of it.
	if found.size == 1 && found.err == nil && !found.roll.Names(id) {
		found = c.nextMap(l, false)
	}
	disputed, err := c.checkNode(l, id, found)
	if err == nil && len(disputed) > 0 {
		err = c.checkSettled(l, id, disputed)
	}
	if err != nil {
		return safety.LookUp{}, err
	}
	named := found.roll
	named.Since, named.Server, named.Final, named.Arbitrated, named.Addr = found.began, id, found.final, true, l.Addr
	// Every quarantine in a Cluster is as long as a promoted server's. Any node may be handed the slots of a
	// deposed primary, and one that has restarted does not remember that it was promoted.
	named.Promoted = true
	return named, nil
}

// nextMap asks for a look-up, and waits for it.
func (c *cluster) nextMap(l *server.Lane, thorough bool) *clusterMap {
	c.thorough.CompareAndSwap(false, thorough)
	c.mu.Lock()
	published := c.published
	c.mu.Unlock()
	c.ask()
	select {
	case <-published:
		return c.latest.Load()
	case <-l.Context().Done():
		return &clusterMap{err: safety.ErrDeposed}
	}
}

// checkNode returns an error unless the lane's server is the node that the map has at its address. It returns
// the disputed slots: those that this node would serve, though the map does not give them to it.
func (c *cluster) checkNode(l *server.Lane, id *safety.Identity, m *clusterMap) (disputed []int, err error) {
	if m.err != nil {
		return nil, m.err
	}
	node, err := c.viewOf(l, id, m)
	switch {
	case err != nil:
		return nil, err
	case node.runID != id.RunID:
		c.reconnect(l)
		return nil, safety.ErrDeposed
	case m.addrs[node.self] != l.Addr, m.size == 1 && !m.roll.Names(id):
		return nil, safety.ErrDeposed
	}
	return m.disputed(node), nil
}

// viewOf returns the view of a lane's server, or else of the one that its address leads to now.
func (c *cluster) viewOf(l *server.Lane, id *safety.Identity, m *clusterMap) (clusterView, error) {
	for _, view := range m.views {
		if view.runID == id.RunID {
			return view, nil
		}
	}
	view, err := c.readView(l.Context(), c.peers.client(l.Addr), l.Addr)
	if err == nil && view.runID != id.RunID {
		c.peers.disconnect(l.Addr) // it may be this connection that is out of date
		view, err = c.readView(l.Context(), c.peers.client(l.Addr), l.Addr)
	}
	if server.IsReply(err) {
		err = server.Explain(err)
	}
	return view, err
}

// checkSettled returns an error if one of these slots is still disputed in the next
// look-up. A slot that migrates is disputed only while the news spreads.
func (c *cluster) checkSettled(l *server.Lane, id *safety.Identity, disputed []int) error {
	still, err := c.checkNode(l, id, c.nextMap(l, true))
	for _, slot := range still {
		if _, lasting := slices.BinarySearch(disputed, slot); lasting {
			return faults.Faultf(faults.CauseUnconfirmed, "it serves slot %d, which no majority of the Cluster's masters gives to it: "+
				"see redis-cli --cluster check", slot)
		}
	}
	return err
}
