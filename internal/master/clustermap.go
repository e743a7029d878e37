package master

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/quorate/quorate/internal/faults"
	"github.com/quorate/quorate/internal/safety"
	"github.com/quorate/quorate/quorum"
)

// clusterMap is the result of one look-up of a Cluster. It is never changed once published.
type clusterMap struct {
	began time.Time
	views map[string]clusterView // the answers, by node id
	view  clusterView            // the one whose list of primaries counts; empty if no node has a map
	size  int                    // the most primaries that any view has

	// err says why the look-up confirms no node.
	err error
	// confirmed gives each slot to the node that a majority of the primaries names. Two majorities share a
	// primary, so no slot is confirmed for two nodes at once.
	confirmed slotRanges
	addrs     map[string]string // of each node in confirmed, by id
	// final is set if no later look-up can confirm a primary that was deposed before this one.
	final bool

	// With one primary, roll is the look-up that confirmed it, and rejected has the nodes that failed one.
	roll     safety.LookUp
	rejected []string
}

// newClusterMap chooses the list of primaries that most nodes give. It confirms nothing yet.
func newClusterMap(answers map[string]clusterView) *clusterMap {
	m := &clusterMap{views: map[string]clusterView{}}
	listedBy, most := map[string]int{}, 0
	// In order, since a node's address may depend on where its announcer was reached.
	for _, addr := range slices.Sorted(maps.Keys(answers)) {
		view := answers[addr]
		if _, counted := m.views[view.self]; counted {
			continue
		}
		m.views[view.self] = view
		m.size = max(m.size, len(view.masters))
		listedBy[view.masterIDs]++
		if listedBy[view.masterIDs] > most && len(view.masters) > 0 {
			m.view, most = view, listedBy[view.masterIDs]
		}
	}
	return m
}

// mastersViews returns the answers that came from primaries.
func (m *clusterMap) mastersViews() (views []clusterView) {
	for id := range m.view.masters {
		if view, answered := m.views[id]; answered {
			views = append(views, view)
		}
	}
	return views
}

// agreeing counts the primaries that list the same primaries as the chosen view.
func (m *clusterMap) agreeing() int {
	return len(slices.DeleteFunc(m.mastersViews(), func(view clusterView) bool { return view.masterIDs != m.view.masterIDs }))
}

// settled reports whether one more than a majority of the primaries agrees, or all do.
//
// A bare majority is not enough to begin a quarantine. Suppose that primaries P, Q and R become P, Q and S in a
// failover. Bob hears from S and P, which name S. Alice hears from R and Q, which have yet to learn of it, and
// she goes on renewing on R. With one more, those that agree share a node with any majority of the old list,
// even if one of them is newly promoted.
func (m *clusterMap) settled() bool {
	return m.size > 0 && m.agreeing() >= min(quorum.Majority(m.size)+1, m.size)
}

// confirmByMajority finishes the look-up of a Cluster with several primaries.
func (m *clusterMap) confirmByMajority() {
	views, majority := m.mastersViews(), quorum.Majority(m.size)
	if len(views) < majority {
		m.err = faults.Faultf(faults.CauseUnconfirmed, "only %d of the Cluster's %d masters answer", len(views), m.size)
		return
	}
	m.confirmed, m.final = agreedRanges(views, majority), m.settled()
	m.addrs = map[string]string{}
	for _, view := range append(views, m.view) {
		maps.Copy(m.addrs, view.masters)
	}
}

// agreedRanges returns the slots that at least majority of the views give to one node.
func agreedRanges(views []clusterView, majority int) (agreed slotRanges) {
	var starts []int // between two of these, no view changes its owner
	for _, view := range views {
		for _, r := range view.ranges {
			starts = append(starts, r.first, r.last+1)
		}
	}
	slices.Sort(starts)
	starts = slices.Compact(starts)
	for i := range len(starts) - 1 {
		namedBy := map[string]int{}
		for _, view := range views {
			owner := view.ranges.owner(starts[i])
			namedBy[owner]++
			if owner != "" && namedBy[owner] == majority {
				agreed = append(agreed, slotRange{starts[i], starts[i+1] - 1, owner})
			}
		}
	}
	return agreed
}

// disputed returns, sorted, the slots that a node would serve and that are not confirmed as its own.
func (m *clusterMap) disputed(node clusterView) (slots []int) {
	for _, r := range node.ranges {
		if r.owner != node.self {
			continue
		}
		for slot := r.first; slot <= r.last; slot++ {
			if m.confirmed.owner(slot) != node.self {
				slots = append(slots, slot)
			}
		}
	}
	return slots
}

// whyNoLane explains a slot that has no lane.
func (m *clusterMap) whyNoLane(slot int) error {
	switch {
	case m.confirmed.owner(slot) != "":
		return errNoMap // it has moved since
	case m.view.ranges.owner(slot) != "":
		return cmp.Or(m.err, errDisputed)
	}
	return cmp.Or(m.err, errUncovered)
}
