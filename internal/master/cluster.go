package master

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	censusPause = 50 * time.Millisecond
	// stragglerGrace is how long a census waits for more, once every master is vouched for.
	stragglerGrace = 100 * time.Millisecond
)

var (
	errNoMap     = errors.New("the Cluster's map is not known yet")
	errUncovered = errors.New("no node of the Cluster serves this slot")
)

// cluster is a master that is a whole Redis Cluster, with a lane to each node. One
// goroutine takes a census of the nodes when asked; that gives both the map of the
// slots and the look-up of who is a master.
type cluster struct {
	master  *Master
	seeds   []string
	connect func(addr string) *redis.Client
	peers   *peers
	kick    chan struct{}

	owners [Slots]atomic.Pointer[lane]
	latest atomic.Pointer[census] // nil before the first
	// thorough has the next census wait for every master: a promoted node's
	// quarantine cannot begin without the slower ones.
	thorough atomic.Bool

	mu     sync.Mutex
	nodes  map[string]*lane // by address
	slots  [][]int          // of each node, as of the last census
	parked []*Op            // wait for the next census
	taken  chan struct{}    // closed when the next census is in
}

func clusterSource(options *redis.ClusterOptions) (Source, error) {
	if options.ClusterSlots != nil || len(options.Addrs) == 0 {
		return Source{}, errors.New("a cluster client needs the address of a real Redis Cluster, and no ClusterSlots of its own")
	}
	node := redis.Options{
		Dialer: options.Dialer, TLSConfig: options.TLSConfig, ClientName: options.ClientName, OnConnect: options.OnConnect,
		DialTimeout: options.DialTimeout, Username: options.Username, Password: options.Password,
		CredentialsProvider: options.CredentialsProvider, CredentialsProviderContext: options.CredentialsProviderContext,
		StreamingCredentialsProvider: options.StreamingCredentialsProvider,
	}
	seeds, newClient := slices.Clone(options.Addrs), options.NewClient
	if newClient == nil {
		newClient, node.ReadTimeout = redis.NewClient, options.ReadTimeout // as a URL gave it
	}
	return Source{Name: "cluster@" + seeds[0], Cluster: true, open: func(m *Master) topology {
		c := &cluster{master: m, seeds: seeds, kick: make(chan struct{}, 1), nodes: map[string]*lane{}, taken: make(chan struct{})}
		c.connect = func(addr string) *redis.Client { return m.connect(node, addr, newClient) }
		c.peers = newPeers(m, c.connect)
		m.running.Go(c.run)
		return c
	}}, nil
}

func (c *cluster) lane(slot int) (*lane, error) {
	if l := c.owners[slot].Load(); l != nil {
		return l, nil
	}
	if latest := c.latest.Load(); latest != nil {
		return nil, cmp.Or(latest.err, errUncovered)
	}
	return nil, errNoMap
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

func (c *cluster) troubled(slot int, movedTo string) {
	if via := c.owners[slot].Load(); movedTo != "" && via != nil {
		c.mu.Lock()
		c.owners[slot].Store(c.node(nodeAddr(movedTo, via.addr)))
		c.mu.Unlock()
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

// endorse answers from a recent census if that will do, so that the lanes share one.
func (c *cluster) endorse(l *lane, _ *Identity) (endorsement, error) {
	needsFinal := l.witness.unconfirmed.Load()
	found, err := c.latest.Load().endorse(l.addr)
	if err == nil && time.Since(found.since) < lookAgainAt/2 && (found.final || !needsFinal) {
		return found, nil
	}
	if needsFinal {
		c.thorough.Store(true)
	}
	c.mu.Lock()
	taken := c.taken
	c.mu.Unlock()
	c.ask()
	select {
	case <-taken:
		return c.latest.Load().endorse(l.addr)
	case <-l.ctx.Done():
		return endorsement{}, errDeposed
	}
}

func (c *census) endorse(addr string) (endorsement, error) {
	for id, known := range c.view.masters {
		if vouched, final := c.standing(id); known == addr && vouched {
			return endorsement{since: c.began, final: final}, nil
		} else if known == addr {
			return endorsement{}, fmt.Errorf("only %d of the Cluster's %d masters know it as one", c.backers[id]+1, c.size)
		}
	}
	return endorsement{}, cmp.Or(c.err, errDeposed)
}

func (c *cluster) run() {
	// The masters are asked; the seeds and replicas too if that was not enough.
	var masters []string
	reserve := c.seeds
	for complete := false; c.master.ctx.Err() == nil; Sleep(c.master.ctx, censusPause) {
		select {
		case <-c.kick:
		case <-c.master.ctx.Done():
			continue
		}
		addrs := masters
		if !complete {
			addrs = slices.Concat(masters, reserve)
		}
		taken := c.count(addrs)
		if complete = taken.settled(); taken.err == nil {
			masters, reserve = slices.Collect(maps.Values(taken.view.masters)), slices.Concat(c.seeds, taken.view.replicas)
		}
		c.publish(&taken)
	}
	c.publish(&census{err: ErrStopped})
}

func (c *cluster) count(addrs []string) census {
	began, thorough := time.Now(), c.thorough.Swap(false)
	views, failure := canvass(c.peers, addrs, askNode, func(views map[string]clusterView) time.Duration {
		switch taken := takeCensus(views); {
		case taken.settled():
			return 0
		case taken.quorate() && !thorough:
			return stragglerGrace
		}
		return forever
	})
	taken := takeCensus(views)
	if taken.began = began; len(taken.view.masters) == 0 {
		taken.err = cmp.Or(failure, errUncovered)
	}
	return taken
}

// publish puts a census to use, and sends on what was waiting for it.
func (c *cluster) publish(taken *census) {
	c.mu.Lock()
	c.latest.Store(taken)
	if taken.err == nil {
		c.remap(&taken.view)
	}
	parked := c.parked
	close(c.taken)
	c.parked, c.taken = nil, make(chan struct{})
	c.mu.Unlock()

	for _, op := range parked {
		if l, err := c.lane(op.shard); err != nil {
			c.master.deliver(op, Reply{Err: err})
		} else {
			l.submit(op)
		}
	}
}

func (c *cluster) remap(view *clusterView) {
	owners, slots := make([]*lane, Slots), map[*lane][]int{}
	for _, r := range view.ranges {
		l := c.node(view.masters[r.id])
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
