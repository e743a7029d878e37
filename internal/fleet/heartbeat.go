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
	longestRest = 5 * time.Second
	// A sweep removes the expired fields from a page of the ledger, which has about 128 fields. After a page
	// with fewExpired, the next is swept at once, up to pagesPerBeat. After one with manyExpired there is no
	// such limit, so that sweeping keeps up with any rate of locking.
	fewExpired, manyExpired, pagesPerBeat = 4, 32, 64
)

// heart asks one master something small when nothing else has. That keeps the clock samples
// fresh, finds a restart or a fault while no one is locking, and sweeps the ledger.
//
// In a Cluster a beat sweeps one slot of each node. So where only one client is in use, a few expired votes may
// stay in a ledger for a day.
type heart struct {
	*Fleet
	index  int
	worker server.Worker // which the pulse wakes

	// Only the worker touches the rest.
	turn     int // of the shards to sample
	beats    int
	last     beatResult
	lastBeat server.LastTime
	rest     time.Duration // after the last beat
	backoff  time.Duration // 0 unless the last beat had no answer
}

// beatResult is what a beat has found.
type beatResult struct {
	fault    error // why the master cannot vote
	answered bool
	hadTurn  bool // it swept, as no other client had just done so
	removed  int
}

func (f *Fleet) startHeart(index int) *heart {
	// A random start lets short-lived clients sweep all of a Cluster between them.
	h := &heart{Fleet: f, index: index, turn: rand.IntN(ledger.Slots)}
	h.worker.Start(f.ctx, &f.running, h.beatIfDue)
	return h
}

func (h *heart) beatIfDue() {
	for goesOn := false; h.ctx.Err() == nil && (goesOn || h.isDue()); {
		h.troubled[h.index].Store(false)
		h.last = h.beat(goesOn)
		h.beats++
		h.lastBeat.Set(time.Now())
		h.rest = h.restLength()
		h.backoff = min(max(2*h.backoff, pulseEvery/2), h.rest)
		if h.last.answered {
			h.backoff = 0
		}
		goesOn = h.last.removed >= manyExpired || h.last.removed >= fewExpired && h.beats%pagesPerBeat != 0
	}
}

func (h *heart) isDue() bool {
	switch {
	case h.last.fault != nil || h.troubled[h.index].Load():
		// A server that is stalled must not find every client's new connections waiting.
		return !h.lastBeat.Within(max(h.backoff, pulseEvery/2))
	case h.cfg.BestEffort && !h.inUse():
		return false // its holds rest on nothing that a beat could show
	case h.beats == 1:
		// The client may be short-lived, and its first beat came before it knew a Cluster's nodes. So the
		// second comes soon.
		return !h.lastBeat.Within(pulseEvery / 2)
	case h.lastBeat.Within(h.rest):
		return false
	}
	// Any reply shows all that a probe would, except the highest token. So a master that has been heard lately
	// needs a beat only if this client is the one that sweeps it, or now and then for that token.
	return h.last.hadTurn || !h.masters[h.index].HeardWithin(h.rest) || !h.lastBeat.Within(server.InUseFor)
}

// restLength returns how long a healthy master may go unheard until the next pulse. It is well
// within MaxTTL, since a server that was last heard longer ago is taken for another.
func (f *Fleet) restLength() time.Duration {
	longest := max(min(f.cfg.MaxTTL/2, longestRest)-pulseEvery, pulseEvery/2)
	return longest - rand.N(longest/5)
}

// beat probes a shard on each of the master's servers, and offers to sweep a page of it.
func (h *heart) beat(goesOn bool) (found beatResult) {
	m := h.masters[h.index]
	shards := m.SampleShards(h.turn)
	h.turn++
	var probes, sweeps []*Round
	for _, shard := range shards {
		probes = append(probes, h.askIdly(h.index, ledger.Probe(shard)))
		sweeps = append(sweeps, h.askIdly(h.index, ledger.Sweep(shard, goesOn)))
	}
	for i, round := range probes {
		probe := round.heardAll(h.ctx).ballots[h.index].Reply
		// Even a quarantine that is running needs a look, since a client with a lower MaxTTL may have begun it.
		if probe.View != nil && probe.View.Standing != ledger.Admitted {
			h.upkeep.want(shards[i])
		}
		if probed, err := ledger.ParseProbe(probe.Text); err == nil {
			h.seenMark.note(probed.Top)
		}
		found.answered = found.answered || probe.View != nil
		found.fault = cmp.Or(found.fault, round.blame(h.index, probe.Err), round.Cause(h.index))
	}
	for _, round := range sweeps {
		sweep := round.heardAll(h.ctx).ballots[h.index].Reply
		if sweep.Status == ledger.Done && sweep.Text != "" {
			removed, _ := ledger.ParseSweep(sweep.Text)
			found.hadTurn = true
			found.removed += removed
		}
	}
	if offset, known := m.Offset(shards[0], time.Now()); known && found.fault == nil {
		h.votingOffset[h.index].Store(int64(offset))
	}
	found.fault = cmp.Or(h.BadList(), found.fault)
	if h.ctx.Err() == nil {
		h.cfg.OnHealth(h.index, found.fault)
	}
	return found
}

func (f *Fleet) askIdly(index int, question ledger.Request) *Round {
	op := within(f.cfg.MaxTTL+f.cfg.Timeout, question)
	op.Idle = true
	return f.start(op, telling, quorum.Of(index), nil)
}
