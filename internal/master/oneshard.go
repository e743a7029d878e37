package master

import (
	"cmp"
	"context"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/faults"
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/safety"
	"github.com/quorate/quorate/internal/server"
)

// A Cluster of one shard has no other master to say that its master was deposed. So
// its look-up asks every node, and the master with the highest epoch wins. A silent
// node may be dead, or may have taken over; then the seeds must name the winner.

// Lag is that of a host name where the Cluster has one shard, as clients may then have
// only their seeds to go by.
func (c *cluster) Lag() time.Duration {
	if !c.oneShard.Load() {
		return 0
	}
	return cmp.Or(c.master.Lag, safety.HostNameLag)
}

// nodePatience is how long a node of such a Cluster may take before it counts as
// silent. Its answer is kept for the next look-up, should it come later.
func (c *cluster) nodePatience() time.Duration { return min(c.master.Timeout, time.Second) / 3 }

// addNodes completes a view that has one master from CLUSTER NODES, since CLUSTER
// SLOTS has no epochs, and leaves out a replica that is cut off.
func (view *clusterView) addNodes(ctx context.Context, client *redis.Client, via string) error {
	text, err := client.ClusterNodes(ctx).Result()
	if redis.HasErrorPrefix(err, "NOPERM") {
		return faults.Faultf(faults.CauseAccess, "a Cluster of one shard needs CLUSTER NODES to notice a takeover: add +cluster|nodes to the user's ACL")
	}
	if err != nil {
		return err
	}
	nodes, err := parseNodes(text)
	if err != nil {
		return err
	}
	master := nodes[view.masterIDs]
	view.epoch = master.epoch
	masterHost, _, _ := net.SplitHostPort(view.masters[view.masterIDs])
	for id, node := range nodes {
		if id == view.masterIDs || view.others[id] != "" {
			continue
		}
		host := node.ip
		if masterHost == master.hostname { // the Cluster sends its clients to host names
			host = cmp.Or(node.hostname, host)
		}
		view.others[id] = nodeAddr(net.JoinHostPort(host, node.port), via)
	}
	return nil
}

type listedNode struct {
	ip, port, hostname string
	epoch              uint64 // 0 unless it is a master
}

// parseNodes reads CLUSTER NODES, whose lines begin:
//
//	id ip:port@bus[,hostname[,...]] flags master ping pong epoch
func parseNodes(text string) (map[string]listedNode, error) {
	nodes := map[string]listedNode{}
	for line := range strings.Lines(strings.TrimSpace(text)) {
		fields := strings.Fields(line)
		if len(fields) < 7 {
			return nil, ledger.ErrMalformed
		}
		endpoints, flags := strings.Split(fields[1]+",", ","), strings.Split(fields[2], ",")
		addr, _, _ := strings.Cut(endpoints[0], "@")
		colon := strings.LastIndex(addr, ":") // an IPv6 address has no brackets here
		epoch, err := strconv.ParseUint(fields[6], 10, 64)
		if colon < 0 || err != nil {
			return nil, ledger.ErrMalformed
		}
		if !slices.Contains(flags, "master") {
			epoch = 0
		}
		if !slices.Contains(flags, "handshake") {
			nodes[fields[0]] = listedNode{ip: addr[:colon], port: addr[colon+1:], hostname: endpoints[1], epoch: epoch}
		}
	}
	return nodes, nil
}

// allAnswered reports whether every node that the chosen view lists has answered.
func (m *clusterMap) allAnswered() bool {
	for id := range m.view.others {
		if _, answered := m.views[id]; !answered {
			return false
		}
	}
	return len(m.mastersViews()) == len(m.view.masters)
}

// confirmOneShard finishes the look-up of a Cluster with one master.
func (c *cluster) confirmOneShard(m *clusterMap) {
	views := append(c.lastViews.ofSilentNodes(m), slices.Collect(maps.Values(m.views))...)
	m.view = newestView(m.view, views)
	if !m.allAnswered() {
		seeds := c.askSeeds()
		m.view, views = newestView(m.view, seeds), append(views, seeds...)
		if !slices.ContainsFunc(seeds, func(seed clusterView) bool { return seed.masterIDs == m.view.masterIDs }) {
			m.err = faults.Faultf(faults.CauseUnconfirmed, "a node of this one-shard Cluster is silent, and no address that the client was given "+
				"names its master: give the address of every node, or a host name that follows the master")
			return
		}
	}
	if slices.ContainsFunc(views, m.view.contradictedBy) {
		m.err = faults.Faultf(faults.CauseUnconfirmed, "the Cluster's nodes disagree on its master: let them reach each other, or stop the old master")
		return
	}
	m.confirmed, m.addrs, m.final = m.view.ranges, m.view.masters, true
}

// contradictedBy reports whether other lists other masters, and is not known to be older.
func (view *clusterView) contradictedBy(other clusterView) bool {
	older := len(other.masters) == 0 || len(other.masters) == 1 && other.epoch < view.epoch
	return other.masterIDs != view.masterIDs && !older
}

// newestView returns the view whose master has the highest epoch; of equals, the first.
func newestView(first clusterView, others []clusterView) clusterView {
	return slices.MaxFunc(append([]clusterView{first}, others...), func(a, b clusterView) int { return cmp.Compare(a.epoch, b.epoch) })
}

// askSeeds asks on new connections, since an old one does not follow an address that moves.
func (c *cluster) askSeeds() []clusterView {
	seeds := &peers{master: c.master, connect: c.connect, clients: map[string]*peer{}}
	defer seeds.forget(0)
	ask := func(ctx context.Context, client *redis.Client, addr string) (clusterView, []string, error) {
		view, _, err := c.askNode(ctx, client, addr)
		return view, nil, err
	}
	// Its failure adds nothing to "no seed names the master".
	views, _ := askPeers(seeds, c.seeds, ask, func(views map[string]clusterView) time.Duration {
		if len(views) == 0 {
			return server.Forever
		}
		return min(c.nodePatience(), stragglerGrace)
	})
	return slices.Collect(maps.Values(views))
}

// lastViews keeps each node's last answer, even one that came too late for its look-up.
// A node that has told of a takeover does not undo it by falling silent.
type lastViews struct {
	mu   sync.Mutex
	byID map[string]clusterView // only nodes that the last look-up listed, or that have answered since
}

func (v *lastViews) note(view clusterView) {
	if len(view.masters) != 1 {
		return
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.byID[view.self] = view
}

// ofSilentNodes forgets the nodes that have left the Cluster, and returns the last
// answers of those that gave none in this look-up.
func (v *lastViews) ofSilentNodes(m *clusterMap) (views []clusterView) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for id, view := range v.byID {
		_, answered := m.views[id]
		switch {
		case answered:
		case m.view.masters[id] == "" && m.view.others[id] == "":
			delete(v.byID, id)
		default:
			views = append(views, view)
		}
	}
	return views
}
