package sim_test

import (
	"slices"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/sim"
)

// maintenanceEpisodes are aimed at reclaims and proofs. Where nothing hinders one, they
// check that it happens.
func (r *run) maintenanceEpisodes() []episode {
	episodes := []episode{
		{"every master forgets", r.everyMasterForgets},
		pick(r.dice, []episode{
			{"storm", r.storm},
			{"the shared masters forget", r.sharedMastersForget},
			{"a straggler meets a refill", r.stragglerMeetsRefill},
			{"empty servers take the shared addresses", r.replaceSharedMasters},
		}),
	}
	if !r.replicas {
		return episodes
	}
	if r.sentinels {
		episodes = append(episodes, episode{"the old masters are retired", func() { r.failOverCleanly(runsOn) }})
	}
	return append(episodes,
		episode{"the old masters follow their heirs", func() { r.failOverCleanly(follows) }},
		episode{"a failover goes wrong", r.failOverBadly},
	)
}

// newBriskDuel is one whose clients know at once which masters they do not reach, so that
// no stamp or proof waits for a timeout.
func (r *run) newBriskDuel() *duel {
	d := r.newDuel()
	for client, side := range map[*sim.Client][]*sim.Master{d.holder: d.holderSide, d.rival: d.rivalSide} {
		client.Heal()
		for _, master := range r.world.Masters() {
			if !slices.Contains(side, master) {
				client.Link(master).Sever()
			}
		}
	}
	return d
}

func (r *run) everyMasterForgets() {
	d := r.newBriskDuel()
	defer d.finish()
	d.request.manual = false
	lease := r.lock(r.t.Context(), d.holder, d.request)
	require.NotNil(r.t, lease)
	defer r.unlock(d.holder, lease)
	d.startRival(2 * r.maxTTL)
	time.Sleep(r.dice.Between(time.Second, r.maxTTL))
	for _, master := range r.world.Masters() {
		pick(r.dice, []func(){master.Server().Restart, master.Server().Flush})()
	}
	time.Sleep(r.maxTTL)
	if r.lag != statedLag { // which a reclaim must outlast
		assert.NoError(r.t, lease.Err(), "no reclaim has kept the lease")
	}
}

// succession promotes an heir of a server, whose replica had got as far as the snapshot.
type succession func(d *duel, old *sim.Server, stale sim.Snapshot) (heir *sim.Server)

func follows(_ *duel, old *sim.Server, _ sim.Snapshot) *sim.Server { return old.FailOver() }

func runsOn(d *duel, _ *sim.Server, stale sim.Snapshot) *sim.Server {
	return d.world.PromotedReplica(stale)
}

func losesWrites(d *duel, old *sim.Server, stale sim.Snapshot) *sim.Server {
	heir := d.world.PromotedReplica(stale)
	time.AfterFunc(d.dice.Between(0, pick(d.dice, []time.Duration{0, moment, time.Second})), func() { old.Demote(heir) })
	return heir
}

// losesWritesAndFollows hides a lossy failover behind a planned one.
func losesWritesAndFollows(d *duel, old *sim.Server, stale sim.Snapshot) *sim.Server {
	heir := d.world.PromotedReplica(stale).FailOver()
	old.Demote(heir)
	return heir
}

// failOver gives the shared masters heirs during a hold, and returns the old servers. The
// rival knew those, and is the first to see the move. Each crew may try a proof too.
func (d *duel) failOver(succeed succession) (old []*sim.Server) {
	var stale []sim.Snapshot
	for _, master := range d.shared {
		old, stale = append(old, master.Server()), append(stale, master.Server().Snapshot())
	}
	span := d.maxTTL*3/2 + d.lag // beyond the end of a lease that only the old servers renew
	d.startHolder(span)
	d.startRival(span)
	time.Sleep(d.dice.Between(moment, d.maxTTL/4))
	for i, master := range d.shared {
		lags := sim.Lags{d.holder: pick(d.dice, []time.Duration{0, d.lag})}
		for _, crew := range d.crews {
			lags[crew.client] = pick(d.dice, []time.Duration{0, d.dice.Between(0, d.lag)})
		}
		heir := succeed(d, old[i], stale[i])
		d.skewClock(heir)
		master.MoveTo(heir, lags)
	}
	return old
}

func (r *run) failOverCleanly(succeed succession) {
	d := r.newBriskDuel()
	defer d.finish()
	d.failOver(succeed)
	time.Sleep(r.maxTTL / 2) // far less than any quarantine
	for _, master := range d.shared {
		assert.True(r.t, master.Server().Admitted(), "no proof has admitted %v", master.Server())
	}
}

// failOverBadly may lose writes, stop provers halfway, and have the old servers forget
// that they were retired.
func (r *run) failOverBadly() {
	d := r.newBriskDuel()
	defer d.finish()
	old := d.failOver(pick(r.dice, []succession{follows, runsOn, runsOn, losesWrites, losesWritesAndFollows}))
	for _, client := range r.world.Clients() {
		if client != d.holder && !r.dice.OneIn(3) {
			interruptAfter(client.Link(d.shared[0]), 1+r.dice.IntN(20), r.dice.Between(0, r.maxTTL/2))
		}
	}
	time.Sleep(r.dice.Between(0, 2*time.Second))
	for _, server := range old {
		pick(r.dice, []func(){server.Restart, server.Flush, func() {}})()
	}
	time.Sleep(r.lag)
}

// interruptAfter severs a link for a time, once that many more scripts have run on it.
func interruptAfter(link *sim.Link, scripts int, lasting time.Duration) {
	link.AfterScript(ledgerKey, func() {
		if scripts > 1 {
			interruptAfter(link, scripts-1, lasting)
			return
		}
		link.Sever()
		time.AfterFunc(lasting, link.Heal)
	})
}
