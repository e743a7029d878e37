package master

import (
	"context"
	"errors"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/faults"
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/safety"
	"github.com/quorate/quorate/internal/server"
)

// lookUpPause is the least time between two look-ups of a Cluster.
const lookUpPause = 50 * time.Millisecond

var (
	errNoMap     = errors.New("the Cluster's map is not known yet")
	errUncovered = errors.New("no node of the Cluster serves this slot")
	errDisputed  = faults.Faultf(faults.CauseUnconfirmed, "no majority of the Cluster's masters gives this slot to one node")
)

// cluster is a master that is a whole Redis Cluster, with a lane to each primary. One goroutine, the reader,
// makes a look-up when asked. Its result is the map, which says where each slot's operations go.
type cluster struct {
	master  *Master
	seeds   []string
	connect func(addr string) *redis.Client
	peers   *peers
	reader  server.Worker // of the map

	// Only the reader touches these. It asks the primaries, whose addresses are in masters. If that was not
	// enough last time, it also asks the reserve: the replicas, and the seeds, which are the addresses that the
	// user gave.
	masters, reserve []string
	enough           bool

	owners [ledger.Slots]atomic.Pointer[server.Lane]
	latest atomic.Pointer[clusterMap]
	// thorough has the next look-up wait for the slower primaries too, because a quarantine cannot begin before
	// one is final.
	thorough atomic.Bool
	oneShard atomic.Bool

	mu        sync.Mutex
	nodes     map[string]*server.Lane // by address
	slots     [][]int                 // of each node
	parked    []*server.Op            // wait for the next map
	published chan struct{}           // closed when the next map is in
}

func clusterSource(options *redis.ClusterOptions) (Source, error) {
	if options.ClusterSlots != nil || len(options.Addrs) == 0 {
		return Source{}, errors.New("a cluster client needs the address of a real Redis Cluster, and no ClusterSlots of its own")
	}
	node := redis.Options{
		Dialer: options.Dialer, TLSConfig: options.TLSConfig, ClientName: options.ClientName, OnConnect: options.OnConnect,
		DialTimeout: options.DialTimeout, Username: options.Username, Password: options.Password,
		AuthEmptyPassword: options.AuthEmptyPassword, StreamingCredentialsProvider: options.StreamingCredentialsProvider,
		CredentialsProvider: options.CredentialsProvider, CredentialsProviderContext: options.CredentialsProviderContext,
	}
	seeds, newClient := slices.Clone(options.Addrs), options.NewClient
	if newClient == nil {
		newClient, node.ReadTimeout = redis.NewClient, options.ReadTimeout // as a URL gave it
	}
	return Source{Name: "cluster@" + seeds[0], Cluster: true, open: func(m *Master) topology {
		c := &cluster{master: m, seeds: seeds, reserve: seeds, nodes: map[string]*server.Lane{}, published: make(chan struct{})}
		c.connect = func(addr string) *redis.Client { return connectNode(m, node, addr, newClient) }
		m.InGroup = true
		c.peers = newPeers(m, c.connect)
		c.latest.Store(&clusterMap{err: errNoMap})
		c.reader.Start(m.Ctx, &m.Running, c.readAndPublish)
		return c
	}}, nil
}

// connectNode dials with the TLS settings that newClient leaves in its options, as
// go-redis does: they may differ from node to node.
func connectNode(m *Master, options redis.Options, addr string, newClient func(*redis.Options) *redis.Client) *redis.Client {
	var adjusted *redis.Options
	if options.Dialer == nil {
		options.Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
			return redis.NewDialer(&redis.Options{TLSConfig: adjusted.TLSConfig})(ctx, network, addr)
		}
	}
	return m.connect(options, addr, func(given *redis.Options) *redis.Client {
		adjusted = given
		return newClient(given)
	})
}

func (c *cluster) lane(slot int) (*server.Lane, error) {
	latest := c.latest.Load() // first, as it is stored after the owners
	if l := c.owners[slot].Load(); l != nil {
		return l, nil
	}
	return nil, latest.whyNoLane(slot)
}

func (c *cluster) lanes() []*server.Lane {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.nodes))
}

func (c *cluster) sampleShards(turn int) (sample []int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, slots := range c.slots {
		sample = append(sample, slots[turn%len(slots)])
	}
	if sample == nil {
		return []int{0}
	}
	return sample
}

func (c *cluster) addrOf(l *server.Lane) string { return l.Addr }

func (c *cluster) warning() error { return nil }

func (c *cluster) park(op *server.Op) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.parked) >= server.MaxBacklog || c.master.Ctx.Err() != nil {
		return false
	}
	c.parked = append(c.parked, op)
	c.ask()
	return true
}

// Moved does not follow a redirection, which is the word of one node, and could lead to a deposed primary. The
// slot's operations wait for the next map.
func (c *cluster) Moved(slot int) {
	c.owners[slot].Store(nil)
	c.ask()
}

func (c *cluster) Reach(named *safety.LookUp) *redis.Client { return c.peers.client(named.Addr) }

func (c *cluster) Failed() {
	for _, l := range c.lanes() {
		if l.HasDeadPool() {
			c.reconnect(l)
		}
	}
	c.ask()
}

// ask asks for a look-up.
func (c *cluster) ask() { c.reader.Wake() }

// node returns the lane to an address, under mu.
func (c *cluster) node(addr string) *server.Lane {
	if c.nodes[addr] == nil {
		c.nodes[addr] = c.master.StartLane(c.connect(addr), server.LaneOptions{Addr: addr})
	}
	return c.nodes[addr]
}

// reconnect replaces a lane whose connections do not lead to the server at its address. The new lane may reach
// the same server, so it takes over what the old one has seen of it.
func (c *cluster) reconnect(old *server.Lane) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if old.Context().Err() != nil {
		return
	}
	fresh := c.master.StartLane(c.connect(old.Addr), server.LaneOptions{Addr: old.Addr, Follows: old})
	c.nodes[old.Addr] = fresh
	for slot := range c.owners {
		c.owners[slot].CompareAndSwap(old, fresh)
	}
	old.Stop()
}

// publish puts a map to use, and sends on what was waiting for it.
func (c *cluster) publish(found *clusterMap) {
	if found.size > 0 {
		c.oneShard.Store(found.size == 1)
	}
	c.mu.Lock()
	if found.err == nil {
		c.route(found.confirmed, found.addrs)
	} else if len(c.nodes) == 0 {
		// These lanes give no vote yet, but can carry a release, and tell of a node's faults.
		c.route(found.view.ranges, found.view.masters)
	}
	c.latest.Store(found)
	parked := c.parked
	close(c.published)
	c.parked, c.published = nil, make(chan struct{})
	c.mu.Unlock()

	for _, op := range parked {
		if _, err := c.lane(op.Shard); err == nil || errors.Is(err, errNoMap) { // it may have moved again
			c.master.Submit(op)
		} else {
			c.master.Deliver(op, server.Reply{Err: err})
		}
	}
}

// route gives each slot its lane, and stops the lanes that have none left, under mu.
func (c *cluster) route(ranges slotRanges, addrs map[string]string) {
	known := maps.Clone(c.nodes)
	owners, slots := make([]*server.Lane, ledger.Slots), map[*server.Lane][]int{}
	for _, r := range ranges {
		l := c.node(addrs[r.owner])
		for slot := r.first; slot <= r.last; slot++ {
			owners[slot], slots[l] = l, append(slots[l], slot)
		}
	}
	for slot, l := range owners {
		c.owners[slot].Store(l)
	}
	c.slots = slices.Collect(maps.Values(slots))
	for addr, l := range c.nodes {
		if slots[l] == nil {
			delete(c.nodes, addr)
			l.Stop()
		}
	}
	for _, shard := range c.master.Layout.Shards() {
		if l := owners[shard]; l != nil && len(known) > 0 && known[l.Addr] == nil {
			known[l.Addr] = l
			c.master.OnNewServer(shard)
		}
	}
}
