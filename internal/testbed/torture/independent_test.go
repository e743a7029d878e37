package torture

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/bedtest"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
)

// independent is the topology of plain Redlock: masters that know nothing of each other.
type independent []*site

// site is one master's address, and the two servers that take turns behind it.
type site struct {
	master, spare *testbed.Process
	replication   *testbed.Proxy
	links         [clients]*testbed.Proxy
	killed        bool
	lostAServer   bool // its group has had two, and has one left
}

func independentMasters(n int) func(*testing.T) topology {
	return func(t *testing.T) topology {
		sites := startSites(t, n)
		for _, s := range sites {
			rig.Admit(t, "", maxTTL, s.master)
		}
		sites.introduceAddresses(t)
		return sites
	}
}

// introduceAddresses has every master hear of each client's addresses before the first fault. A
// server that restarts behind an address which nobody has used is rightly taken for another master.
func (sites independent) introduceAddresses(t *testing.T) {
	for i := range clients {
		opts := []redlock.Option{redlock.WithMaxTTL(maxTTL), redlock.WithRoundTimeout(maxTTL / 4)}
		founder, _, err := sites.dial(t.Context(), i, opts)
		require.NoError(t, err)
		require.NoError(t, founder.Ready(rig.Context(t)))
		require.NoError(t, founder.Close())
	}
}

func startSites(t *testing.T, n int) (sites independent) {
	spares := bedtest.Masters(t, n)
	for i, server := range bedtest.Masters(t, n) {
		s := &site{master: server, spare: spares[i], replication: bedtest.Proxy(t, server.Addr())}
		for client := range s.links {
			s.links[client] = bedtest.Proxy(t, server.Addr())
		}
		sites = append(sites, s)
	}
	sites.keepDistance()
	return sites
}

// keepDistance has the first client so far away that it keeps several batches in flight.
func (sites independent) keepDistance() {
	for _, s := range sites {
		s.links[0].Delay(2 * time.Millisecond)
	}
}

func (sites independent) dial(ctx context.Context, client int, opts []redlock.Option) (*redlock.Client, io.Closer, error) {
	var urls []string
	for _, s := range sites {
		urls = append(urls, s.links[client].Addr())
	}
	dialed, err := redlock.Dial(ctx, urls, opts...)
	return dialed, nil, err
}

func (sites independent) checkClean(ctx context.Context) error {
	return sites.each(ctx, func(s *site, ctx context.Context) error { return checkSwept(ctx, s.master) })
}

func (sites independent) forget(ctx context.Context) error {
	return sites.each(ctx, (*site).restartEmpty)
}

func (sites independent) heal(ctx context.Context) error {
	for _, s := range sites {
		for _, link := range s.links {
			link.Heal()
		}
	}
	sites.keepDistance()
	if err := sites.each(ctx, (*site).revive); err != nil {
		return err
	}
	return sites.declareLone(ctx)
}

// declareLone is the operator's word that the servers which promotions have killed are gone for good.
func (sites independent) declareLone(ctx context.Context) error {
	if !slices.ContainsFunc(sites, func(s *site) bool { return s.lostAServer }) {
		return nil
	}
	operator, _, err := sites.dial(ctx, clients-1, []redlock.Option{redlock.WithMaxTTL(maxTTL), redlock.WithLogger(slog.New(slog.DiscardHandler))})
	if err != nil {
		return err
	}
	return errors.Join(testbed.Await(ctx, func() error { return operator.SetServers(ctx, 1) }), operator.Close())
}

// step is something done to one site.
type step func(*site, context.Context) error

func (sites independent) each(ctx context.Context, do step) error {
	errs := make([]error, len(sites))
	var all sync.WaitGroup
	for i, s := range sites {
		all.Go(func() { errs[i] = do(s, ctx) })
	}
	all.Wait()
	return errors.Join(errs...)
}

func (sites independent) faults() []fault {
	return []fault{
		sites.serverFault("kill", (*site).revive, (*site).kill),
		sites.serverFault("pause", (*site).revive, (*site).pause),
		sites.serverFault("flush", (*site).revive, (*site).flush),
		sites.serverFault("restart empty", (*site).revive, (*site).restartEmpty),
		sites.serverFault("restart from a snapshot", (*site).snapshot, (*site).restartFromSnapshot),
		sites.serverFault("promote a replica", (*site).replicate, (*site).promote),
		sites.serverFault("promote a stale replica", (*site).replicateAndCut, (*site).promote),
		sites.linkFault("cut", func(link *testbed.Proxy, _ dice) { link.Cut() }),
		sites.linkFault("partition", func(link *testbed.Proxy, _ dice) { link.Blackhole() }),
		sites.linkFault("delay", func(link *testbed.Proxy, d dice) { link.Delay(d.upTo(maxTTL / 2)) }),
		sites.linkFault("late requests", func(link *testbed.Proxy, _ dice) { link.HoldRequests() }),
		sites.linkFault("late replies", func(link *testbed.Proxy, _ dice) { link.HoldReplies() }),
		sites.linkFault("lost replies", func(link *testbed.Proxy, _ dice) { link.DropReplies() }),
		sites.linkFault("one straggler", func(link *testbed.Proxy, d dice) { link.HoldRequest(pick(d, longName, plainName)) }),
		sites.linkFault("one lost reply", func(link *testbed.Proxy, d dice) { link.DropReplyTo(pick(d, longName, plainName)) }),
		{"lost requests", sites.loseRequests},
		{"flush all", sites.flushAll},
		{"flush all", sites.flushAll},
	}
}

// serverFault prepares some of the masters, and then hits them at one moment.
func (sites independent) serverFault(name string, prepare, hit step) fault {
	return fault{name, func(ctx context.Context, s strike) error {
		victims := independent(some(s.dice, sites))
		if err := victims.each(ctx, prepare); err != nil {
			return err
		}
		s.aim()
		return victims.each(ctx, hit)
	}}
}

func (sites independent) linkFault(name string, hit func(*testbed.Proxy, dice)) fault {
	return fault{name, func(_ context.Context, s strike) error {
		s.aim()
		for _, link := range sites.someLinks(s.dice) {
			hit(link, s.dice)
		}
		return nil
	}}
}

// someLinks gives each affected client its own side of a partition.
func (sites independent) someLinks(d dice) (links []*testbed.Proxy) {
	for _, client := range some(d, d.Perm(clients)) {
		for _, s := range some(d, sites) {
			links = append(links, s.links[client])
		}
	}
	return links
}

// flushAll is the surest test of the quarantine, so it is in the deck twice: on a
// loaded machine, a lease may be over before a restart is.
func (sites independent) flushAll(ctx context.Context, s strike) error {
	if err := sites.heal(ctx); err != nil {
		return err
	}
	s.aim()
	return sites.each(ctx, (*site).flush)
}

func (sites independent) loseRequests(ctx context.Context, s strike) error {
	links := sites.someLinks(s.dice)
	for _, link := range links {
		link.HoldRequests()
	}
	sleep(ctx, s.upTo(maxTTL/2))
	for _, link := range links {
		link.Cut()
		link.Heal()
	}
	sites.keepDistance()
	return nil
}

func (s *site) revive(context.Context) error {
	if !s.killed {
		return s.master.Resume()
	}
	s.killed = false
	return s.master.Restart(testbed.FromSnapshot)
}

func (s *site) kill(context.Context) error {
	s.killed = true
	return s.master.Kill()
}

func (s *site) pause(context.Context) error { return s.master.Pause() }

func (s *site) flush(ctx context.Context) error { return testbed.Flush(ctx, s.master) }

func (s *site) restartEmpty(context.Context) error {
	s.killed = false
	return s.master.Restart(testbed.Empty)
}

func (s *site) snapshot(ctx context.Context) error {
	if err := s.revive(ctx); err != nil {
		return err
	}
	return testbed.Snapshot(ctx, s.master)
}

func (s *site) restartFromSnapshot(context.Context) error {
	return s.master.Restart(testbed.FromSnapshot)
}

func (s *site) replicate(ctx context.Context) error {
	if err := errors.Join(s.revive(ctx), s.spare.Restart(testbed.Empty)); err != nil {
		return err
	}
	s.replication.Retarget(s.master.Addr())
	s.replication.Heal()
	return testbed.ReplicaOf(ctx, s.spare, s.replication)
}

func (s *site) replicateAndCut(ctx context.Context) error {
	defer s.replication.Cut()
	return s.replicate(ctx)
}

func (s *site) promote(ctx context.Context) error {
	if err := errors.Join(s.master.Kill(), testbed.Promote(ctx, s.spare)); err != nil {
		return err
	}
	s.swap()
	s.lostAServer = true
	return nil
}

// swap leads new connections to the spare.
func (s *site) swap() {
	s.master, s.spare = s.spare, s.master
	for _, link := range s.links {
		link.Retarget(s.master.Addr())
	}
}
