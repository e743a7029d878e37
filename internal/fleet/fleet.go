package fleet

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quorate/quorate/clock"
	"github.com/quorate/quorate/internal/faults"
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/master"
	"github.com/quorate/quorate/internal/server"
	"github.com/quorate/quorate/quorum"
)

// Config is what a fleet needs to know. The callbacks must not block.
type Config struct {
	server.Config // Start sets Masters, Roster, OnIdentity, OnNewServer and OnStep
	// GuessedMaxTTL is stored on masters that have none, if nothing else tells it.
	GuessedMaxTTL time.Duration

	// Holding reports whether the client has a hold in this fleet.
	Holding func() bool
	// OnHealth gets the result of each heartbeat: why a master cannot vote, or nil.
	OnHealth func(master int, fault error)
	// OnWallJump says that the local wall clock has jumped ahead, which may have ended leases before their
	// timers fire.
	OnWallJump func()
	// OnTimeLost says that more time may have passed than the monotonic clock shows.
	OnTimeLost func()
	// OnSkip says that a master's clock has taken a small step ahead, of that much at most.
	OnSkip func(time.Duration)
}

// Fleet is safe for concurrent use.
type Fleet struct {
	cfg     Config
	masters []*master.Master

	roster       roster
	tendingAsked atomic.Pointer[time.Time] // when a reply last asked for the notes to be tended
	firstSettled atomic.Bool               // the last survey of firstShard found no ledger with several notes

	duplicate atomic.Pointer[error] // set while two addresses show one server
	comparing sync.Mutex            // held while duplicate is worked out
	// steppedAt is when each master's clock last took a large step ahead, on the monotonic clock.
	steppedAt [server.MaxMasters]atomic.Int64
	skipped   atomic.Int64 // the sum of all steps ahead that shorten or end leases
	// votingOffset is that of each master's clock at the last heartbeat at which it could vote.
	votingOffset [server.MaxMasters]atomic.Int64
	// ownToken is the highest of this client's leases, and seenMark the highest that a heartbeat has read.
	ownToken, seenMark highest
	// troubled is set when a master's reply shows a fault or a step of its clock, until its next beat.
	troubled [server.MaxMasters]atomic.Bool

	// Stop waits on these: releases without an outcome, and per master without an answer.
	undecided  atomic.Int64 // also counts each Spread
	unanswered [server.MaxMasters]atomic.Int64

	alarm     alarm
	upkeep    upkeep
	hearts    []*heart // by master
	pulse     server.Worker
	called    atomic.Bool     // since the last pulse
	lastCall  server.LastTime // as the pulse has noted it
	activated atomic.Bool     // there has been a call
	closing   atomic.Bool
	ctx       context.Context // ends the upkeep and the heartbeat
	stop      context.CancelFunc
	running   sync.WaitGroup
}

// Start readies a fleet. Neither the upkeep nor the heartbeat runs before Activate.
func Start(sources []master.Source, cfg Config) *Fleet {
	f := &Fleet{cfg: cfg, upkeep: newUpkeep()}
	f.ctx, f.stop = context.WithCancel(context.Background())
	f.cfg.Masters, f.cfg.OnIdentity, f.cfg.OnStep = len(sources), f.compareIdentities, f.noteStep
	// An heir is stamped before any caller needs it. Its quarantine begins only then, and a proof must begin
	// soon after the last look-up of its predecessor.
	f.cfg.OnNewServer = func(shard int) { f.upkeep.want(shard) }
	f.roster.begin(sources)
	f.cfg.Roster = &f.roster
	f.upkeep.worker.Start(f.ctx, &f.running, f.runUpkeep)
	f.pulse.Start(f.ctx, &f.running, func() { f.runPulse(time.Now) })
	f.comparing.Lock()
	defer f.comparing.Unlock()
	for i, source := range sources {
		f.masters = append(f.masters, master.Start(source, i, &f.cfg.Config))
		f.hearts = append(f.hearts, f.startHeart(i))
	}
	return f
}

// Layout returns where things are stored.
func (f *Fleet) Layout() *ledger.Layout { return &f.cfg.Layout }

// Masters returns the masters in their configured order.
func (f *Fleet) Masters() []*master.Master { return f.masters }

// Majority returns how many votes it takes to win.
func (f *Fleet) Majority() int { return quorum.Majority(len(f.masters)) }

// All returns the set of all masters.
func (f *Fleet) All() quorum.Set { return quorum.All(len(f.masters)) }

// Time returns cluster time in microseconds at the local instant t, if a majority is
// answering. It is the latest time that the clocks of a majority of all masters have reached.
func (f *Fleet) Time(shard int, t time.Time) (micros int64, known bool) {
	offsets := f.offsets(shard, t, make([]time.Duration, 0, server.MaxMasters))
	if len(offsets) < f.Majority() {
		return 0, false
	}
	// A silent master's clock may be behind, so it counts as the slowest. safety.Plan.Floor relies on a
	// majority of all the clocks having reached each token that is proposed.
	for slowest := slices.Min(offsets); len(offsets) < len(f.masters); {
		offsets = append(offsets, slowest) // a silent master's clock may be behind
	}
	return (server.Monotonic(t) + clock.Median(offsets)).Microseconds(), true
}

// Now returns cluster time, or the local time if that is not known. It is only for what is shown to people.
func (f *Fleet) Now(shard int) time.Time {
	now := time.Now()
	if micros, known := f.Time(shard, now); known {
		return time.UnixMicro(micros)
	}
	return now
}

// offsets appends those of the masters that are answering.
func (f *Fleet) offsets(shard int, now time.Time, offsets []time.Duration) []time.Duration {
	for _, m := range f.masters {
		if offset, known := m.Offset(shard, now); known {
			offsets = append(offsets, offset)
		}
	}
	return offsets
}

// TTLCap returns the longest validity that a master last gave, or 0 if none has voted yet.
func (f *Fleet) TTLCap() (longest time.Duration) {
	for _, m := range f.masters {
		longest = max(longest, m.Limits().TTLCap)
	}
	return longest
}

// Listen subscribes to wake-ups for a shard on every master. A waiter calls it before each pause.
func (f *Fleet) Listen(shard int) {
	f.Activate()
	for _, m := range f.masters {
		m.Listen(shard)
	}
}

// Watch subscribes to announcements for a shard on every master, until stop is called.
func (f *Fleet) Watch(shard int) (stop func()) {
	for _, m := range f.masters {
		m.Watch(shard)
	}
	return func() {
		for _, m := range f.masters {
			m.Unwatch()
		}
	}
}

// Listening reports whether wake-ups can come from a majority.
func (f *Fleet) Listening() bool {
	subscribed := 0
	for _, m := range f.masters {
		if m.Listening() {
			subscribed++
		}
	}
	return subscribed >= f.Majority()
}

// BadList returns an error while no majority of these masters can be relied on. That is so if two of them show
// the same server, which would vote twice. It is also so if even one serves clients whose list rules this
// client's out, because the rest could then give it a majority that theirs does not meet.
func (f *Fleet) BadList() error {
	if err := f.duplicate.Load(); err != nil {
		return *err
	}
	for _, m := range f.masters {
		if err := m.OtherList(); err != nil {
			return err
		}
	}
	return nil
}

func (f *Fleet) compareIdentities() {
	f.comparing.Lock()
	defer f.comparing.Unlock()
	f.meetServers()
	owners := map[string]*master.Master{}
	for _, m := range f.masters {
		for _, id := range m.RunIDs() {
			if other := owners[id]; other != nil && other != m {
				f.duplicate.Store(new(faults.Faultf(faults.CauseDuplicate,
					"%s and %s are the same server: list each master once", other.Name, m.Name)))
				return
			}
			owners[id] = m
		}
	}
	f.duplicate.Store(nil)
}

// Interrupt makes every round but a release give up.
func (f *Fleet) Interrupt() { f.closing.Store(true) }

// lastUpkeep returns how long Stop lets the upkeep finish. Without that, a deployment of
// short-lived clients would never admit a master that it can do without, or drop an old list.
func (f *Fleet) lastUpkeep() time.Duration {
	const least, roundTrips = 50 * time.Millisecond, 6
	var slowest time.Duration
	for _, m := range f.masters {
		if _, answering := m.Offset(f.firstShard(), time.Now()); answering {
			slowest = max(slowest, m.Latency(f.firstShard()))
		}
	}
	return min(max(least, roundTrips*slowest), time.Second)
}

// Stop lets releases reach the masters that answer, and ends every goroutine.
func (f *Fleet) Stop() {
	poll(f.lastUpkeep(), f.upkeep.idle)
	poll(min(f.cfg.Timeout, time.Second), f.released)
	f.stop()
	for _, m := range f.masters {
		f.running.Go(m.Stop)
	}
	f.running.Wait()
}

func (f *Fleet) released() bool {
	for i, m := range f.masters {
		if f.unanswered[i].Load() > 0 && !m.AnySilent() {
			return false
		}
	}
	return f.undecided.Load() == 0
}

// poll waits until done says so, or for timeout. It is for shutdown, where
// signalling instead would put a cost on every operation before it.
func poll(timeout time.Duration, done func() bool) {
	for end := time.Now().Add(timeout); !done() && time.Now().Before(end); {
		time.Sleep(500 * time.Microsecond)
	}
}
