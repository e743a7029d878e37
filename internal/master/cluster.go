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
)

// censusPause is the least time between two look-ups of a Cluster.
const censusPause = 50 * time.Millisecond

var (
	errNoMap     = errors.New("the Cluster's map is not known yet")
	errUncovered = errors.New("no node of the Cluster serves this slot")
	errDisputed  = Faultf(CauseUnconfirmed, "no majority of the Cluster's masters gives this slot to one node")
)

// cluster is a master that is a whole Redis Cluster, with a lane to each node. One
// goroutine makes a look-up when asked, which says where each slot's operations go.
type cluster struct {
	master  *Master
	seeds   []string
	connect func(addr string) *redis.Client
	peers   *peers
	kick    chan struct{}

	owners [Slots]atomic.Pointer[lane]
	latest atomic.Pointer[clusterMap]
	// thorough has the next look-up wait for every master: a quarantine cannot begin
	// without the slower ones.
	thorough  atomic.Bool
	oneShard  atomic.Bool
	lastViews lastViews

	mu        sync.Mutex
	nodes     map[string]*lane // by address
	slots     [][]int          // of each node
	parked    []*Op            // wait for the next map
	published chan struct{}    // closed when the next map is in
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
		c := &cluster{master: m, seeds: seeds, kick: make(chan struct{}, 1), nodes: map[string]*lane{}, published: make(chan struct{})}
		c.connect = func(addr string) *redis.Client { return connectNode(m, node, addr, newClient) }
		c.peers = newPeers(m, c.connect)
		c.lastViews.byID = map[string]clusterView{}
		c.latest.Store(&clusterMap{err: errNoMap})
		m.running.Go(c.run)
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

func (c *cluster) lane(slot int) (*lane, error) {
	latest := c.latest.Load() // first, as it is stored after the owners
	if l := c.owners[slot].Load(); l != nil {
		return l, nil
	}
	return nil, latest.whyNoLane(slot)
}

func (c *cluster) lanes() []*lane {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.nodes))
}

func (c *cluster) beacons(turn int) (beacons []int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, slots := range c.slots {
		beacons = append(beacons, slots[turn%len(slots)])
	}
	if beacons == nil {
		return []int{0}
	}
	return beacons
}

func (c *cluster) describe(id *Identity) { id.replaceable = true }

func (c *cluster) warning() error { return nil }

func (c *cluster) park(op *Op) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.parked) >= maxBacklog || c.master.ctx.Err() != nil {
		return false
	}
	c.parked = append(c.parked, op)
	c.ask()
	return true
}

// troubled does not follow a redirection, which is the word of one node. The slot's
// operations wait for the next map.
func (c *cluster) troubled(slot int, movedTo string) {
	if movedTo != "" {
		c.owners[slot].Store(nil)
	}
	c.ask()
}

func (c *cluster) ask() {
	select {
	case c.kick <- struct{}{}:
	default:
	}
}

// node returns the lane to an address, under mu.
func (c *cluster) node(addr string) *lane {
	if c.nodes[addr] == nil {
		c.nodes[addr] = c.master.startLane(c.connect(addr), true, trust{})
		c.nodes[addr].addr = addr
	}
	return c.nodes[addr]
}

// reconnect replaces a lane whose address leads to another server than its connection.
func (c *cluster) reconnect(old *lane) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if old.ctx.Err() != nil {
		return
	}
	delete(c.nodes, old.addr)
	fresh := c.node(old.addr)
	for slot := range c.owners {
		c.owners[slot].CompareAndSwap(old, fresh)
	}
	old.stop()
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
		l, err := c.lane(op.shard)
		switch {
		case err == nil:
			l.submit(op)
		case errors.Is(err, errNoMap):
			c.master.Submit(op) // it has moved again
		default:
			c.master.deliver(op, Reply{Err: err})
		}
	}
}

// route gives each slot its lane, and stops the lanes that have none left, under mu.
func (c *cluster) route(ranges slotRanges, addrs map[string]string) {
	owners, slots := make([]*lane, Slots), map[*lane][]int{}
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
			l.stop()
		}
	}
}
