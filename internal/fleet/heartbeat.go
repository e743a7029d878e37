package fleet

import (
	"cmp"
	"math/rand/v2"
	"time"

	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/server"
	"github.com/quorate/quorate/quorum"
)

const (
	beatEvery = 500 * time.Millisecond
	// A client that holds nothing rests between beats, and sweeps at few of them. Not so
	// at first: it may be short-lived, and its first beat comes before a Cluster's map.
	longestRest, restsPerSweep, firstBeats = 5 * time.Second, 3, 2
	// A page has about 128 fields. After one with a few expired, the next is swept at
	// once, up to a number per beat; after a rich one always, to keep up with any rate.
	fewExpired, manyExpired, pagesPerBeat = 4, 32, 64
	// wallJump is the least jump of the local wall clock that is reported.
	wallJump = 50 * time.Millisecond
)

// runHeartbeat asks each master something small, twice a second unless it rests. That keeps
// the clock samples fresh, finds a restart or a fault while no one is locking, and
// sweeps the ledger. Twice a second it also looks for a jump of the local wall clock.
func (f *Fleet) runHeartbeat(readClock func() time.Time) {
	for i := range f.masters {
		f.running.Go(func() { f.runBeats(i) })
	}
	for last := readClock(); f.ctx.Err() == nil; {
		server.Sleep(f.ctx, beatEvery)
		now := readClock()
		if now.Round(0).Sub(last.Round(0))-now.Sub(last) > wallJump {
			f.cfg.OnWallJump()
		}
		last = now
	}
}

// heart is the state of one master's heartbeat.
type heart struct {
	*Fleet
	index int
	turn  int  // of the shards to sample
	rich  bool // its last sweep found enough to go on at once
}

func (f *Fleet) runBeats(index int) {
	// A random start lets short-lived clients sweep all of a Cluster between them.
	h := heart{Fleet: f, index: index, turn: rand.IntN(ledger.Slots)}
	var sweepDue time.Time
	for beats := 1; f.ctx.Err() == nil; beats++ {
		f.troubled[index].Store(false)
		sweeps := beats <= firstBeats || f.cfg.Holding() || !time.Now().Before(sweepDue)
		swept, fault := h.beat(sweeps)
		if sweeps {
			sweepDue = time.Now().Add(restsPerSweep * f.restLength())
		}
		h.rich = swept >= manyExpired || swept >= fewExpired && beats%pagesPerBeat != 0
		if h.rich {
			sweepDue = time.Time{}
			continue
		}
		server.Sleep(f.ctx, beatEvery)
		if fault == nil && beats >= firstBeats {
			h.rest()
		}
	}
}

// restLength returns the time between the beats of a client that holds nothing. It is well
// within MaxTTL, since a server that was last heard longer ago is taken for another.
func (f *Fleet) restLength() time.Duration {
	mean := min(f.cfg.MaxTTL/2, longestRest)
	return mean*4/5 + rand.N(mean*2/5+1)
}

// rest puts off a beat that is due, while the client has no hold and the master no fault.
func (h *heart) rest() {
	for left := h.restLength() - beatEvery; left > 0 && h.ctx.Err() == nil; left -= beatEvery {
		if h.cfg.Holding() || h.troubled[h.index].Load() {
			return
		}
		server.Sleep(h.ctx, min(left, beatEvery))
	}
}

// beat probes a shard on each of the master's servers, and may sweep a page of it. It
// returns how many fields have gone, and why the master cannot vote.
func (h *heart) beat(withSweep bool) (swept int, fault error) {
	m := h.masters[h.index]
	shards := m.SampleShards(h.turn)
	h.turn++
	var probes, sweeps []*Round
	for _, shard := range shards {
		probes = append(probes, h.askIdly(h.index, ledger.Probe(shard)))
		if withSweep {
			sweeps = append(sweeps, h.askIdly(h.index, ledger.Sweep(shard, h.rich)))
		}
	}
	for i, round := range probes {
		probe := round.heardAll(h.ctx).ballots[h.index].Reply
		// A quarantine that runs may be too short for this client.
		if probe.View != nil && probe.View.Standing != ledger.Admitted {
			h.upkeep.want(shards[i])
		}
		if probed, err := ledger.ParseProbe(probe.Text); err == nil {
			h.seenMark.note(probed.Top)
		}
		fault = cmp.Or(fault, probe.Err, round.Cause(h.index))
	}
	for _, round := range sweeps {
		sweep := round.heardAll(h.ctx).ballots[h.index].Reply
		if sweep.Status == ledger.Done {
			removed, _ := ledger.ParseSweep(sweep.Text)
			swept += removed
		}
	}
	if offset, known := m.Offset(shards[0]); known && fault == nil {
		h.votingOffset[h.index].Store(int64(offset))
	}
	fault = cmp.Or(h.BadList(), fault)
	if h.ctx.Err() == nil {
		h.cfg.OnHealth(h.index, fault)
	}
	return swept, fault
}

func (f *Fleet) askIdly(index int, question ledger.Request) *Round {
	op := within(f.cfg.MaxTTL+f.cfg.Timeout, question)
	op.Idle = true
	return f.start(op, telling, quorum.Of(index), nil)
}
