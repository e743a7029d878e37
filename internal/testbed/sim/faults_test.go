package sim_test

import (
	"slices"
	"sync"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/sim"
)

// episode is a stretch of faults. It begins with every master voting, and leaves
// every server running.
type episode struct {
	name string
	play func()
}

// episodes returns all that the setting allows, in a random order.
func (r *run) episodes() []episode {
	episodes := r.shortEpisodes()
	if r.setting == maintained {
		episodes = r.maintenanceEpisodes()
	}
	r.dice.Shuffle(len(episodes), func(i, j int) { episodes[i], episodes[j] = episodes[j], episodes[i] })
	return episodes
}

func (r *run) shortEpisodes() []episode {
	episodes := []episode{
		{"storm", r.storm},
		{"turns on bare majorities", r.takeTurns},
		{"the shared masters forget", r.sharedMastersForget},
		{"a late grant", r.lateGrant},
		{"a late renewal", r.lateRenewal},
		{"MaxTTL changes", r.changeMaxTTL},
	}
	if r.setting != wildClocks {
		episodes = append(episodes,
			episode{"a straggler meets a refill", r.stragglerMeetsRefill},
			episode{"empty servers take the shared addresses", r.replaceSharedMasters},
		)
	}
	if r.setting == replicated {
		episodes = append(episodes,
			episode{"the holder sees a promotion late", func() { r.deposeSharedMasters(false) }},
			episode{"the holder never sees a promotion", func() { r.deposeSharedMasters(true) }},
		)
	}
	return episodes
}

func (r *run) skewClock(server *sim.Server) {
	// After data loss, tokens rest on the clocks' being within a quarantine of each
	// other. These rates keep them so for a whole run, which is longer the longer the lag.
	skew, drift := shortMaxTTL/8, 0.002/r.lag.Seconds()
	if r.setting == wildClocks {
		skew, drift = pick(r.dice, []time.Duration{time.Second, time.Hour}), 0.009
	}
	server.StepClock(r.dice.Between(-skew, skew))
	server.SetClockRate(1 + drift*(2*r.dice.Float64()-1))
}

// forget returns a fault that loses a server's votes, in a way that the setting allows.
func (r *run) forget(server *sim.Server, earlier sim.Snapshot) func() {
	if r.setting == wildClocks {
		// It is too large to hide in a slow reply, or behind the steps back.
		step := r.dice.Between(time.Minute, time.Hour)
		return func() { server.StepClock(step) }
	}
	return pick(r.dice, []func(){server.Restart, server.Flush, func() { server.RestartFrom(earlier) }})
}

const stepsBackPerRun, longestStepBack = 2, time.Second

// storm has faults of every kind at random, one upon another.
func (r *run) storm() {
	masters := r.world.Masters()
	var snapshots []sim.Snapshot
	for _, master := range masters {
		snapshots = append(snapshots, master.Server().Snapshot())
	}
	for _, crew := range r.crews {
		for _, link := range crew.client.Links() {
			link.SetNoise(sim.Noise{Lost: 0.01, Reset: 0.02, Late: 0.05, Lateness: pick(r.dice, []time.Duration{r.maxTTL / 10, 2 * r.maxTTL})})
		}
	}
	stepsBack := 0
	for range 20 {
		time.Sleep(r.dice.Between(0, r.maxTTL/2))
		index, client := r.dice.IntN(len(masters)), pick(r.dice, r.crews).client
		server, link := masters[index].Server(), client.Link(masters[index])
		switch fault := r.dice.IntN(10); {
		case fault < 3:
			client.Reach(r.shuffledMasters()[r.dice.IntN(len(masters)/2+2):]...)
		case fault < 5:
			link.Delay(r.dice.Between(0, r.maxTTL/8))
		case fault < 6:
			link.AfterScript(first, link.Cut)
		case fault < 7:
			r.forget(server, snapshots[index])()
		case fault < 8 && r.setting != wildClocks:
			snapshots[index] = server.Snapshot()
			server.Stop()
			time.Sleep(r.dice.Between(0, r.maxTTL))
			server.RestartFrom(snapshots[index])
		case fault < 8 && stepsBack < stepsBackPerRun:
			stepsBack++
			server.StepClock(-r.dice.Between(0, longestStepBack))
		default:
			client.Reach(masters...)
		}
	}
}

func (r *run) shuffledMasters() []*sim.Master {
	masters := r.world.Masters()
	r.dice.Shuffle(len(masters), func(i, j int) { masters[i], masters[j] = masters[j], masters[i] })
	return masters
}

// changeMaxTTL gives the clients a higher MaxTTL before the masters, and a lower one
// after them. Masters forget during the change.
func (r *run) changeMaxTTL() {
	target := shortMaxTTL + longMaxTTL - r.maxTTL
	if target > r.maxTTL {
		r.redeploy(target)
	}
	operator := r.readyClient("operator")
	defer operator.Close()

	d := r.newDuel()
	var firstTry sync.WaitGroup
	pause := r.dice.Between(10*time.Millisecond, shortMaxTTL/2)
	firstTry.Go(func() {
		time.Sleep(pause)
		r.world.Logf("%v sets MaxTTL to %v", operator, target)
		r.checkError(operator, "SetMaxTTL", operator.SetMaxTTL(r.t.Context(), target))
	})
	d.forgetDuringHold()
	firstTry.Wait()

	r.heal()
	r.awaitEveryMaster(operator)
	require.NoError(r.t, operator.SetMaxTTL(r.t.Context(), target))
	if target < r.maxTTL {
		r.redeploy(target)
	}
}

// redeploy replaces the crews one by one, and closes each in the midst of its work.
func (r *run) redeploy(maxTTL time.Duration) {
	r.maxTTL = maxTTL
	for i, old := range slices.Clone(r.crews) {
		r.crews[i] = r.startCrew()
		old.client.Close()
		old.stop()
		old.workers.Wait()
	}
}
