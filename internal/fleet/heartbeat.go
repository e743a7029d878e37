package fleet

import (
	"cmp"
	"math/rand/v2"
	"time"

	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/master"
	"github.com/quorate/quorate/internal/server"
	"github.com/quorate/quorate/quorum"
)

const (
	beatEvery = 500 * time.Millisecond
	// A page has about 128 fields. After one with a few expired, the next is swept at
	// once, up to a number per beat; after a rich one always, to keep up with any rate.
	fewExpired, manyExpired, pagesPerBeat = 4, 32, 64
	// wallJump is the least jump of the local wall clock that is reported.
	wallJump = 50 * time.Millisecond
)

// runHeartbeat asks each master something small twice a second. That keeps the
// clock samples fresh, finds a restart or a fault while no one is locking, and
// sweeps the ledger. At the same pace it looks for a jump of the local wall clock.
func (f *Fleet) runHeartbeat(readClock func() time.Time) {
	for i, m := range f.masters {
		f.running.Go(func() { f.beat(i, m) })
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

func (f *Fleet) beat(index int, m *master.Master) {
	// A random start lets short-lived clients sweep the whole ledger between them.
	cursor, turn := uint64(rand.Uint32()), rand.IntN(ledger.Slots)
	for pages := 1; f.ctx.Err() == nil; pages, turn = pages+1, turn+1 {
		shards := m.SampleShards(turn)
		var probes, sweeps []*Round
		for _, shard := range shards {
			probes = append(probes, f.askIdly(index, ledger.Probe(shard)))
			sweeps = append(sweeps, f.askIdly(index, ledger.Sweep(shard, cursor)))
		}
		var fault error
		var swept int
		for i, shard := range shards {
			probe, sweep := probes[i].heardAll(f.ctx).ballots[index].Reply, sweeps[i].heardAll(f.ctx).ballots[index].Reply
			// A quarantine that runs may be too short for this client.
			if probe.View != nil && probe.View.Standing != ledger.Admitted {
				f.upkeep.want(shard)
			}
			fault = cmp.Or(fault, probe.Err, probes[i].Cause(index))
			if sweep.Status == ledger.Done {
				next, fields := ledger.ParsePage(sweep.Text)
				cursor, swept = next, swept+len(fields)
			}
		}
		if offset, known := m.Offset(shards[0]); known && fault == nil {
			f.votingOffset[index].Store(int64(offset))
		}
		if f.ctx.Err() == nil {
			f.cfg.OnHealth(index, cmp.Or(f.BadList(), fault))
		}
		if swept < fewExpired || swept < manyExpired && pages%pagesPerBeat == 0 {
			server.Sleep(f.ctx, beatEvery)
		}
	}
}

func (f *Fleet) askIdly(index int, question ledger.Request) *Round {
	op := within(f.cfg.MaxTTL+f.cfg.Timeout, question)
	op.Idle = true
	return f.start(op, telling, quorum.Of(index), nil)
}
