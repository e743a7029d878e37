package master

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/quorum"
)

// clusterView is what one node of a Cluster knows.
type clusterView struct {
	self     string            // its node id
	masters  map[string]string // the address of each node that has slots, by id
	replicas []string          // addresses
	ranges   []slotRange
	layout   string // equal for views that give every slot to the same node
}

type slotRange struct {
	first, last int
	id          string
}

func askNode(ctx context.Context, client *redis.Client, addr string) (view clusterView, masters []string, err error) {
	self, slots := redis.NewStringCmd(ctx, "cluster", "myid"), redis.NewClusterSlotsCmd(ctx, "cluster", "slots")
	pipe := client.Pipeline()
	_ = pipe.BatchProcess(ctx, self, slots) // only queues
	_, _ = pipe.Exec(ctx)                   // each command has its own error
	if err = cmp.Or(self.Err(), slots.Err()); err != nil && strings.Contains(err.Error(), "cluster support disabled") {
		return view, nil, Misconfigured("this is no Redis Cluster: use a redis:// URL, or a plain client")
	} else if err != nil {
		return view, nil, err
	}

	view = clusterView{self: self.Val(), masters: map[string]string{}}
	var layout []string
	for _, slot := range slots.Val() {
		if len(slot.Nodes) == 0 || slot.Start < 0 || slot.End >= Slots {
			return view, nil, errMalformed
		}
		id := slot.Nodes[0].ID
		view.masters[id], view.ranges = nodeAddr(slot.Nodes[0].Addr, addr), append(view.ranges, slotRange{slot.Start, slot.End, id})
		layout = append(layout, fmt.Sprint(slot.Start, slot.End, id))
		for _, replica := range slot.Nodes[1:] {
			view.replicas = append(view.replicas, nodeAddr(replica.Addr, addr))
		}
	}
	slices.Sort(layout)
	view.layout = strings.Join(layout, " ")
	return view, slices.Collect(maps.Values(view.masters)), nil
}

// nodeAddr fills in the host of an address that a node gave without one, which
// means the host that the node itself was reached at.
func nodeAddr(addr, via string) string {
	if host, port, err := net.SplitHostPort(addr); err == nil && host == "" {
		host, _, _ = net.SplitHostPort(via)
		return net.JoinHostPort(host, port)
	}
	return addr
}

// census is the views of a Cluster's nodes, taken together.
type census struct {
	began time.Time
	err   error       // set if no node gave a map
	view  clusterView // the one that most nodes share
	// size is the most masters that any view has. backers counts, for each of the
	// view's masters, the other masters of the view that know it as one.
	size    int
	backers map[string]int
}

func takeCensus(views map[string]clusterView) census {
	c := census{backers: map[string]int{}}
	byID, byLayout, most := map[string]clusterView{}, map[string]int{}, 0
	for _, view := range views {
		byID[view.self] = view
	}
	for _, view := range byID {
		c.size = max(c.size, len(view.masters))
		if byLayout[view.layout]++; byLayout[view.layout] > most && len(view.masters) > 0 {
			c.view, most = view, byLayout[view.layout]
		}
	}
	for backer := range c.view.masters {
		for id := range byID[backer].masters {
			if id != backer {
				c.backers[id]++
			}
		}
	}
	return c
}

// standing says whether a majority of the masters, the node among them, knows the
// node as a master; and whether a majority without it does. The second kind of
// majority shares a node with any first kind that its predecessor could gather.
func (c *census) standing(id string) (vouched, final bool) {
	majority := quorum.Majority(c.size)
	return c.backers[id]+1 >= majority, c.backers[id] >= min(majority, c.size-1)
}

// settled reports whether no further answer is needed to vouch for every master.
func (c *census) settled() bool {
	for id := range c.view.masters {
		if _, final := c.standing(id); !final {
			return false
		}
	}
	return len(c.view.masters) > 0
}

// quorate reports whether every master is vouched for. That some are is not enough:
// the first answer vouches for all but the node that gave it.
func (c *census) quorate() bool {
	for id := range c.view.masters {
		if vouched, _ := c.standing(id); !vouched {
			return false
		}
	}
	return len(c.view.masters) > 0
}
