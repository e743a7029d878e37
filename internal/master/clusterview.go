package master

import (
	"context"
	"maps"
	"net"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/faults"
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/server"
)

// clusterView is what one node of a Cluster knows.
type clusterView struct {
	self, runID string            // of the node that answered
	masters     map[string]string // the address of each node that has slots, by id
	others      map[string]string // the same for replicas
	ranges      slotRanges
	// masterIDs is equal for views that have the same primaries.
	masterIDs string
}

// slotRanges is sorted, and has each slot at most once.
type slotRanges []slotRange

type slotRange struct {
	first, last int
	owner       string // a node id
}

// owner returns the id of the node that has a slot, or "".
func (ranges slotRanges) owner(slot int) string {
	i, _ := slices.BinarySearchFunc(ranges, slot, func(r slotRange, slot int) int { return r.last - slot })
	if i == len(ranges) || ranges[i].first > slot {
		return ""
	}
	return ranges[i].owner
}

// readView asks the node at addr what it knows.
func (c *cluster) readView(ctx context.Context, client *redis.Client, addr string) (clusterView, error) {
	self, slots := redis.NewStringCmd(ctx, "cluster", "myid"), redis.NewClusterSlotsCmd(ctx, "cluster", "slots")
	info := redis.NewStringCmd(ctx, "info", "server")
	pipe := client.Pipeline()
	_ = pipe.BatchProcess(ctx, self, slots) // only queues
	if !c.master.BestEffort {
		_ = pipe.Process(ctx, info)
	}
	_, _ = pipe.Exec(ctx) // each command has its own error
	err := slots.Err()
	switch {
	case err != nil && strings.Contains(err.Error(), "cluster support disabled"):
		return clusterView{}, faults.Misconfigured("this is no Redis Cluster: use a redis:// URL, or a plain client")
	case err != nil:
		return clusterView{}, err
	case info.Err() != nil:
		return clusterView{}, server.ExplainInfo(info.Err())
	case self.Err() != nil && !c.master.BestEffort:
		return clusterView{}, explainNoID(self.Err())
	}

	view, err := parseSlots(slots.Val(), addr)
	if err != nil {
		return clusterView{}, err
	}
	view.self, view.runID = self.Val(), server.InfoField(info.Val(), "run_id")
	if self.Err() != nil {
		view.self = view.masterAt(addr)
	}
	return view, nil
}

// explainNoID explains why a node that has given its map has not said who it is.
func explainNoID(err error) error {
	explained := server.Explain(err)
	cause := faults.CauseOf(explained)
	switch {
	case !server.IsReply(err) || redis.IsLoadingError(err) || redis.HasErrorPrefix(err, "BUSY"):
		return err
	case cause != faults.CauseAccess:
		cause = faults.CauseSetup
	}
	return faults.Faultf(cause, "CLUSTER MYID is needed to tell which node answers, and it is withheld (%v): allow it, %s",
		explained, server.BestEffortAdvice)
}

// masterAt stands in for the id of a node that does not tell it, as on some hosted services. It returns the id
// of the primary that is listed at addr, or else addr. Two addresses may lead to one node, which would then
// count twice, so this will do only for best effort.
func (view clusterView) masterAt(addr string) string {
	for id, listed := range view.masters {
		if listed == addr {
			return id
		}
	}
	return addr
}

// parseSlots reads the answer to CLUSTER SLOTS of the node that was reached at via.
func parseSlots(slots []redis.ClusterSlot, via string) (clusterView, error) {
	view := clusterView{masters: map[string]string{}, others: map[string]string{}}
	for _, slot := range slots {
		if len(slot.Nodes) == 0 || slot.Nodes[0].ID == "" || slot.Start < 0 || slot.End >= ledger.Slots {
			return clusterView{}, ledger.ErrMalformed
		}
		owner := slot.Nodes[0]
		view.masters[owner.ID] = nodeAddr(owner.Addr, via)
		view.ranges = append(view.ranges, slotRange{slot.Start, slot.End, owner.ID})
		for _, replica := range slot.Nodes[1:] {
			view.others[replica.ID] = nodeAddr(replica.Addr, via)
		}
	}
	slices.SortFunc(view.ranges, func(a, b slotRange) int { return a.first - b.first })
	view.masterIDs = strings.Join(slices.Sorted(maps.Keys(view.masters)), " ")
	return view, nil
}

// nodeAddr returns where to find a node that another, reached at via, has announced.
// As in go-redis, via stands in for a missing host or port, and for a loopback address
// that was announced from another machine.
func nodeAddr(announced, via string) string {
	host, port, err := net.SplitHostPort(announced)
	viaHost, viaPort, viaErr := net.SplitHostPort(via)
	if err != nil || viaErr != nil {
		return announced
	}
	if host == "" || net.ParseIP(host).IsLoopback() && !isLocal(viaHost) {
		host = viaHost
	}
	if port == "0" {
		port = viaPort
	}
	return net.JoinHostPort(host, port)
}

func isLocal(host string) bool {
	host = strings.ToLower(host)
	return net.ParseIP(host).IsLoopback() || host == "localhost" || strings.HasSuffix(host, ".docker.internal")
}
