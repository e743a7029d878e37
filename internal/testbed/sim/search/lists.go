package search

import (
	"fmt"
	"slices"
	"time"

	"github.com/quorate/quorate/internal/testbed/sim"
)

// This file has the deploys that change the list of masters. Each change reaches the second site
// at once. The others keep their lists until a further fault, so a deploy may stall or be undone.

// list is the masters of a client, in their order.
type list []*sim.Master

// longestList keeps a case cheap.
const longestList = 5

func (r *run) newestList() list { return r.lists[len(r.lists)-1] }

// changeList gives the second site a new list.
func (r *run) changeList(masters list) {
	r.sim.Logf("list %d is %v", len(r.lists), masters)
	r.lists = append(r.lists, masters)
	r.guardAdmissions(slices.Clone(r.lists))
	r.deploy(r.sites[1], masters)
}

func (r *run) deploy(s *site, masters list) {
	s.masters = masters
	r.replaceClient(s)
}

// newMaster returns the address of a new, empty server.
func (r *run) newMaster() *sim.Master {
	master := r.sim.NewMaster(r.sim.NewServer())
	r.addGroup(master)
	r.takeSnapshots()
	return master
}

// onListed returns a fault that changes a copy of the newest list at any of its places.
func onListed(name string, weight, shortest int, change func(r *run, masters list, at int) list) *fault {
	return &fault{choice{name, weight}, func(r *run) (targets []target) {
		masters := r.newestList()
		if len(masters) < shortest {
			return nil
		}
		for at, master := range masters {
			targets = append(targets, target{master.String(), func() { r.changeList(change(r, slices.Clone(masters), at)) }})
		}
		return targets
	}}
}

var (
	swap = onListed("swap", 8, 2, func(r *run, masters list, at int) list {
		masters[at] = r.newMaster()
		return masters
	})

	remove = onListed("remove", 4, 2, func(_ *run, masters list, at int) list { return slices.Delete(masters, at, at+1) })

	// reorder moves a master to the front, where it decides between the halves of a list.
	reorder = onListed("reorder", 1, 2, func(_ *run, masters list, at int) list { return slices.Concat(masters[at:], masters[:at]) })

	// alias knows a master by another address.
	alias = onListed("alias", 1, 1, func(r *run, masters list, at int) list {
		masters[at] = r.sim.NewMaster(masters[at].Server())
		return masters
	})

	// repeat is a mistake: it lists a master twice, under two addresses, in place of the next.
	repeat = onListed("repeat", 1, 3, func(r *run, masters list, at int) list {
		masters[(at+1)%len(masters)] = r.sim.NewMaster(masters[at].Server())
		return masters
	})

	// overreach is a mistake too: it keeps only one master, alone or with two new ones.
	overreach = onListed("overreach", 2, 1, func(r *run, masters list, at int) list {
		if len(masters) > 1 && r.dice.OneIn(2) {
			return list{masters[at]}
		}
		return list{masters[at], r.newMaster(), r.newMaster()}
	})
)

var add = &fault{choice{"add", 4}, func(r *run) []target {
	if len(r.newestList()) == longestList {
		return nil
	}
	return anywhere(func() { r.changeList(append(slices.Clone(r.newestList()), r.newMaster())) })
}}

// rollOut gives the newest list to a site that lacks it.
var rollOut = &fault{choice{"roll-out", 8}, func(r *run) (targets []target) {
	for _, s := range r.sites {
		if !slices.Equal(s.masters, r.newestList()) {
			targets = append(targets, target{s.name, func() { r.deploy(s, r.newestList()) }})
		}
	}
	return targets
}}

// rollBack gives a site one of the older lists.
var rollBack = &fault{choice{"roll-back", 6}, func(r *run) (targets []target) {
	for _, s := range r.sites {
		for number, masters := range r.lists[:len(r.lists)-1] {
			if !slices.Equal(s.masters, masters) {
				targets = append(targets, target{fmt.Sprint(s.name, "-", number), func() { r.deploy(s, masters) }})
			}
		}
	}
	return targets
}}

// hearingSpan is longer than the survey that comes before an admission.
const hearingSpan = 1500 * time.Millisecond

// guardAdmissions leaves out the one event that no client can detect, as it looks like a plain
// restart: a client admits a ledger while it hears no admitted master that another list shares.
// Such an admission is lost on its way, which the network might do in any case.
func (r *run) guardAdmissions(lists []list) {
	r.traffic.forbid(func(script sim.Script) bool {
		if !admission.isIn(script) {
			return false
		}
		own := script.Client.Masters()
		heard := func(master *sim.Master) bool { return script.HearsAdmitted(master, hearingSpan) }
		return slices.ContainsFunc(lists, func(other list) bool { return !slices.Equal(other, own) && !slices.ContainsFunc(other, heard) })
	})
}
