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

// A promoted server needs no quarantine if its ledger is proven to lack no vote of the
// server before it. Only a client that knew that server can ask it for the evidence.

const (
	keepSightings = time.Minute
	// mostAhead bounds the wait for votes that an heir's clock has ended too early.
	mostAhead       = time.Second
	firstProofPause = 50 * time.Millisecond
)

// sighting is a server as it was when it last voted.
type sighting struct {
	view  *View
	addr  string
	clock clock.Tracker
}

// sightings has a master's replaceable servers by their history.
type sightings struct {
	mu        sync.Mutex
	byHistory map[string]sighting
}

// note takes the sighting of an admitted ledger.
func (s *sightings) note(seen sighting) {
	view := seen.view
	if !view.Server.Replaceable || !view.LookUp.Names(view.Server) || view.OtherList > 0 {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byHistory == nil {
		s.byHistory = map[string]sighting{}
	}
	if _, known := s.byHistory[view.Server.History]; !known {
		maps.DeleteFunc(s.byHistory, func(_ string, old sighting) bool { return old.view.LookUp.OlderThan(keepSightings, time.Now()) })
	}
	s.byHistory[view.Server.History] = seen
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
	named     time.Time // by when a look-up had named the heir

	followed atomic.Pointer[Evidence] // once seen, it holds for every shard
	nextTry  atomic.Int64             // as a time since named
	// asking keeps the calls to one connection. A second would be dialled at an address that
	// leads to the heir by now, and would take the first one's place in the pool.
	asking chan struct{}
}

// predecessorOf returns that of the view's server, if a proof is due.
func (w *witness) predecessorOf(view View, now time.Time) *Predecessor {
	heir := view.Server
	if heir.Former == "" || !view.Trusted() || !view.LookUp.Final {
		return nil
	}
	if w.predecessor == nil || w.predecessor.heir.Marker() != heir.Marker() {
		seen, found := w.shared.sightings.find(heir.Former)
		// With more time between the two look-ups, another replica may have voted meanwhile.
		// Its quarantine allows for the lag at either end; see afterAMove.
		if !found || seen.view.LookUp.OlderThan(seen.view.MaxTTL-min(view.Takeover.Lag, safety.IPLag), now) {
			return nil
		}
		w.predecessor = &Predecessor{sighting: seen, shared: w.shared, heir: heir, heirClock: w.clock, named: now, asking: make(chan struct{}, 1)}
	}
	if int64(now.Sub(w.predecessor.named)) < w.predecessor.nextTry.Load() {
		return nil
	}
	return w.predecessor
}

// mayBeProven reports whether the ledger's stamp found the Predecessor's ledger admitted.
// Otherwise it was flushed, or has been admitted once before, and may have voted.
func (v *View) mayBeProven() bool {
	return v.Predecessor != nil && v.Standing == ledger.Quarantined && v.Predecessor.view.Server.Wrote(v.Replaced)
}

// Evidence is what a predecessor shows. The zero value proves nothing.
type Evidence struct {
	// Follows says that it is a replica of the heir, which has all that it ever wrote.
	Follows bool
	// Ahead is the most by which the heir's clock then ends those votes too early.
	Ahead time.Duration
	// RunsOn says that it is still a master, and can be retired.
	RunsOn bool
}

// Examine asks the predecessor what has become of it.
func (p *Predecessor) Examine(ctx context.Context) (evidence Evidence) {
	p.asking <- struct{}{}
	defer func() { <-p.asking }()
	if followed := p.followed.Load(); followed != nil {
		return *followed
	}
	old, cluster := p.view.Server, p.shared.Layout.Cluster
	client := p.shared.Topology.Reach(old, p.addr)
	if client == nil {
		return Evidence{}
	}
	sent, serverTime := time.Now(), redis.NewTimeCmd(ctx, "time")
	id, err := readIdentity(ctx, client, cluster, func(pipe redis.Pipeliner) error {
		_ = pipe.Process(ctx, serverTime) // only queues
		_, err := pipe.Exec(ctx)
		return err
	})
	tracked, steady := p.trackClock(time.Duration(serverTime.Val().UnixNano()), sent)
	ahead := max(p.heirClock.AheadOf(&tracked), 0) + p.shared.Drift.Over(time.Since(p.named))

	switch {
	case id == nil || id.RunID != old.RunID || serverTime.Err() != nil || !steady:
	case errors.Is(err, ErrReplica) && id.ResyncedWith(p.heir) && ahead <= mostAhead:
		evidence = Evidence{Follows: true, Ahead: ahead}
		p.followed.Store(&evidence)
		return evidence
	// A Cluster's deposed node gives its slots up as soon as it can be reached.
	case err == nil && !cluster:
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
	tried := time.Since(p.named)
	p.nextTry.Store(int64(tried + max(firstProofPause, tried/2)))
}

// Retire makes sure that the predecessor's ledger is retired in favour of the heir, and
// in the same script reads from it. It reports false unless all that is done.
func (p *Predecessor) Retire(ctx context.Context, reads []ledger.Request) (state ledger.State, results []ledger.Result, done bool) {
	p.asking <- struct{}{}
	defer func() { <-p.asking }()
	s, old := p.shared, p.view.Server
	ops := []*Op{{Request: ledger.Retire(reads[0].Shard, p.heir.Marker(), safety.DeposedAfter(s.Topology.Lag()))}}
	for _, read := range reads {
		ops = append(ops, &Op{Request: read})
	}
	sent, script, info := time.Now(), s.newScriptCall(old, ops, true), newInfoCall(ctx, "replication")
	if client := s.Topology.Reach(old, p.addr); client != nil {
		pipe := client.Pipeline()
		_ = pipe.BatchProcess(ctx, script, info) // only queues
		_, _ = pipe.Exec(ctx)                    // a command that fails has no value
	}
	output, malformed := ledger.ParseOutput(script.Val(), len(ops))
	_, steady := p.trackClock(time.Duration(output.Time)*time.Microsecond, sent)
	state, refused := ledger.ParseState(output.Result(0).Text)
	if !unchanged(old, info.Val()) || malformed != nil || refused != nil || !steady {
		return ledger.State{}, nil, false
	}
	for i := range reads {
		results = append(results, output.Result(1+i))
	}
	return state, results, true
}
