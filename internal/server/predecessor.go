package server

import (
	"context"
	"errors"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/clock"
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/safety"
)

// A promoted server waits out a quarantine because it may lack votes of its predecessor, and because that one
// may still be voting. After a planned failover the predecessor is there to be asked, so a client can often
// prove that neither is so. This file gathers the evidence, and fleet/proof.go acts on it.
//
// Only a client that knew the predecessor can do that. So each client keeps a sighting of every replaceable
// server whose ledger it has seen admitted.

const (
	keepSightings = time.Minute
	// mostAhead bounds the wait for votes that an heir's clock has ended too early.
	mostAhead       = time.Second
	firstProofPause = 50 * time.Millisecond
)

// sighting is a server whose ledger this client has seen admitted.
type sighting struct {
	named *safety.LookUp // the last that named it
	clock clock.Tracker
}

// sightings has the sightings of a master's servers, by their replication history.
type sightings struct {
	mu        sync.Mutex
	byHistory map[string]sighting
}

// note takes the view of an admitted ledger, and the server's clock as of then.
func (s *sightings) note(view *View, tracked clock.Tracker) {
	if !view.LookUp.Replaceable() || !view.LookUp.Names(view.Server) || view.OtherList > 0 {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byHistory == nil {
		s.byHistory = map[string]sighting{}
	}
	history := view.LookUp.Server.History
	if _, known := s.byHistory[history]; !known {
		maps.DeleteFunc(s.byHistory, func(_ string, old sighting) bool { return old.named.OlderThan(keepSightings, time.Now()) })
	}
	s.byHistory[history] = sighting{view.LookUp, tracked}
}

// update moves a server's sighting on to a later look-up that has named it.
func (s *sightings) update(named *safety.LookUp) {
	s.mu.Lock()
	defer s.mu.Unlock()
	seen, found := s.byHistory[named.Server.History]
	if found && seen.named.Names(named.Server) {
		s.byHistory[named.Server.History] = sighting{named, seen.clock}
	}
}

func (s *sightings) find(history string) (seen sighting, found bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	seen, found = s.byHistory[history]
	return seen, found
}

// Predecessor is the server whose history a promoted one, its heir, goes on from. It is
// safe for concurrent use.
type Predecessor struct {
	sighting
	shared    *Shared
	heir      *safety.Identity
	heirClock clock.Tracker
	heirNamed time.Time // by when a look-up had named the heir

	followed atomic.Pointer[Evidence] // set once it is seen to follow the heir, which holds for every shard
	nextTry  atomic.Int64             // as a time since heirNamed
	// asking keeps the calls to one connection. A second would be dialled at an address that
	// leads to the heir by now, and would take the first one's place in the pool.
	asking chan struct{}
}

// predecessorOf returns the predecessor of the view's server, if it is time to try a proof.
func (w *witness) predecessorOf(view View, now time.Time) *Predecessor {
	heir := view.Server
	if heir.Former == "" || !view.Trusted() || !view.LookUp.Final {
		return nil
	}
	if w.predecessor == nil || w.predecessor.heir.Marker() != heir.Marker() {
		// The heir must go on from the very history that this client saw admitted. Otherwise one failover could
		// lose Alice's vote, and a planned one follow. The second shows no loss, though her vote is missing.
		seen, found := w.shared.sightings.find(heir.Former)
		// With more time between the two look-ups, another replica may have been promoted meanwhile, and Alice
		// may have reclaimed there. This heir would be proven without her vote.
		if !found || seen.named.OlderThan(safety.SoonAfterLookUp(w.shared.Drift), now) {
			return nil
		}
		w.predecessor = &Predecessor{sighting: seen, shared: w.shared, heir: heir, heirClock: w.clock, heirNamed: now, asking: make(chan struct{}, 1)}
	}
	if int64(now.Sub(w.predecessor.heirNamed)) < w.predecessor.nextTry.Load() {
		return nil
	}
	return w.predecessor
}

// mayBeProven reports whether the quarantine began on the Predecessor's own ledger, while that was admitted.
// Suppose that an heir is proven, grants votes, and is flushed. It must not be proven again, because its
// predecessor never had those votes.
func (v *View) mayBeProven() bool {
	return v.Predecessor != nil && v.Standing == ledger.Quarantined && v.Predecessor.named.Server.Wrote(v.Replaced)
}

// Evidence is what a predecessor shows. The zero value proves nothing.
type Evidence struct {
	// Follows says that the predecessor is now a replica of the heir, which has all that it ever wrote.
	Follows bool
	// Ahead is the most by which the heir's clock is ahead of the predecessor's. Replicated votes keep their
	// deadlines, so they would expire on the heir that much too early.
	Ahead time.Duration
	// RunsOn says that the predecessor is still a primary, so that its ledger can be retired and copied.
	RunsOn bool
}

// Examine asks the predecessor what has become of it.
func (p *Predecessor) Examine(ctx context.Context) (evidence Evidence) {
	p.asking <- struct{}{}
	defer func() { <-p.asking }()
	if followed := p.followed.Load(); followed != nil {
		return *followed
	}
	old, cluster := p.named.Server, p.shared.Layout.Cluster
	client := p.shared.Topology.Reach(p.named)
	if client == nil {
		return Evidence{}
	}
	sent, serverTime := time.Now(), redis.NewTimeCmd(ctx, "time")
	id, err := LinkTo(ctx, client).Identity(cluster, serverTime)
	tracked, steady := p.trackClock(time.Duration(serverTime.Val().UnixNano()), sent)
	ahead := max(p.heirClock.AheadOf(&tracked), 0) + p.shared.Drift.Over(time.Since(p.heirNamed))

	switch {
	// Only the process that this client knew, with a clock that has not stepped, is evidence of anything.
	case id == nil || id.RunID != old.RunID || serverTime.Err() != nil || !steady:
	case errors.Is(err, ErrReplica) && id.ResyncedWith(p.heir) && ahead <= mostAhead:
		evidence = Evidence{Follows: true, Ahead: ahead}
		p.followed.Store(&evidence)
		return evidence
	// Only Sentinels can vouch for the heir. At a plain address, any stray primary could have the real one
	// retired. A Cluster's deposed node needs no retiring, as it gives its slots up as soon as it can be
	// reached.
	case err == nil && p.shared.InGroup && !cluster:
		return Evidence{RunsOn: true}
	}
	return Evidence{}
}

// trackClock reports whether a reading shows no step since the sighting. A step may have
// ended votes that still count.
func (p *Predecessor) trackClock(serverTime time.Duration, sent time.Time) (tracked clock.Tracker, steady bool) {
	tracked = p.clock
	_, stepped := tracked.Observe(sampleOf(serverTime, sent, time.Now()), p.shared.Drift)
	return tracked, !stepped
}

// Postpone spaces the tries ever further: most predecessors that fail one have crashed.
func (p *Predecessor) Postpone() {
	tried := time.Since(p.heirNamed)
	p.nextTry.Store(int64(tried + max(firstProofPause, tried/2)))
}

// Retire makes sure that the predecessor's ledger is retired in favour of the heir, and in the same script
// reads from it. It reports false unless all that is done.
//
// The Lua refuses if the ledger was retired for another heir. Two replicas that are promoted in turn must not
// both be given its votes, since the second would lack those that the first has granted since.
func (p *Predecessor) Retire(ctx context.Context, reads []ledger.Request) (state ledger.State, results []ledger.Result, done bool) {
	p.asking <- struct{}{}
	defer func() { <-p.asking }()
	s, old := p.shared, p.named.Server
	ops := []*Op{{Request: ledger.Retire(reads[0].Shard, p.heir.Marker(), safety.DeposedWithin)}}
	for _, read := range reads {
		ops = append(ops, &Op{Request: read})
	}
	sent := time.Now()
	output, err := s.runScript(LinkTo(ctx, s.Topology.Reach(p.named)), old, ops)
	if err != nil {
		return ledger.State{}, nil, false
	}
	_, steady := p.trackClock(time.Duration(output.Time)*time.Microsecond, sent)
	state, refused := ledger.ParseState(output.Result(0).Text)
	if refused != nil || !steady {
		return ledger.State{}, nil, false
	}
	for i := range reads {
		results = append(results, output.Result(1+i))
	}
	return state, results, true
}
