package redlock

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/quorate/quorate/internal/acquire"
	"github.com/quorate/quorate/internal/fleet"
	"github.com/quorate/quorate/internal/ledger"
	"github.com/quorate/quorate/internal/master"
	"github.com/quorate/quorate/internal/safety"
	"github.com/quorate/quorate/internal/server"
	"github.com/quorate/quorate/internal/waitq"
)

// Client takes locks on one set of masters. It is safe for concurrent use, and
// works best when a process shares one: its goroutines' calls travel together.
//
// A client that has not locked for a minute, and neither holds nor watches a name, sends nothing and
// runs no goroutine. It can then be garbage collected even if it was never closed. Two things can take
// longer. A release that has not reached a master is repeated until the lock would have expired. And a
// primary that can fail over is checked for one MaxTTL after the last call, so that a planned failover
// in that time needs no quarantine.
type Client struct {
	settings
	label    string
	ids      *ledger.IDs
	sources  []master.Source
	fleet    *fleet.Fleet // in the client's own mode
	engine   *acquire.Engine
	watchers waitq.Watchers
	inboxes  waitq.Inboxes
	health   health

	calls            atomic.Int64    // under way; Close waits for them
	functions        atomic.Int64    // that Do is running; Close waits for those too
	gaveUp           atomic.Bool     // the client has stopped while work was still under way
	leftBehind       string          // what work that was, for the error of Shutdown; set before gaveUp
	life             context.Context // ends when the client ends every call
	open             context.Context // ends when it takes no new work: with life, or earlier by Shutdown
	endLife, endOpen context.CancelFunc
	stopping         atomic.Bool
	stopped          chan struct{}

	// mu guards the rest. No mutex of this package is held while a request is submitted, because its
	// reply may come at once, nor while the logger or the observer is called. Under this one, only the
	// mutex of a new fleet's comparison of identities may be locked.
	mu sync.Mutex
	// holds has all that are not released, by their numbers. With pointers for keys, a simulation would go
	// through them in another order each time, and so could not be replayed.
	holds    map[uint64]*liveHold
	lastHold uint64 // the number of the newest
	// bestEffortFleet is that of a strict client, or nil.
	bestEffortFleet *fleet.Fleet
}

// Dial makes a client that owns its connections. Each of urls is one master:
//
//	host:port
//	redis://user:password@host:port/db
//	rediss://user:password@host:port/db
//	unix://user:password@/path/to/socket?db=0
//	redis+sentinel://host1:26379,host2:26379?master_name=mymaster&password=secret
//	redis+cluster://user:password@host1:port,host2:port
//
// The last two take rediss+ for TLS, and valkey and valkeys may stand for redis and rediss.
// The rest of a URL is read by [redis.ParseURL], [redis.ParseFailoverURL] or
// [redis.ParseClusterURL]. Blank entries are ignored. [WithTLS] gives certificates, and
// [WithPassword] keeps a password out of the URLs.
//
// Dial connects on first use, so it succeeds while masters are down; call
// [Client.Ready] to wait for them.
//
// In a Sentinel URL, the user and password before the @ are the Sentinels'. The primary's go in
// username= and password=. A + there means a space, so percent-encode + ; & # and %. Further addresses
// may be given as addr=, and the other Sentinels or nodes are discovered. Sentinels announce IP
// addresses unless told otherwise. So with tls_verify_node_host, and certificates that have no IP
// address, list every Sentinel by name.
func Dial(ctx context.Context, urls []string, opts ...Option) (*Client, error) {
	if ctx.Err() != nil {
		return nil, (&failure{verdict: ErrNoQuorum}).endedBy(ctx)
	}
	urls = slices.DeleteFunc(slices.Clone(urls), func(url string) bool { return strings.TrimSpace(url) == "" })
	return newClient(urls, opts, func(url string, s *settings) (master.Source, error) { return s.access.Parse(url) })
}

// New makes a client that borrows the caller's, one per master. They may have
// go-redis's default options, and stay open after [Client.Close]. A failover client
// needs [WithSentinels]. Of a cluster client only the options are used, since votes
// must go to each node on a connection that is known to be that node's.
//
// A strict client takes only *redis.Client and *redis.ClusterClient, because a wrapper hides which
// server answers; see [WithBestEffort] for other types. Calls are sent in batches and under no
// caller's context, so a tracing hook on a borrowed client records each batch as a root span.
//
// A borrowed client has one round timeout, and at least 1 s, to dial or to find a connection in its
// pool. If it has none and a new connection works, Quorate goes on with connections of its own, which
// the client's hooks do not see. It does so from the start if the client has no pool for pipelines
// (PipelinePoolSize -1), since a renewal would wait there behind the application's blocking reads. It
// also does so for strict locks after a failover, since the pool may keep connections to the old primary.
// Under Sentinel or [WithAddressLag], a restart of the primary counts as one.
func New(masters []redis.UniversalClient, opts ...Option) (*Client, error) {
	return newClient(masters, opts, func(client redis.UniversalClient, s *settings) (master.Source, error) {
		if s.access.Given() {
			return master.Source{}, errAccessIsForDial
		}
		return master.Borrow(client, s.sentinels, s.bestEffort)
	})
}

func newClient[T any](masters []T, opts []Option, toSource func(T, *settings) (master.Source, error)) (*Client, error) {
	s, err := newSettings(opts)
	if err != nil {
		return nil, err
	}
	if len(masters) == 0 || len(masters) > MaxMasters {
		return nil, configError("%d masters were given, and there must be from 1 to %d", len(masters), MaxMasters)
	}
	sources := make([]master.Source, len(masters))
	for i := range masters {
		sources[i], err = toSource(masters[i], s)
		if err != nil {
			return nil, configError("master %d of %d: %v", i+1, len(masters), err)
		}
		if sources[i].Cluster != sources[0].Cluster {
			return nil, configError("Redis Clusters and other masters do not mix")
		}
		if slices.ContainsFunc(sources[:i], sources[i].SameAs) {
			return nil, configError("%s is given twice, and each master must be a server of its own", sources[i].Name)
		}
	}

	layout := ledger.Layout{Prefix: s.prefix, Cluster: sources[0].Cluster}
	if err := layout.Check(); err != nil {
		return nil, configError("%v", err)
	}

	host, _ := os.Hostname() // a label can do without
	c := &Client{
		settings: *s, label: fmt.Sprintf("%s:%d", host, os.Getpid()), ids: ledger.NewIDs(), sources: sources,
		holds: map[uint64]*liveHold{}, stopped: make(chan struct{}),
	}
	c.life, c.endLife = context.WithCancel(context.Background())
	c.open, c.endOpen = context.WithCancel(c.life)
	c.engine = acquire.New(acquire.Config{
		IDs: c.ids, Inboxes: &c.inboxes, Drift: c.drift, RoundTimeout: *c.roundTimeout, DefaultTTL: c.defaultTTL,
		OnStranded: func(call *acquire.Call, why *acquire.Failure) { c.logWait(failureOf(call.Name, why)) },
	})
	c.fleet = fleet.Start(sources, c.fleetConfig(layout, c.bestEffort))
	return c, nil
}

func (c *Client) fleetConfig(layout ledger.Layout, bestEffort bool) fleet.Config {
	return fleet.Config{
		Config: server.Config{
			Settings: safety.Settings{MaxTTL: c.longestTTL(bestEffort), Drift: c.drift, Lag: c.statedLag()},
			Layout:   layout, BestEffort: bestEffort,
			Timeout: *c.roundTimeout, ClientID: c.ids.Client(), OnWake: c.inboxes.Deliver, OnAnnounce: c.watchers.Deliver,
		},
		GuessedMaxTTL: c.guessedMaxTTL(), Holding: func() bool { return c.holdingIn(bestEffort) }, OnHealth: c.noteHealth,
		OnWallJump: func() { c.eachHold((*liveHold).tick) },
		OnTimeLost: func() { c.eachHold((*liveHold).suspend) },
		OnSkip:     func(by time.Duration) { c.eachHold(func(h *liveHold) { h.shorten(by) }) },
	}
}

// defaultTTL returns the TTL of a lease that asks for none.
func (c *Client) defaultTTL() time.Duration {
	if c.ttl != nil {
		return *c.ttl
	}
	return min(c.maxTTL, cmp.Or(c.fleet.TTLCap(), c.maxTTL))
}

// refuseCall says why a call cannot begin, or returns nil. The call must have been added to
// Client.calls first. Otherwise Close could come between this check and the count, and not wait for
// it.
func refuseCall(ctx, life context.Context, name string) *failure {
	switch {
	case life.Err() != nil:
		return &failure{verdict: ErrClosed, name: name}
	case ctx.Err() != nil:
		return (&failure{verdict: ErrNoQuorum, name: name}).endedBy(ctx)
	}
	return nil
}

// call runs a call that asks the masters but returns no lease, such as Inspect. Its context also ends
// when the client closes.
func (c *Client) call(ctx context.Context, name string, run func(context.Context) *failure) error {
	c.calls.Add(1)
	defer c.calls.Add(-1)
	life := c.lifeOf(ctx)
	if err := refuseCall(ctx, life, name); err != nil {
		return err
	}
	bounded, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(life, cancel)()
	err := run(bounded)
	switch {
	case err == nil:
		return nil
	case life.Err() != nil:
		return &failure{verdict: ErrClosed, name: name}
	default:
		return err.endedBy(ctx)
	}
}

// track records a hold, and reports false if the client is closing and has ended the call's life. A
// grant may arrive just as the client closes. Closing ends that life before it goes through the holds,
// so it either finds this hold, or the hold is refused here and given back.
func (c *Client) track(life context.Context, h *liveHold) (open bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	open = life.Err() == nil
	if open {
		c.lastHold++
		h.number = c.lastHold
		c.holds[h.number] = h
	}
	return open
}

func (c *Client) forget(h *liveHold) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.holds, h.number)
}

func (c *Client) holding() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.holds) > 0
}

// holdingIn reports whether the client has a hold in one mode.
func (c *Client) holdingIn(bestEffort bool) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, h := range c.holds {
		if h.BestEffort == bestEffort {
			return true
		}
	}
	return false
}

func (c *Client) eachHold(do func(*liveHold)) {
	c.mu.Lock()
	holds := slices.Collect(maps.Values(c.holds))
	c.mu.Unlock()
	for _, h := range holds {
		do(h)
	}
}

// sleep waits for d, or until ctx ends or the client closes.
func (c *Client) sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	case <-c.life.Done():
	}
}
