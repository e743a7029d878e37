package sim_test

import (
	"slices"
	"sync"
	"time"

	"github.com/quorate/quorate/clock"
	"github.com/quorate/quorate/internal/testbed/sim"
	"github.com/quorate/quorate/redlock"
)

// duel is a holder and a rival that want one name, and each reach a bare majority.
// Only the masters in both majorities keep them apart, so faults are aimed there.
// Faults at random seldom meet all the conditions under which a rule matters.
type duel struct {
	*run
	request               request // the holder's
	holder, rival         *sim.Client
	holderSide, rivalSide []*sim.Master
	shared                []*sim.Master // one, or two of an even number
	contenders            sync.WaitGroup
}

func (r *run) newDuel() *duel {
	masters := r.shuffledMasters()
	majority := len(masters)/2 + 1
	d := &duel{
		run:        r,
		request:    request{names: []string{r.uniqueName("duel")}, ttl: r.maxTTL, manual: r.dice.OneIn(2)},
		holderSide: masters[:majority], rivalSide: masters[len(masters)-majority:],
		shared: masters[len(masters)-majority : majority],
	}
	// They wait for the latest reply that could still give a lease.
	patient := redlock.WithRoundTimeout(2 * r.maxTTL)
	d.holder, d.rival = r.readyClient("holder", patient), r.readyClient("rival", patient)
	d.holder.Reach(d.holderSide...)
	d.rival.Reach(d.rivalSide...)
	for _, crew := range r.crews {
		crew.client.Reach(pick(r.dice, [][]*sim.Master{d.holderSide, d.rivalSide, masters})...)
	}
	return d
}

// replaceRival brings in a rival that has seen nothing of the masters so far.
func (d *duel) replaceRival() {
	d.rival.Close()
	d.rival = d.newClient("rival")
	d.rival.Reach(d.rivalSide...)
}

func (d *duel) name() string { return d.request.names[0] }

// startHolder has the holder try for the name, and keep it for as long as it can.
func (d *duel) startHolder(work time.Duration) {
	d.contenders.Go(func() {
		if lease := d.lock(d.t.Context(), d.holder, d.request); lease != nil {
			d.keep(d.holder, lease, d.request, work)
		}
	})
	time.Sleep(5 * time.Millisecond) // until the masters have voted
}

// startRival has the rival wait for the name.
func (d *duel) startRival(wait time.Duration) {
	q := request{names: d.request.names, ttl: d.request.ttl, wait: wait}
	d.contenders.Go(func() {
		if lease := d.lock(d.t.Context(), d.rival, q); lease != nil {
			d.keep(d.rival, lease, q, q.ttl/4)
		}
	})
}

func (d *duel) finish() {
	d.contenders.Wait()
	d.holder.Close()
	d.rival.Close()
}

// planForgetting returns a function that makes the shared masters lose all that they
// learn from now on.
func (d *duel) planForgetting() func() {
	var faults []func()
	for _, master := range d.shared {
		faults = append(faults, d.forget(master.Server(), master.Server().Snapshot()))
	}
	return func() {
		for _, fault := range faults {
			fault()
		}
	}
}

// takeTurns tests progress on a bare majority, and the tokens of two clients that
// take cluster time from different clocks.
func (r *run) takeTurns() {
	d := r.newDuel()
	defer d.finish()
	d.replaceRival()
	for range 3 {
		for _, client := range []*sim.Client{d.holder, d.holder, d.rival, d.rival} {
			r.mustLock(client, d.name())
		}
	}
}

func (r *run) sharedMastersForget() { r.newDuel().forgetDuringHold() }

// forgetDuringHold strikes between the grant and its reply, during the hold, or just
// before the first validity ends.
func (d *duel) forgetDuringHold() {
	defer d.finish()
	forget, ttl := d.planForgetting(), d.request.ttl
	moment := pick(d.dice, []time.Duration{0, d.dice.Between(0, ttl/2), ttl * 9 / 10})
	if moment == 0 {
		d.delayReplies(d.dice.Between(10*time.Millisecond, ttl/2))
	}
	d.startHolder(2 * ttl)
	d.startRival(3 * ttl)
	time.Sleep(moment)
	forget()
	time.Sleep(d.maxTTL) // so that no later client is new to a step that still matters
}

// delayReplies delays the shared masters' next replies to the holder about the name.
func (d *duel) delayReplies(delay time.Duration) {
	for _, master := range d.shared {
		d.holder.Link(master).DelayReply(d.name(), delay)
	}
}

// lateGrant has a majority's replies arrive within the validity, and then in the
// allowance for drift between the validity's end and the TTL's.
func (r *run) lateGrant() {
	d := r.newDuel()
	defer d.finish()
	ttl := d.request.ttl
	for _, delay := range []time.Duration{r.dice.Between(ttl/2, ttl*9/10), ttl - clock.DefaultDrift.Over(ttl)/2} {
		d.delayReplies(delay)
		link := d.holder.Link(d.shared[0])
		d.startHolder(ttl)
		link.DelayRequest(d.name(), ttl) // so that no renewal hides a validity that is too long
		d.startRival(2 * ttl)
		d.contenders.Wait()
		time.Sleep(ttl)
		link.Heal()
	}
}

// lateRenewal has a renewal's replies arrive about when the validity ends. No later
// renewal gets through.
func (r *run) lateRenewal() {
	d := r.newDuel()
	defer d.finish()
	ttl, link := d.request.ttl, d.holder.Link(d.shared[0])
	d.request.manual = false
	d.startHolder(3 * ttl)
	d.startRival(3 * ttl)
	delay := r.dice.Between(ttl/2, ttl*3/4) // from the renewal, which is at a third
	d.delayReplies(delay)
	link.AfterScript(d.name(), func() { link.DelayRequest(d.name(), 2*ttl) })
}

// stragglerMeetsRefill has the rival win its own side, whose masters then forget,
// so that the holder can put its vote there. The rival's request reaches the shared
// masters only when the holder's vote on them has expired.
func (r *run) stragglerMeetsRefill() {
	d := r.newDuel()
	defer d.finish()
	ttl, rivalsOwn := d.request.ttl, d.rivalSide[len(d.shared):]
	holdersOwn := d.holderSide[:len(d.holderSide)-len(d.shared)]
	for _, master := range rivalsOwn {
		d.holder.Link(master).Heal()
		d.holder.Link(master).DelayRequest(d.name(), ttl/4) // the rival's comes first
	}
	d.startHolder(2 * ttl)
	d.holder.Reach(slices.Concat(holdersOwn, rivalsOwn)...)

	time.Sleep(ttl / 8)
	for _, master := range d.shared {
		d.rival.Link(master).DelayRequest(d.name(), ttl*9/10)
	}
	d.startRival(2 * ttl)
	time.Sleep(ttl / 16)
	for _, master := range rivalsOwn {
		pick(r.dice, []func(){master.Server().Restart, master.Server().Flush})()
	}
}

// deposeSharedMasters promotes replicas that lack the holder's vote. A blind holder
// can make no new connection from the instant at which one would show it the move.
func (r *run) deposeSharedMasters(blind bool) {
	d := r.newDuel()
	defer d.finish()
	snapshots := map[*sim.Master]sim.Snapshot{}
	for _, master := range d.shared {
		snapshots[master] = master.Server().Snapshot()
	}
	d.moveDuringHold(r.lag, func(master *sim.Master) *sim.Server {
		if blind {
			time.AfterFunc(r.lag, d.holder.Link(master).RefuseConnections)
		}
		return r.world.PromotedReplica(snapshots[master])
	})
}

// replaceSharedMasters gives the shared addresses to empty servers. Clients may see
// that at different times only where there are replicas.
func (r *run) replaceSharedMasters() {
	d := r.newDuel()
	defer d.finish()
	var lag time.Duration
	if r.replicas {
		lag = r.lag
	}
	successors := map[*sim.Master]*sim.Server{}
	for _, master := range d.shared {
		successors[master] = r.world.NewServer()
	}
	if lag == hostNameLag {
		time.Sleep(hostNameLag + 2*time.Second) // or it would be taken for a restart
	}
	d.moveDuringHold(lag, func(master *sim.Master) *sim.Server { return successors[master] })
}

// moveDuringHold moves each shared address to a successor. The old servers run on, and
// the holder, which is connected to them, is the last to see the move.
func (d *duel) moveDuringHold(lag time.Duration, successor func(*sim.Master) *sim.Server) {
	span := 2*d.maxTTL + 2*lag + 5*time.Second // beyond the successor's quarantine
	d.startHolder(span)
	time.Sleep(d.dice.Between(0, d.maxTTL))
	for _, master := range d.shared {
		lags := sim.Lags{d.holder: lag}
		for _, crew := range d.crews {
			lags[crew.client] = d.dice.Between(0, lag)
		}
		server := successor(master)
		d.skewClock(server)
		master.MoveTo(server, lags)
	}
	d.replaceRival()
	d.startRival(span)
	time.Sleep(lag)
}
